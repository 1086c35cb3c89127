"""A stand-in for log-probabilities, where a server or a file gives none."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from semtemp._util.arrays import Floats


def typicality(texts: Sequence[str]) -> Floats:
    """Each text's log-probability under a model of word pairs that is fitted to `texts` alone.

    It is high for a text that goes on, at each word, as most of the others do.
    """
    pairs = {text: list(pairwise(["", *text.split(), ""])) for text in set(texts)}
    together = Counter(pair for text in texts for pair in pairs[text])
    firsts = Counter(first for text in texts for first, _ in pairs[text])
    # The 1 leaves room for a word that was not seen, or a text would pay nothing for words of its own.
    scores = {
        text: np.log([together[pair] / (firsts[pair[0]] + 1) for pair in some]).sum()
        for text, some in pairs.items()
    }
    return np.array([scores[text] for text in texts])
