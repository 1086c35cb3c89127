"""What a row's history takes from its logits: the repetition, frequency and presence penalties, and DRY."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semtemp._util.arrays import Floats, Integers
from semtemp.core.lexicon import Lexicon
from semtemp.core.settings import WHOLE_HISTORY, Settings

_LARGEST = float(np.finfo(np.float32).max)


class Penalties:
    """`spared` [V] marks the tokens that keep their logits. Without a lexicon, DRY knows no breakers."""

    def __init__(self, settings: Settings, spared: NDArray[np.bool_], lexicon: Lexicon | None) -> None:
        self._repetition = settings.effective("repetition_penalty")
        self._frequency, self._presence = settings.frequency_penalty or 0.0, settings.presence_penalty or 0.0
        self._multiplier, self._base = settings.dry_multiplier or 0.0, settings.effective("dry_base")
        self._allowed: int = settings.effective("dry_allowed_length")
        self._counted = settings.effective("repeat_last_n") if settings.counts_tokens else 0
        self._scanned = settings.effective("dry_penalty_last_n") if settings.has_dry else 0
        self._spared, self._is_breaker = spared, np.zeros(len(spared), np.bool_)
        self._lexicon = lexicon or Lexicon((), ())
        self._long_breakers: list[bytes] = []  # which can also be spread over several tokens
        if lexicon and self._scanned:
            breakers = [text.encode() for text in settings.effective("dry_sequence_breakers")]
            for breaker in breakers:
                self._is_breaker |= fitted(lexicon.holding(breaker), len(spared))
            self._long_breakers = [one for one in breakers if len(one) > 1]

    @np.errstate(over="ignore")
    def apply(self, logits: Floats, history: Integers) -> None:
        """Change one row [V] in place."""
        if len(counted := _last(history, self._counted)):
            tokens, counts = np.unique(counted[~self._spared[counted]], return_counts=True)
            old = logits[tokens].astype(np.float64)
            scaled = np.where(old > 0, old / self._repetition, old * self._repetition)
            _put(logits, tokens, scaled - counts * self._frequency - self._presence)
        if len(scanned := _last(history, self._scanned)) > self._allowed:
            repeats = repeat_lengths(scanned, self._allowed, self._longest_repeat(scanned))
            if tokens_hit := [t for t in repeats if not (self._spared[t] or self._is_breaker[t])]:
                excess = np.array([repeats[token] - self._allowed for token in tokens_hit])
                _put(logits, tokens_hit, logits[tokens_hit] - self._multiplier * self._base**excess)

    def _longest_repeat(self, history: Integers) -> int:
        """A repeat doesn't reach back past a breaker, nor further than a float32 can hold its penalty."""
        most = len(history)
        if self._base > 1:
            most = min(most, self._allowed + int(math.log(_LARGEST, self._base)))
        if len(breaks := np.flatnonzero(self._is_breaker[history[len(history) - most :]])):
            most -= int(breaks[-1]) + 1
        for breaker in self._long_breakers:
            pieces = list(map(self._lexicon.piece, history[-(most + len(breaker)) :].tolist()))
            if (at := b"".join(pieces).rfind(breaker)) >= 0:
                ends = np.cumsum(list(map(len, pieces)))
                most = min(most, len(pieces) - 1 - int(np.searchsorted(ends, at + len(breaker))))
        return most


def repeat_lengths(history: Integers, shortest: int, longest: int) -> dict[int, int]:
    """For each token, the longest ending of `history` that it has followed before, within those bounds.

    This is the Z algorithm on the reversed history, so a loop takes linear time. Only the places that
    match the last tokens are visited.
    """
    if longest < shortest:
        return {}
    backwards = np.ascontiguousarray(history[::-1], np.int32)
    if shortest:
        distances = np.flatnonzero(backwards[1 : len(backwards) - shortest + 1] == backwards[0]) + 1
    else:
        distances = np.arange(1, len(backwards))
    for depth in range(1, min(shortest, 3)):
        distances = distances[backwards[distances + depth] == backwards[depth]]
    tokens, matched, lengths = backwards.data, dict[int, int](), dict[int, int]()
    start = end = 0  # of the match that reaches furthest back
    raw, size, last = backwards.tobytes(), backwards.itemsize, 0
    for distance in distances.tolist():
        if lengths.get(token := tokens[distance - 1]) == longest:  # as at most places of a long loop
            continue
        length = min(matched.get(distance - start, 0), end - distance) if distance < end else 0
        most = min(longest, len(tokens) - distance)
        if length < last and raw.startswith(raw[: last * size], distance * size):
            length = last  # a loop's matches are equally long, which one comparison shows
        while length < most and tokens[distance + length] == tokens[length]:
            length += 1
        matched[distance] = last = length
        if distance + length > end:
            start, end = distance, distance + length
        if length >= lengths.get(token, shortest):
            lengths[token] = length
    return lengths


def fitted(marks: NDArray[np.bool_], width: int) -> NDArray[np.bool_]:
    """An output layer can be wider or narrower than its tokenizer."""
    return np.pad(marks[:width], (0, max(width - len(marks), 0)))


def _last(history: Integers, window: int) -> Integers:
    return history if window == WHOLE_HISTORY else history[max(len(history) - window, 0) :]


def _put(logits: Floats, tokens: Any, values: Floats) -> None:
    """A penalty never masks a token, so the only one that a schema allows can still be drawn."""
    old, largest = logits[tokens], np.finfo(logits.dtype).max
    logits[tokens] = np.where(np.isfinite(old), np.clip(values, -largest, largest), old)
