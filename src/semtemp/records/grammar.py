"""A schema as a mask over the next token, by llguidance."""

import json
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper

from semtemp._util.arrays import Floats
from semtemp.backends.protocol import Backend
from semtemp.backends.tokenizer import Tokenizer
from semtemp.sampling.rules import Rule

# One layout, as `json.dumps` has it, leaves the model no choice between the values.
LAYOUT: Any = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}
SPECIAL = b"\xff"  # how llguidance marks a token that is not text

_tokenizers: WeakKeyDictionary[Backend, LLTokenizer] = WeakKeyDictionary()


class Grammar:
    def __init__(self, definition: dict[str, Any]) -> None:
        self._source = LLMatcher.grammar_from_json_schema(json.dumps(definition), overrides=LAYOUT)
        _, problems = LLMatcher.validate_grammar_with_warnings(self._source)
        if problems:
            cause = " ".join(problems[0].split())[:300].replace("Unimplemented keys", "it has the keywords")
            raise ValueError(f"it cannot be enforced while decoding: {cause}; leave that out")
        self._starts: WeakKeyDictionary[Backend, LLMatcher] = WeakKeyDictionary()

    def rule(self, backend: Backend) -> "SchemaRule":
        if backend not in self._starts:
            self._starts[backend] = LLMatcher(_tokenizer_for(backend), self._source, log_level=0)
        return SchemaRule(self._starts[backend].deep_copy(), _tokenizer_for(backend), min(backend.end_tokens))


class SchemaRule(Rule):
    """Allows only the tokens that can lead to a valid value, and then the end."""

    is_whole_answer = True

    def __init__(self, matcher: LLMatcher, tokenizer: LLTokenizer, end_token: int) -> None:
        self._matcher, self._tokenizer, self._end_token = matcher, tokenizer, end_token
        self._taken = list[int]()

    def apply(self, prompt: Sequence[int], tokens: Sequence[int], logits: Floats) -> None:
        if opening := self._up_to_a_string(tokens):
            is_barred = np.arange(len(logits)) != opening[0]
        else:
            is_barred = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: len(logits)] == 0
            self._check()
        logits[is_barred] = -math.inf

    def forced(self, tokens: Sequence[int]) -> Sequence[int]:
        if self._after(tokens).is_stopped():
            return [self._end_token]
        ahead = self._up_to_a_string(tokens) or self._matcher.compute_ff_tokens()
        return ahead + [self._end_token] * self._after([*tokens, *ahead]).is_stopped()

    def _up_to_a_string(self, tokens: Sequence[int]) -> list[int]:
        """The forced tokens, if they end by opening a string.

        llguidance leaves that quote to a step of its own, where one token could also begin or end the string
        before a field's memory and temperature act on it.
        """
        ahead = self._after(tokens).compute_ff_bytes()
        return self._tokenizer.tokenize_bytes(ahead) if ahead.endswith(b' "') else []

    def _after(self, tokens: Sequence[int]) -> LLMatcher:
        if tokens[: len(self._taken)] != self._taken:  # some were taken back
            self._matcher.reset()
            self._taken = []
        if new := list(tokens[len(self._taken) :]):
            self._matcher.consume_tokens(new)
            self._taken += new
        self._check()
        return self._matcher

    def _check(self) -> None:
        if self._matcher.is_error():
            raise ValueError(f"the schema cannot be followed: {self._matcher.get_error().splitlines()[0]}")


def _tokenizer_for(backend: Backend) -> LLTokenizer:
    if backend not in _tokenizers:
        if not backend.end_tokens:
            raise ValueError(f"{backend.name} has no end token, so it cannot follow a schema")
        wrapper = TokenizerWrapper(_Spelling(backend.tokenizer, backend.end_tokens))
        _tokenizers[backend] = LLTokenizer(
            wrapper, eos_token=sorted(backend.end_tokens), slices=LLTokenizer.json_slices()
        )
    return _tokenizers[backend]


class _Spelling:
    """A tokenizer as llguidance reads it."""

    bos_token_id = None

    def __init__(self, tokenizer: Tokenizer, end_tokens: frozenset[int]) -> None:
        self._tokenizer, self.eos_token_id = tokenizer, min(end_tokens)
        self.tokens = [
            data if data and token not in end_tokens else SPECIAL + b"<[%d]>" % token
            for token, data in enumerate(tokenizer.token_bytes)
        ]

    def __call__(self, data: bytes) -> list[int]:
        """Tokens that spell exactly `data`, as the model would have them inside a text."""
        for before in "", "\n":  # SentencePiece puts a space before a text, but not after a line break
            tokens = self._tokenizer.tokenize(before + data.decode())
            for start in range(3):
                if b"".join(self.tokens[token] for token in tokens[start:]) == data:
                    return tokens[start:]
        return [self._single_bytes[byte] for byte in data if byte in self._single_bytes]

    @cached_property
    def _single_bytes(self) -> dict[int, int]:
        return {data[0]: token for token, data in enumerate(self.tokens) if len(data) == 1}
