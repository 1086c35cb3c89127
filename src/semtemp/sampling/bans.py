"""Banned phrases. A text that comes to one is taken back to where the phrase began."""

import codecs
import math
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile

import numpy as np

from semtemp._util.arrays import Floats
from semtemp.core.phrases import WORD_END, canonical, folded, is_in_word
from semtemp.sampling.rules import Rule

# A text ends early once it has had more tokens taken back than this, plus so many for each that it may have.
SPARE_RETRACTIONS, RETRACTIONS_PER_TOKEN = 256, 8
PROMPT_TOKENS_READ = 200  # a phrase may begin in the prompt's last tokens
IN_PROMPT = -1


class Phrases:
    def __init__(self, phrases: Collection[str]) -> None:
        self._sorted = sorted(set(map(canonical, phrases)))

    def first_from(self, beginning: str) -> str | None:
        """The first phrase that starts so, which is `beginning` itself if that is one."""
        at = bisect_left(self._sorted, beginning)
        return self._sorted[at] if at < len(self._sorted) and self._sorted[at].startswith(beginning) else None


phrases_of = lru_cache(maxsize=8)(Phrases)


@dataclass
class _Reading:
    """How a text stands after some token. A place is the number of tokens that a retraction would leave."""

    phrases: Phrases
    stops: Sequence[str]
    begun: list[tuple[str, int]] = field(default_factory=list)  # the beginnings of phrases, with their places
    # Where a stop string would cut a longer word down to a phrase: what is missing of it, and the place.
    cuts: list[tuple[str, int]] = field(default_factory=list)
    found: int | None = None  # the place of a whole phrase
    clean: int = IN_PROMPT  # the last place that is not inside a word or a character
    undecoded: bytes = b""
    in_word: bool = False
    at_edge: bool = False  # what is shown may start here, even inside a word

    def after(self, piece: bytes, place: int) -> "_Reading":
        """With the token at `place`. One that is no text may be where the text ends or starts."""
        new = replace(self)
        text, used = codecs.utf_8_decode(self.undecoded + piece, "replace", False)
        new.undecoded = (self.undecoded + piece)[used:]
        if not piece:
            new.end()
            new.at_edge = True
        opening = "".join(map(folded, text))[:1]
        if not self.undecoded and (not self.in_word or (opening and not is_in_word(opening))):
            new.clean = place
        for character in text:
            new._read(character)
        return new

    def end(self) -> None:
        """Look for a phrase that is whole if the text stops here."""
        for place in self._lacking_word_end():
            self._find(place)

    @property
    def held_from(self) -> int:
        return min([self.clean, *(place for _, place in self.begun + self.cuts)])

    def _read(self, character: str) -> None:
        cuts = self.cuts + [(stop, place) for place in self._lacking_word_end() for stop in self.stops]
        self.cuts = [(rest[1:], place) for rest, place in cuts if rest[:1] == character]
        for place in (place for rest, place in self.cuts if not rest):
            self._find(place)
        for one in folded(character):
            joins = is_in_word(one)
            if self.in_word and not joins:
                self._extend(WORD_END, self.begun)
            if not one.isspace():
                # A phrase from the prompt counts once the text has added to it.
                begun = [(text, max(place, min(self.clean, 0))) for text, place in self.begun]
                may_start = self.at_edge or not (joins and self.in_word)
                self._extend(one, begun + [("", self.clean)] * may_start)
            self.in_word, self.at_edge = joins, False

    def _extend(self, unit: str, begun: list[tuple[str, int]]) -> None:
        self.begun = []
        for text, place in begun:
            if (phrase := self.phrases.first_from(text + unit)) is not None:
                self.begun.append((text + unit, place))
                if phrase == text + unit:
                    self._find(place)

    def _lacking_word_end(self) -> list[int]:
        return [at for text, at in self.begun if self.phrases.first_from(text + WORD_END) == text + WORD_END]

    def _find(self, place: int) -> None:
        if place != IN_PROMPT:
            self.found = place if self.found is None else min(self.found, place)


class Ban(Rule):
    """The token with which a phrase began is barred at that place, and another is drawn.

    `pieces` has each token's bytes, and none for a token that is not text.
    """

    def __init__(
        self,
        phrases: tuple[str, ...],
        pieces: Sequence[bytes],
        end_tokens: Collection[int],
        stops: Sequence[str],
        max_tokens: int,
    ) -> None:
        self._blank, self._pieces, self._end_tokens = _Reading(phrases_of(phrases), stops), pieces, end_tokens
        self._retractions_left = SPARE_RETRACTIONS + RETRACTIONS_PER_TOKEN * max_tokens
        # For each place: how the text stands there, and the tokens that are barred from it.
        self._places: list[tuple[_Reading, list[int]]] = []
        self._settled = 0

    def apply(self, prompt: Sequence[int], tokens: Sequence[int], logits: Floats) -> None:
        if not (barred := self._places[len(tokens)][1] if self._places else []):
            return
        logits[barred] = -math.inf
        if self._retractions_left < 0:
            ends = [token for token in self._end_tokens if token < len(logits)]
            logits[np.delete(np.arange(len(logits)), ends)] = -math.inf
        if logits.max() == -math.inf:
            raise ValueError("the text can neither go on nor end without a phrase of ban; ban fewer phrases")

    def retracted(self, prompt: Sequence[int], tokens: Sequence[int], is_last: bool) -> int:
        self._places = self._places or [(self._after_prompt(prompt), [])]
        piece = b"" if tokens[-1] in self._end_tokens else self._pieces[tokens[-1]]
        reading = self._places[-1][0].after(piece, len(tokens) - 1)
        if is_last:
            reading.end()
        if reading.found is None:
            self._places.append((reading, []))
            return 0
        # An earlier retraction can revive a phrase whose beginning has been shown since.
        place = max(reading.found, self._settled)
        self._places[place][1].append(tokens[place])
        self._retractions_left -= len(tokens) - place
        return len(tokens) - place

    def rewind(self, length: int) -> None:
        del self._places[length + 1 :]
        self._settled = min(self._settled, length)

    def settled(self, prompt: Sequence[int], tokens: Sequence[int]) -> int:
        self._settled = max(self._settled, self._places[len(tokens)][0].held_from)
        return self._settled

    def _after_prompt(self, prompt: Sequence[int]) -> _Reading:
        last = (self._pieces[t] if t < len(self._pieces) else b"" for t in prompt[::-1][:PROMPT_TOKENS_READ])
        reading = self._blank.after(b"".join(reversed(list(takewhile(bool, last)))), IN_PROMPT)
        return replace(reading, clean=0, at_edge=True, cuts=[])
