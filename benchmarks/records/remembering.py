"""A runner that keeps the logits after every text, so that trying another setting runs the model far less."""

from itertools import count

import numpy as np


class Remembering:
    max_sequences, can_rewind = 1 << 20, True

    def __init__(self, runner) -> None:
        self._runner, self._numbers, self._texts, self._known = runner, count(), {}, {}
        self._read = {}  # the latest sequences of the real runner, by their text

    def add(self) -> int:
        self._texts[sequence := next(self._numbers)] = ()
        return sequence

    def fork(self, sequence: int) -> int:
        self._texts[fork := next(self._numbers)] = self._texts[sequence]
        return fork

    def rewind(self, sequence: int, length: int) -> None:
        self._texts[sequence] = self._texts[sequence][:length]

    def drop(self, sequence: int) -> None:
        del self._texts[sequence]

    def step(self, tokens, wanted=None) -> np.ndarray:
        for sequence, new in tokens.items():
            self._texts[sequence] += tuple(new)
        texts = [self._texts[sequence] for sequence in tokens]
        if missing := {text: self._started(text) for text in dict.fromkeys(texts) if text not in self._known}:
            logits = self._runner.step({sequence: text[read:] for text, (sequence, read) in missing.items()})
            for (text, (sequence, _)), row in zip(missing.items(), logits, strict=True):
                self._known[text], self._read[text] = (row - row.max()).astype(np.float16), sequence
        return np.array([self._known[text] for text in texts], np.float32)

    def _started(self, text: tuple[int, ...]) -> tuple[int, int]:
        for length in range(len(text) - 1, 0, -1):
            if text[:length] in self._read:
                return self._runner.fork(self._read[text[:length]]), length
        return self._runner.add(), 0
