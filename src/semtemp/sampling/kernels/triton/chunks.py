"""A layout cut into chunks of equal size, each within one category.

A chunk's sum is an ordinary reduction, and so is a category's sum over its chunks. That needs no atomic
additions, whose order would change the last bits from run to run.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from semtemp.sampling.kernels.regime import LAYOUTS_KEPT, Layout
from semtemp.sampling.kernels.tables import upload

CHUNK_SIZES = (128, 32, 8, 2)  # few, since each is compiled
MOST_PADDING = 0.25  # as a share of the tokens


class Chunks(NamedTuple):
    """N chunks of K categories, in the order of the labels and then of the token ids. All are int32."""

    members: Tensor  # [N, size] token ids; -1 pads a category's last chunk
    owners: Tensor  # [N] each chunk's category
    starts: Tensor  # [K + 1] each category's first chunk
    labels: Tensor  # [V] each token's category; -1 for an excluded token


@lru_cache(maxsize=LAYOUTS_KEPT)
def chunks_on(layout: Layout, width: int, device: torch.device) -> Chunks:
    labels = layout.labels.copy() if layout.count > 1 else np.zeros(width, np.int64)
    labels[layout.excluded] = -1
    tokens = np.argsort(labels, kind="stable")[len(layout.excluded) :]
    sizes = np.bincount(labels[tokens], minlength=layout.count)
    fitting = (size for size in CHUNK_SIZES if (-sizes % size).sum() <= MOST_PADDING * len(tokens))
    size = next(fitting, CHUNK_SIZES[-1])

    counts = -(-sizes // size)
    starts = np.append(0, np.cumsum(counts))
    padding_before = starts[:-1] * size - (np.cumsum(sizes) - sizes)
    members = np.full(starts[-1] * size, -1)
    members[np.arange(len(tokens)) + padding_before[labels[tokens]]] = tokens
    arrays = members.reshape(-1, size), np.repeat(np.arange(layout.count), counts), starts, labels
    return Chunks(*(upload(array, torch.int32, device) for array in arrays))
