"""The values that a field has had, as a cost on each token that leads back to one of them.

A used value costs some nats. A beginning of values costs as much as the cheapest way on from it: to a used
value, or to a new one at the price of leaving the model's favourite. So "New" stays open after "New York"
if the model also thinks of "New Delhi", while "Aard" is closed with "Aardvark" and is never garbled.

A first token can promise more than its value keeps. So a value also costs what is doubtful about it: that the
model was less sure of its rest than is usual in this field, or that it only echoes the field's description.
"""

import math
import re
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
DOUBT_WEIGHT = 2.0  # for each nat by which a value's rest is less likely than the field's mean
ECHO_COST = 10.0
MARGIN = 0.5  # a value is drawn again if it costs this much more than the memory knew
UNSEEN_OTHER = 12.0  # the guessed cost of another way on, for a value that an earlier run drew
# A value that must be unique costs more than any token's improbability.
FORBIDDEN, UNDER_WAY = 10_000.0, 15.0


@dataclass(frozen=True)
class Choice:
    """One token of a value. Its figures are in nats; `gap` and `cheapest_other` from the likeliest there."""

    before: bytes
    spelling: int
    gap: float = 0.0
    cheapest_other: float = UNSEEN_OTHER
    surprise: float = 0.0
    known_cost: float = 0.0


class Memory:
    """Its size grows with the different values alone. Values are doubted only if a description is `told`."""

    def __init__(self, spellings: Spellings, strength: float, *, unique: bool, told: str | None) -> None:
        self.spellings, self.unique, self._strength = spellings, unique, strength
        self._told_words = None if told is None else set(_words(told.encode()))
        self._judged, self._mean_surprise = 0, 0.0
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
            costs[CLOSING] = max(costs[CLOSING], self._cost(self._uses[key]))
        costs /= self._weight(key)
        return np.asarray(costs[self.spellings.classes])

    def choice(self, value: bytes, token: int, logits: Floats, costs: Floats) -> Choice:
        """What there is to remember of drawing `token` after `value`, from `logits` less `costs`."""
        key, spelling, top = self.spellings.key(value), int(self.spellings.classes[token]), logits.max()
        known_cost = self._costs.get(key, {}).get(spelling, 0.0)
        if not key:  # nothing leads to the start of a value, so its own cost is never needed
            return Choice(key, spelling, known_cost=known_cost)
        is_same = self.spellings.classes == spelling
        same, other = logits[is_same] - top, np.where(is_same, -math.inf, logits - costs).max()
        surprise = math.log(np.exp(logits - top).sum()) - np.logaddexp.reduce(same)
        return Choice(
            key, spelling, -INNER_WEIGHT * same.max(), INNER_WEIGHT * (top - other), surprise, known_cost
        )

    def reconsider(self, value: bytes, choices: list[Choice], *, is_short: bool) -> bool:
        """Whether a value costs more than was known when it was chosen. If so, that is known now."""
        uses = self._uses.get(self.spellings.key(value), 0)
        cost = self._cost(uses) if uses else self._doubt(value, choices) if is_short else 0
        costs = self._costs_along(choices, cost)
        is_worse = any(costs[end] > choices[end].known_cost + MARGIN for end in ((0,) if uses else (0, -1)))
        if is_worse:
            self._set(choices, costs)
        return is_worse

    def reserve(self, choice: Choice) -> None:
        """Until the value is finished, keep the rest of the batch from following it."""
        known, least = self._costs[choice.before], UNDER_WAY if self.unique else self._cost(1)
        known[choice.spelling] = max(least, known.get(choice.spelling, 0) + self._strength)

    def learn(self, value: bytes, choices: list[Choice]) -> None:
        key = self.spellings.key(value)
        self._uses[key] += 1
        cost = self._cost(self._uses[key]) + (ECHO_COST if self._is_echo(value) else 0)
        if whole := self.spellings.class_of_key.get(key):  # the token that spells it at once
            self._costs[b""][whole] = max(cost, self._costs[b""].get(whole, 0))
        self._set(choices, self._costs_along(choices, cost))

    def forget(self, value: bytes, choices: list[Choice]) -> None:
        """Open a value again, whose record was not kept."""
        key = self.spellings.key(value)
        self._uses[key] = 0
        self._costs[b""].pop(self.spellings.class_of_key.get(key, SILENT), None)
        for choice in choices:
            self._costs[choice.before].pop(choice.spelling, None)

    def _doubt(self, value: bytes, choices: list[Choice]) -> float:
        if self._told_words is None:
            return 0
        if self._is_echo(value):
            return ECHO_COST
        surprise, self._judged = sum(choice.surprise for choice in choices), self._judged + 1
        self._mean_surprise += (surprise - self._mean_surprise) / self._judged
        return self._cost_of_surprise(surprise)

    def _cost_of_surprise(self, surprise: float) -> float:
        return max(0, DOUBT_WEIGHT * (surprise - self._mean_surprise)) if self._judged else 0

    def _is_echo(self, value: bytes) -> bool:
        """Whether it is empty, or made mostly of the description's words."""
        if self._told_words is None:
            return False
        words = _words(value)
        return not self.spellings.key(value) or 2 * sum(w in self._told_words for w in words) > len(words)

    def _costs_along(self, choices: list[Choice], cost: float) -> list[float]:
        """Of each choice, given that of the value that they lead to."""
        costs, surprise = [], sum(choice.surprise for choice in choices)
        for choice in reversed(choices):
            costs.append(cost)
            # Another way on shares the doubt about this beginning.
            cost = min(choice.gap + cost, choice.cheapest_other + self._cost_of_surprise(surprise))
            surprise -= choice.surprise
        return costs[::-1]

    def _set(self, choices: list[Choice], costs: list[float]) -> None:
        for choice, cost in zip(choices, costs, strict=True):
            self._costs[choice.before][choice.spelling] = cost

    def _cost(self, uses: int) -> float:
        return FORBIDDEN if self.unique else self._strength * FIRST_USE + GROWTH * math.log(uses)

    @staticmethod
    def _weight(key: bytes) -> float:
        return INNER_WEIGHT if key else 1.0


def _words(text: bytes) -> list[bytes]:
    return re.findall(rb"[a-z0-9\x80-\xff]+", text.lower())
