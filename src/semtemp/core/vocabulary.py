"""What a model's token ids stand for."""

import hashlib
import json
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property


class Fingerprint(str):
    """`whole` also covers entries beyond the output layer, as older files and the keys of stored work do."""

    whole: str


def fingerprint(token_ids: Mapping[str, int], width: int | None = None) -> Fingerprint:
    """A digest of a tokenizer's raw entries, such as {"Ġthe": 262}, for an output layer of `width` columns.

    Entries beyond it, such as Gemma 3's image token, are left out, as they are from a GGUF file.
    """
    entries = sorted(zip(token_ids.values(), token_ids, strict=True))
    count = len(entries) if width is None else bisect_left(entries, (width, ""))
    found = Fingerprint(_digest(entries[:count]))
    found.whole = str(found) if count == len(entries) else _digest(entries)
    return found


def is_same(stored: str, found: str) -> bool:
    """Whether a fingerprint from a file, of any release, is of the vocabulary that was `found`."""
    return stored == found or (isinstance(found, Fingerprint) and stored == found.whole)


def _digest(entries: list[tuple[int, str]]) -> str:
    return hashlib.sha256(json.dumps(entries).encode()).hexdigest()


@dataclass(frozen=True)
class Vocabulary:
    """One entry for each logit column."""

    model: str = field(compare=False)
    fingerprint: str
    # Each token as it reads inside a text, such as " the"; None for an id that the tokenizer lacks.
    texts: Sequence[str | None] = field(compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.model} ({len(self.texts):,} tokens, vocabulary {self.fingerprint[:12]})"

    def tokens_of(self, word: str) -> list[int]:
        """The single tokens that spell `word`, with or without a space before it."""
        return [*self._tokens_by_text.get(" " + word, ()), *self._tokens_by_text.get(word, ())]

    @cached_property
    def _tokens_by_text(self) -> dict[str | None, list[int]]:
        tokens: dict[str | None, list[int]] = {}
        for token, text in enumerate(self.texts):
            tokens.setdefault(text, []).append(token)
        return tokens
