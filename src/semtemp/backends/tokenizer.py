"""Text to token ids and back."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from semtemp._util.arrays import Array
from semtemp._util.errors import first_line
from semtemp.core.prompts import Prompt
from semtemp.core.vocabulary import Vocabulary, fingerprint

# What a decoder writes for the bytes of a character that isn't complete.
INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


class Tokenizer:
    """A transformers tokenizer, for a model whose output layer has `width` columns."""

    def __init__(self, backend: Any, model_name: str, width: int) -> None:
        self.backend, self.width, self._model_name = backend, width, model_name
        self.has_chat_template = bool(backend.chat_template)

    def encode(self, prompt: Prompt, chat: bool | None = None) -> list[int]:
        """The prompt's tokens. The chat template is used if there is one, unless `chat` says otherwise."""
        chat = prompt.uses_chat(chat, self.has_chat_template)
        text = self._chat_text(prompt) if chat else prompt.content
        # A template writes the start token itself.
        tokens: list[int] = self.backend(text, add_special_tokens=not chat, verbose=False)["input_ids"]
        starts = [
            token for token in (self.backend.bos_token_id, self.backend.eos_token_id) if token is not None
        ]
        if not tokens and not starts:
            raise ValueError(f"{prompt.where} is empty, and {self._model_name} has no start token; give text")
        return tokens or starts[:1]

    def decode(self, tokens: Sequence[int], *, with_control_tokens: bool = False) -> str:
        options = {"skip_special_tokens": not with_control_tokens, "clean_up_tokenization_spaces": False}
        return str(self.backend.decode(list(tokens), **options))

    def mask_padding(self, logits: Array) -> Array:
        """The tensor [..., V] with -inf for the ids that the tokenizer lacks."""
        if self.missing:
            logits = logits.clone()
            logits[..., self.missing] = -math.inf
        return logits

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self._token_ids)

    @cached_property
    def missing(self) -> list[int]:
        """The output layer's padding: ids that the tokenizer lacks."""
        return sorted(set(range(self.width)).difference(self._token_ids.values()))

    @cached_property
    def control_tokens(self) -> frozenset[int]:
        """The special tokens, which mark structure and are not text."""
        added = (token for token, entry in self.backend.added_tokens_decoder.items() if entry.special)
        return frozenset(token for token in (*added, *self.backend.all_special_ids) if token < self.width)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        # Many decoders drop the space that starts a text, so each token is read after another.
        anchor = self.backend("a", add_special_tokens=False)["input_ids"][-1:]
        before, missing = self.decode(anchor, with_control_tokens=True), set(self.missing)
        texts = tuple(
            None
            if token in missing
            else self.decode([*anchor, token], with_control_tokens=True)[len(before) :]
            for token in range(self.width)
        )
        return Vocabulary(self._model_name, self.fingerprint, texts)

    @cached_property
    def _token_ids(self) -> dict[str, int]:
        return dict(self.backend.get_vocab())

    def _chat_text(self, prompt: Prompt) -> str:
        if not self.has_chat_template:
            raise ValueError(
                f"{prompt.where}: {self._model_name} has no chat template; give text, without chat"
            )
        try:
            messages = list(prompt.messages)
            return str(self.backend.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))
        except TemplateError as error:
            raise ValueError(f"{prompt.where}: the chat template refuses it: {first_line(error)}") from error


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
