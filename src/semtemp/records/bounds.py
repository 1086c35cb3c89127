"""A fraction that is exactly one of its bounds is more often a copy of the instruction than a choice."""

from collections.abc import Mapping, Sequence

from semtemp.records.context import Text, words_of
from semtemp.records.cursor import Cursor
from semtemp.records.fields import Field
from semtemp.sampling.rules import Rule

MOST_REDRAWS = 4  # of one number, so that a model which is sure of the bound still gives it


def bounds_of(fields: Mapping[str, Field]) -> dict[str, set[float]]:
    """Of the fields that hold fractions."""
    fractions = {k: v for k, v in fields.items() if not (v.is_string or v.is_listed or v.is_integer)}
    found = {
        name: {b for b in (one.minimum, one.maximum) if b is not None} for name, one in fractions.items()
    }
    return {name: bounds for name, bounds in found.items() if bounds}


class BoundsRule(Rule):
    """Draws such a number again, unless the user's prompt states it."""

    def __init__(self, fields: Mapping[str, Field], token_bytes: Sequence[bytes], prompt: Text) -> None:
        self._fields, self._token_bytes, self._prompt = fields, token_bytes, prompt
        self._bounds, self._cursor, self._pieces = bounds_of(fields), Cursor(fields), list[bytes]()
        self._start: int | None = None  # the tokens before the number that is under way
        self._redraws, self._is_copy = dict[int, int](), False  # by start

    def apply(self, prompt: Sequence[int], tokens: Sequence[int], logits: object) -> None:
        if self._cursor.wants_value and self._cursor.field in self._bounds and self._start is None:
            self._start = len(tokens)

    def accept(self, token: int) -> None:
        self._pieces.append(self._token_bytes[token])
        for name, written in self._cursor.read(self._pieces[-1]):
            if self._start is not None and name in self._bounds and written[-1:].isdigit():
                self._redraws[self._start] = redraws = self._redraws.get(self._start, 0) + 1
                self._is_copy = (
                    redraws <= MOST_REDRAWS
                    and float(written) in self._bounds[name]
                    and not self._prompt.states(words_of(f"{float(written):g}"))
                )
            self._start = self._start if self._is_copy else None

    def retracted(self, prompt: Sequence[int], tokens: Sequence[int], is_last: bool) -> int:
        return len(tokens) - self._start if self._is_copy and self._start is not None else 0

    def rewind(self, length: int) -> None:
        self._is_copy = False
        if self._start is not None and length < self._start:
            self._start = None
        if length < len(self._pieces):
            del self._pieces[length:]
            self._cursor = Cursor(self._fields)
            self._cursor.skip(b"".join(self._pieces))

    def settled(self, prompt: Sequence[int], tokens: Sequence[int]) -> int:
        return len(tokens) if self._start is None else self._start
