"""A runner for models that carry a state from token to token, which can be copied but not cut short."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import count
from typing import Any, Protocol

import torch
from torch import Tensor

from semtemp._util.arrays import Array
from semtemp.backends.devices import handed_over


class Recurrence(Protocol):
    def kind(self, length: int, new: int) -> Hashable:
        """Sequences of one kind can share a pass. They have `length` tokens, of which the last are `new`."""

    def advance(
        self, states: Sequence[Any], texts: Sequence[Sequence[int]], new: int, last: int
    ) -> tuple[Tensor, list[Any]]:
        """The logits [B, last, V] and the states after the `new` last tokens of each text.

        A state is None where all the text is new, and is never changed.
        """


class StatefulRunner:
    max_sequences, can_rewind = 1 << 20, False

    def __init__(self, recurrence: Recurrence) -> None:
        self._recurrence, self._numbers = recurrence, count()
        self._held: dict[int, tuple[list[int], Any]] = {}  # the tokens and the state, which forks share

    def add(self) -> int:
        self._held[sequence := next(self._numbers)] = [], None
        return sequence

    def fork(self, sequence: int) -> int:
        self._held[fork := next(self._numbers)] = self._held[sequence]
        return fork

    def rewind(self, sequence: int, length: int) -> None:
        if length < len(tokens := self._held[sequence][0]):
            self._held[sequence] = [], None
            if length:
                self.step({sequence: tokens[:length]})

    def drop(self, sequence: int) -> None:
        del self._held[sequence]

    def step(
        self, tokens: Mapping[int, Sequence[int]], wanted: Mapping[int, Sequence[int]] | None = None
    ) -> Array:
        places = wanted or {sequence: [len(new) - 1] for sequence, new in tokens.items()}
        passes: defaultdict[tuple[int, bool, Hashable], list[int]] = defaultdict(list)
        for sequence, new in tokens.items():
            read = len(self._held[sequence][0])
            passes[len(new), read > 0, self._recurrence.kind(read + len(new), len(new))].append(sequence)
        found: dict[int, Tensor] = {}
        for (size, _, _), some in passes.items():
            texts = [[*self._held[sequence][0], *tokens[sequence]] for sequence in some]
            first = min((place for sequence in some for place in places[sequence]), default=size - 1)
            with torch.inference_mode():
                states = [self._held[sequence][1] for sequence in some]
                logits, states = self._recurrence.advance(states, texts, size, size - first)
            for sequence, text, own, state in zip(some, texts, logits, states, strict=True):
                self._held[sequence] = text, state
                found[sequence] = own[[place - first for place in places[sequence]]]
        return handed_over([found[sequence] for sequence in tokens])
