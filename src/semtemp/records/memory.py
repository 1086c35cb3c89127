"""The values that a field has had, as a cost on each token that leads back to one of them.

A used value costs some nats. A beginning of values costs as much as the cheapest way on from it: to a used
value, or to a new one at the price of leaving the model's favourite. So "New" stays open after "New York"
if the model also thinks of "New Delhi", while "Aard" is closed with "Aardvark" and is never garbled.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from semtemp._util.arrays import Floats
from semtemp.records.spellings import CLOSING, SILENT, Spellings

# These won on the tuning fields of `python -m benchmarks.records`.
FIRST_USE = 5.0  # nats, at strength 1
GROWTH = 1.0  # nats for each factor of e in the uses; at 1, what must repeat keeps the model's proportions
# Inside a value, a step away from the model's favourite counts this many times: it is more often a slip.
INNER_WEIGHT = 2.5
SILENT_COST = 4.0
UNSEEN_OTHER = 12.0  # the guessed cost of another way on, for a value that an earlier run drew
# A value that must be unique costs more than any token's improbability.
FORBIDDEN, UNDER_WAY = 10_000.0, 15.0


@dataclass(frozen=True)
class Choice:
    """One token of a value. Its figures are in nats, from the likeliest token there."""

    before: bytes
    spelling: int
    gap: float = 0.0
    cheapest_other: float = UNSEEN_OTHER


class Memory:
    """Its size grows with the different values alone."""

    def __init__(self, spellings: Spellings, strength: float, *, unique: bool) -> None:
        self.spellings, self.unique, self._strength = spellings, unique, strength
        self._uses: Counter[bytes] = Counter()
        self._costs: defaultdict[bytes, dict[int, float]] = defaultdict(dict)  # by beginning and spelling

    def has(self, value: bytes) -> bool:
        return self._uses[self.spellings.key(value)] > 0

    def costs(self, value: bytes) -> Floats:
        """What to take from each logit [V] after `value`."""
        costs, key = np.zeros(self.spellings.count, np.float32), self.spellings.key(value)
        if known := self._costs.get(key):
            costs[SILENT] = SILENT_COST * self._strength  # or stray punctuation would be the cheap way out
            costs[np.fromiter(known, np.int64)] = np.fromiter(known.values(), np.float32)
        if self._uses.get(key):
            costs[CLOSING] = self._cost(self._uses[key])
        return (costs / self._weight(key))[self.spellings.classes]

    def choice(self, value: bytes, token: int, logits: Floats, costs: Floats) -> Choice:
        """What there is to remember of drawing `token` after `value`, from `logits` less `costs`."""
        key, spelling, top = self.spellings.key(value), int(self.spellings.classes[token]), logits.max()
        if not key:  # nothing leads to the start of a value, so its cost is never needed
            return Choice(key, spelling)
        is_same = self.spellings.classes == spelling
        other = np.where(is_same, -math.inf, logits - costs).max()
        return Choice(
            key, spelling, INNER_WEIGHT * (top - logits[is_same].max()), INNER_WEIGHT * (top - other)
        )

    def reserve(self, choice: Choice) -> None:
        """Until the value is finished, keep the rest of the batch from following it."""
        known, least = self._costs[choice.before], UNDER_WAY if self.unique else self._cost(1)
        known[choice.spelling] = max(least, known.get(choice.spelling, 0) + self._strength)

    def learn(self, value: bytes, choices: list[Choice]) -> None:
        key = self.spellings.key(value)
        self._uses[key] += 1
        cost = self._cost(self._uses[key])
        if whole := self.spellings.class_of_key.get(key):  # the token that spells it at once
            self._costs[b""][whole] = max(cost, self._costs[b""].get(whole, 0))
        for choice in reversed(choices):
            self._costs[choice.before][choice.spelling] = cost
            cost = min(choice.gap + cost, choice.cheapest_other)

    def forget(self, value: bytes, choices: list[Choice]) -> None:
        """Open a value again, whose record was not kept."""
        key = self.spellings.key(value)
        self._uses[key] = 0
        self._costs[b""].pop(self.spellings.class_of_key.get(key, SILENT), None)
        for choice in choices:
            self._costs[choice.before].pop(choice.spelling, None)

    def _cost(self, uses: int) -> float:
        return FORBIDDEN if self.unique else self._strength * FIRST_USE + GROWTH * math.log(uses)

    @staticmethod
    def _weight(key: bytes) -> float:
        return INNER_WEIGHT if key else 1.0
