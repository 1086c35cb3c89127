"""Fixed changes to single tokens' logits."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from semtemp._util.arrays import Floats
from semtemp.sampling.rules import Rule


class Bias(Rule):
    """Adds a number to each of some tokens' logits, where -inf forbids the token. Jobs may share it."""

    def __init__(self, biases: Mapping[int, float]) -> None:
        self._tokens = np.fromiter(biases, np.intp, len(biases))
        self._amounts = np.fromiter(biases.values(), np.float32, len(biases))

    def apply(self, prompt: Sequence[int], tokens: Sequence[int], logits: Floats) -> None:
        logits[self._tokens] += self._amounts


class Allowed(Rule):
    """Forbids all tokens but some. Jobs may share it."""

    def __init__(self, tokens: Collection[int]) -> None:
        self._tokens = np.unique(np.fromiter(tokens, np.intp, len(tokens)))

    def apply(self, prompt: Sequence[int], tokens: Sequence[int], logits: Floats) -> None:
        kept = logits[self._tokens]
        logits.fill(-np.inf)
        logits[self._tokens] = kept
