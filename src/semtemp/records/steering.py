"""One record's way through its fields: each has its own temperature, and some have a memory."""

from collections.abc import Container, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass

from semtemp._util.arrays import Floats
from semtemp.records.cursor import Cursor
from semtemp.records.memory import FORBIDDEN, Choice, Memory
from semtemp.sampling.rules import Rule
from semtemp.sampling.sampler import Sampler

# A longer value is a text, of which only this opening is remembered, unless it must be unique.
OPENING_TOKENS = 8
MOST_RETAKES = 3  # of one value


@dataclass(frozen=True)
class Treatment:
    """How one field is drawn. `remembered` draws what the memory acts on, and `rest` the rest."""

    is_string: bool
    memory: Memory | None
    remembered: Sampler
    rest: Sampler


class FieldRule(Rule):
    """It comes after the schema's rule.

    `repeated` is a unique field that has got a used value, and `has_run_out` says that one had no other left.
    """

    def __init__(
        self, treatments: Mapping[str, Treatment], token_bytes: Sequence[bytes], fields: Container[str]
    ) -> None:
        self._treatments, self._token_bytes, self._cursor = treatments, token_bytes, Cursor(fields)
        self._choices: list[Choice] | None = []  # of the value under way; None once its opening is learned
        self._offered: tuple[Floats, Floats] | None = None
        self.learned: list[tuple[str, bytes, list[Choice]]] = []
        self.repeated: str | None = None
        self.has_run_out = False
        self.taken_back = 0  # tokens, in all
        self._length = self._start = self._retakes = 0  # `_start` tokens came before the first choice
        self._cursor_at_start, self._blank, self._pieces = self._cursor, deepcopy(self._cursor), list[bytes]()

    def apply(self, prompt: Sequence[int], tokens: Sequence[int], logits: Floats) -> None:
        if memory := self.memory:
            self._offered = logits.copy(), memory.costs(bytes(self._cursor.value))
            logits -= self._offered[1]

    def sampler(self, tokens: Sequence[int], usual: Sampler) -> Sampler:
        if not (treatment := self._treatment):
            return usual
        return treatment.remembered if self.memory else treatment.rest

    def accept(self, token: int) -> None:
        if (memory := self.memory) and self._offered and self._choices is not None:
            if not self._choices:
                self._start, self._cursor_at_start = self._length, deepcopy(self._cursor)
                self.has_run_out |= self._offered[1][token] >= FORBIDDEN / 10
            self._choices.append(memory.choice(bytes(self._cursor.value), token, *self._offered))
            memory.reserve(self._choices[-1])
        self._offered, self._length = None, self._length + 1
        self._pieces.append(self._token_bytes[token])
        for field, value in self._cursor.read(self._token_bytes[token]):
            if self._takes_back(field, value):
                return
            self._learn(field, value)
            self._choices, self._retakes = [], 0
        if (memory := self.memory) and not memory.unique and len(self._choices or ()) >= OPENING_TOKENS:
            opening = self._cursor.field or "", bytes(self._cursor.value)
            if not self._takes_back(*opening):
                self._learn(*opening)
                self._choices = None

    def retracted(self, prompt: Sequence[int], tokens: Sequence[int], is_last: bool) -> int:
        return len(tokens) - self._length

    def rewind(self, length: int) -> None:
        if length < self._length:  # by another rule
            self._choices = self._choices and self._choices[: max(0, length - self._start)]
            self._length, self._cursor = length, deepcopy(self._blank)
            list(self._cursor.read(b"".join(self._pieces[:length])))
        self._offered = None
        del self._pieces[length:]

    def settled(self, prompt: Sequence[int], tokens: Sequence[int]) -> int:
        return self._start if self._choices else len(tokens)

    def abandon(self) -> None:
        """The record ends early, so what it has begun is learned as it is."""
        if self._choices:
            self._learn(self._cursor.field or "", bytes(self._cursor.value))

    @property
    def memory(self) -> Memory | None:
        """The one that acts on the next token."""
        treatment = self._treatment
        if treatment and self._choices is not None and treatment.is_string == self._cursor.in_string:
            return treatment.memory
        return None

    @property
    def _treatment(self) -> Treatment | None:
        return self._treatments.get(self._cursor.field or "")

    def _takes_back(self, field: str, value: bytes) -> bool:
        memory = treatment.memory if (treatment := self._treatments.get(field)) else None
        if not memory or not self._choices or self._retakes >= MOST_RETAKES:
            return False
        if not memory.reconsider(value, self._choices, is_short=len(self._choices) <= OPENING_TOKENS):
            return False
        self.taken_back += self._length - self._start
        self._cursor, self._length, self._choices = self._cursor_at_start, self._start, []
        self._retakes += 1
        return True

    def _learn(self, field: str, value: bytes) -> None:
        if self._choices is not None and (treatment := self._treatments.get(field)) and treatment.memory:
            if treatment.memory.unique and treatment.memory.has(value):
                self.repeated = field
            else:
                self.learned.append((field, value, self._choices))
            treatment.memory.learn(value, self._choices)
