"""What a model's token ids stand for."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property


def fingerprint(token_ids: Mapping[str, int]) -> str:
    """A digest of a tokenizer's raw entries, such as {"Ġthe": 262}."""
    entries = sorted((token_id, piece) for piece, token_id in token_ids.items())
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
