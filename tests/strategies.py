import math

import numpy as np
from hypothesis import strategies as st

from semtemp import Partition

temperatures = st.sampled_from([0, 1e-40, 1e-4, 1, 1e4, 1e40, math.inf]) | st.floats(0.05, 20)
seeds = st.integers(0, 2**32)


@st.composite
def rows(draw, sizes=(1, 2, 3, 7, 31, 127, 128, 129, 257, 1031), spreads=(0.1, 3, 30, 400)):
    """Logits [3, V] that float32 holds exactly, some masked, and a partition whose labels have gaps."""
    rng = np.random.default_rng(draw(seeds))
    size = draw(st.sampled_from(sizes))
    logits = (rng.normal(size=(3, size)) * draw(st.sampled_from(spreads))).astype(np.float32)
    others = rng.permutation(size)[1:]  # one token is neither masked nor excluded
    logits[:, others] = np.where(
        rng.random((3, size - 1)) < draw(st.sampled_from([0, 0.6])), -np.inf, logits[:, others]
    )
    labels = rng.integers(0, draw(st.sampled_from([1, 2, 5, 40, 5000])), size) * 3
    if draw(st.booleans()):  # as in the built-in partition
        labels = np.where(rng.random(size) < 0.75, labels.max() + 1 + np.arange(size), labels)
    excluded = others[: draw(st.sampled_from([0, 0, 2, size]))]
    return logits.astype(np.float64), Partition(labels, excluded=excluded)


def filters():
    return st.fixed_dictionaries(
        {"truncate": st.sampled_from(["after", "before"])},
        optional={
            "top_k": st.sampled_from([1, 2, 5, 40, 10**30]),
            "top_p": st.sampled_from([1e-9, 0.317, 0.803, 0.971, 1]),
            "min_p": st.sampled_from([0, 0.0013, 0.21, 1]),
        },
    )
