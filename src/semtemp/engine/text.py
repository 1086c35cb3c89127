"""A continuation's text, as its tokens come: whole characters, up to the first stop string."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from semtemp.backends.tokenizer import INCOMPLETE, Tokenizer
from semtemp.core.reasoning import Unit, text_of


class TextStream:
    """Turns a continuation's tokens into text one at a time, never giving half a character."""

    CONTEXT_TOKENS = 8

    def __init__(self, tokenizer: Tokenizer, prompt: Sequence[int]) -> None:
        # How a token reads depends on those before it, so a few that were already given stay in view.
        self._decode = tokenizer.decode
        self._given, self._waiting = list(prompt[-self.CONTEXT_TOKENS :]), list[int]()
        while self._decode(self._given).startswith(INCOMPLETE):  # the view starts inside a character
            del self._given[0]

    def add(self, token: int) -> str:
        self._waiting.append(token)
        return self._take(whole_characters=True)

    def flush(self) -> str:
        return self._take(whole_characters=False)

    def _take(self, *, whole_characters: bool) -> str:
        text = self._decode(self._given + self._waiting)[len(self._decode(self._given)) :]
        if whole_characters and text.endswith(INCOMPLETE):
            return ""
        self._given, self._waiting = self._waiting if text else self._given, []
        return text


class StopFilter:
    """Passes text on until a stop string, and holds back what could be the start of one.

    A control token is no part of the text, but a stop string that spells out its name sees it.
    """

    def __init__(self, stops: Sequence[str]) -> None:
        self.stopped, self._stops = False, stops
        self._held: list[Unit] = []

    def add(self, new: list[Unit], *, is_last: bool) -> str:
        """What is now safe to show."""
        if not self._stops:
            return text_of(new)
        self._held += new
        whole, begun = zip(*map(self._find, self._stops), strict=True)
        self.stopped = min(whole) < len(self._held)
        safe = min(whole if self.stopped or is_last else begun)
        shown, self._held = self._held[:safe], self._held[safe:]
        return text_of(shown)

    def _find(self, stop: str) -> tuple[int, int]:
        """Where in the held text `stop` begins, and where it may yet turn out to; else the text's end."""
        seen = [unit if is_text or unit in stop else "" for unit, is_text in self._held]
        text, ends = "".join(seen), list(accumulate(map(len, seen)))
        begun = next((at for at in range(len(text)) if stop.startswith(text[at:])), len(text))
        return bisect_right(ends, text.find(stop) if stop in text else len(text)), bisect_right(ends, begun)
