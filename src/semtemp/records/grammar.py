"""A schema as a rule: the model says what it wants, and the rule writes that as JSON which fits.

A bare mask drops each token that the schema forbids, so the model goes on with one that it never meant. Here
a token stays allowed if it has a meaning: a quotation mark is escaped, and any way of ending a value ends it.
So does a token that takes a number out of its range or a text over its length, and that value is then drawn
again or shortened. All this rests on draws, so it works where a server tells only a few logits.
"""

import json
import math
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from semtemp._util.arrays import Floats
from semtemp.backends.protocol import Backend
from semtemp.records import retractions
from semtemp.records.dates import DATE_LENGTH
from semtemp.records.json_tokens import Mask
from semtemp.records.masks import masks
from semtemp.records.matcher import Matcher, compiled
from semtemp.records.places import Places
from semtemp.records.substitutions import substituted
from semtemp.sampling.rules import Rule


class Grammar:
    def __init__(self, definition: dict[str, Any]) -> None:
        self._source, self._limits_length = compiled(definition), '"maxLength"' in json.dumps(definition)
        self._starts: WeakKeyDictionary[Backend, Matcher] = WeakKeyDictionary()

    def rule(self, backend: Backend) -> "SchemaRule":
        if backend not in self._starts:
            self._starts[backend] = Matcher.of(self._source, backend)
        return SchemaRule(Places(self._starts[backend].at_start(), self._limits_length))


class SchemaRule(Rule):
    """Leads to a valid value, and then to the end."""

    is_whole_answer = True

    def __init__(self, places: Places) -> None:
        self._places, places.here.owed = places, places.draft().tokens_for(b"")
        self._offered: tuple[Mask, Floats] | None = None  # the tokens that fit, and the logits that are known
        self._following: list[int] = []  # the token that `revised` has given

    def apply(self, prompt: Sequence[int], tokens: Sequence[int], logits: Floats) -> None:
        # A server tells its best few logits, and the others are given as the lowest of those.
        is_untold = logits == logits.min()
        fits, allowed = masks(self._knowing(prompt), logits)
        logits[~allowed] = -math.inf
        self._offered = fits, np.where(is_untold, -math.inf, logits)

    def revised(self, tokens: Sequence[int], token: int) -> tuple[int, int | None]:
        places = self._places
        if places.here.owed or not self._offered:
            return len(tokens), token
        fits, told = self._offered
        retractions.note(places, token, told)
        if not fits[token]:
            return retractions.retracted(places, tokens, token, retractions.share(told, fits)), None
        if not (written := substituted(places, token, told)):
            return len(tokens), None
        self._following = written[1:]
        return len(tokens), written[0]

    def accept(self, token: int) -> None:
        self._places.add(token, self._places.here.owed[1:] or self._following)
        self._offered, self._following = None, []

    def forced(self, tokens: Sequence[int]) -> Sequence[int]:
        return self._places.here.owed

    def rewind(self, length: int) -> None:
        self._places.rewind(length)
        self._following = []

    def settled(self, prompt: Sequence[int], tokens: Sequence[int]) -> int:
        places, held_from = self._knowing(prompt), len(tokens)
        place, cursor = places.here, places.cursor
        if (
            cursor.in_number
            or (cursor.in_string and place.value.is_date and place.written < DATE_LENGTH)
            or (places.in_text and b'"' + cursor.value in places.context)
            or (not place.owed and places.words_after(places.last_string))
        ):
            held_from = place.value.start
        elif places.in_text and places.limits_length:
            held_from = place.sentence_end or place.value.start
        places.settled = max(places.settled, held_from)
        return places.settled

    def _knowing(self, prompt: Sequence[int]) -> Places:
        places = self._places
        places.context = places.context or b"".join(places.tokens.token_bytes[token] for token in prompt)
        return places
