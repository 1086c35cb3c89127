"""Prompts to token ids and back. Each back end supplies its own tokenizer's few operations."""

import datetime
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from semtemp._util.errors import first_line
from semtemp.core.decoding import Decoding, Formatting
from semtemp.core.fitting import Fitter
from semtemp.core.partition import Partition
from semtemp.core.prompts import Messages, Prompt
from semtemp.core.reasoning import UNMISTAKABLE, Markers, Splitter, markers_of
from semtemp.core.spelling import spelt_bytes
from semtemp.core.vocabulary import Fingerprint, Vocabulary

# What a decoder writes for the bytes of a character that isn't complete.
INCOMPLETE = "\N{REPLACEMENT CHARACTER}"
MAX_PROMPT_TOKENS = 2_000_000
# A long text is counted in pieces first, since tokenizing takes hundreds of bytes for each character.
PIECE_LENGTH = 50_000
TOKENS_PER_CUT = 100  # more than cutting a text in two can add
# Marks where the assistant's unfinished message ends, inside what the template writes.
OPEN_END = "semtemp0open0end"
END_TOKENS = 64  # of a prompt: enough for the markers of an empty block of reasoning, byte by byte
MAX_WARNINGS = 5
AS_IT_IS = Formatting(chat=False)


class TooLongError(ValueError):
    """A prompt leaves no room for a token in the context."""

    def __init__(self, where: str, tokens: str, context_length: int, model_name: str = "the model") -> None:
        super().__init__(
            f"{where} has {tokens} tokens, which leaves no room in the context length of "
            f"{model_name}, {context_length:,}; shorten it"
        )


class Tokenizer(ABC):
    """For a model whose output layer has `width` columns.

    `chat_template` is the template's source, or empty. `start_token` is the one that opens a text, and
    `end_token` stands in for it where an empty prompt needs one.
    """

    def __init__(
        self, model_name: str, width: int, chat_template: str, start_token: int | None, end_token: int | None
    ) -> None:
        self.model_name, self.width = model_name, width
        self.has_chat_template, self.prints_date = bool(chat_template), "strftime_now" in chat_template
        self._start_token, self._end_token = start_token, end_token
        self._template_source, self._unused_options = chat_template, set[str]()

    @abstractmethod
    def tokenize(self, text: str, *, framed: bool = False) -> list[int]:
        """A control token's name is read as that token. `framed` adds those that the model's texts have."""

    @abstractmethod
    def decode(self, tokens: Sequence[int], *, with_control_tokens: bool = False) -> str:
        """The bytes of a character that isn't complete read as `INCOMPLETE`."""

    @abstractmethod
    def render(self, messages: Messages, **variables: Any) -> str:
        """The chat template's text. `variables` hide the template's own of those names."""

    @property
    @abstractmethod
    def token_ids(self) -> dict[str, int]:
        """The raw entries, such as {"Ġthe": 262}."""

    @property
    @abstractmethod
    def control_tokens(self) -> frozenset[int]:
        """The special tokens, which mark structure and are not text."""

    def encode(self, prompt: Prompt, formatting: Formatting, context_length: int | None = None) -> list[int]:
        """The prompt's tokens, which must leave room for one more in `context_length`."""
        self._warn_of_unused(formatting)
        messages = prompt.conversation(formatting, self.has_chat_template)
        text = prompt.text if messages is None else self._chat_text(prompt, messages, formatting)
        most = min(context_length or MAX_PROMPT_TOKENS, MAX_PROMPT_TOKENS) - 1
        if self._surely_exceeds(text, most):
            raise TooLongError(prompt.where, f"over {most:,}", most + 1, self.model_name)
        tokens = self.tokenize(text, framed=messages is None)  # a template writes the start token itself
        if messages is None and tokens[:2] == [self._start_token] * 2 and self._opens_with_start_token:
            del tokens[0]  # and so did the user
        if len(tokens) > most:
            raise TooLongError(prompt.where, f"{len(tokens):,}", most + 1, self.model_name)
        starts = [token for token in (self._start_token, self._end_token) if token is not None]
        if not tokens and not starts:
            raise ValueError(f"{prompt.where} is empty, and {self.model_name} has no start token; give text")
        return tokens or starts[:1]

    def splitter(self, prompt: Prompt, decoding: Decoding, tokens: Sequence[int]) -> Splitter:
        """For the reply to the prompt, whose `tokens` these are.

        Any model may open a chat's reply with reasoning, but plain text only one that is known to think.
        """
        is_chat = prompt.conversation(decoding, self.has_chat_template) is not None
        markers = self._chat_markers if is_chat else self._own_markers
        end = "" if prompt.is_continued or not markers else self._end_of(tokens)
        splitter = Splitter(markers, end, waits=bool(self._own_markers) or not decoding.stop)
        if prompt.is_continued:
            splitter.go_on_from(prompt.text)
        return splitter

    def has_option(self, name: str) -> bool:
        """Whether the chat template knows such a variable."""
        return name in self._template_source

    def closing_tokens(self, prompt: Sequence[int]) -> list[int]:
        """Those that close the reasoning which the prompt leaves open, so that the answer comes next."""
        markers = self._chat_markers if self.has_chat_template else self._own_markers
        text = Splitter(markers, self._end_of(prompt)).closing()
        # A text that is read alone can gain a space in front.
        anchor, joined = self.tokenize("\n"), self.tokenize("\n" + text)
        return joined[len(anchor) :] if joined[: len(anchor)] == anchor else self.tokenize(text)

    def fitted(self, partition: Partition) -> Partition:
        """A user's partition, which may come from another form of this model. Any other is refused."""
        return self._fitter.fitted(partition)

    @property
    def fingerprint(self) -> Fingerprint:
        return self._fitter.fingerprint

    @cached_property
    def missing(self) -> list[int]:
        """The output layer's padding: ids that the tokenizer lacks."""
        return sorted(set(range(self.width)).difference(self.token_ids.values()))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        # Many decoders drop the space that starts a text, so each token is read after another.
        anchor = self.tokenize("a")[-1:]
        before, missing = self.decode(anchor, with_control_tokens=True), set(self.missing)
        texts = tuple(
            None
            if token in missing
            else self.decode([*anchor, token], with_control_tokens=True)[len(before) :]
            for token in range(self.width)
        )
        return Vocabulary(self.model_name, self.fingerprint, texts)

    @cached_property
    def token_bytes(self) -> list[bytes]:
        """What each token adds to a text, also part of a character; nothing for one that is not text."""
        found = spelt_bytes(self.token_ids, self.width)
        if found is None:
            found = [(text or "").encode() for text in self.vocabulary.texts]
        return [b"" if token in self.control_tokens else data for token, data in enumerate(found)]

    @cached_property
    def _fitter(self) -> Fitter:
        return Fitter(self.token_ids, self.width, self.model_name)

    @cached_property
    def _opens_with_start_token(self) -> bool:
        return self.tokenize("a", framed=True)[:1] == [self._start_token]

    @cached_property
    def _own_markers(self) -> tuple[Markers, ...]:
        def is_token(text: str) -> bool:
            return any(self.decode([one], with_control_tokens=True) == text for one in self.tokenize(text))

        return markers_of(self._template_source, is_token)

    @cached_property
    def _chat_markers(self) -> tuple[Markers, ...]:
        return tuple(dict.fromkeys(self._own_markers + UNMISTAKABLE))

    def _end_of(self, prompt: Sequence[int]) -> str:
        return self.decode(prompt[-END_TOKENS:], with_control_tokens=True)

    def _warn_of_unused(self, formatting: Formatting) -> None:
        """It is no error, since one command may be run on several models."""
        for name in set(formatting.template_options or ()) - self._unused_options:
            if not self.has_option(name) and len(self._unused_options) < MAX_WARNINGS:
                self._unused_options.add(name)
                print(f"warning: no chat template of {self.model_name} uses {name!a}", file=sys.stderr)

    def _surely_exceeds(self, text: str, most: int) -> bool:
        counted = 0
        for start in range(0, len(text) if len(text) > PIECE_LENGTH else 0, PIECE_LENGTH):
            counted += len(self.tokenize(text[start : start + PIECE_LENGTH])) - TOKENS_PER_CUT
            if counted > most:
                return True
        return False

    def _chat_text(self, prompt: Prompt, messages: Messages, formatting: Formatting) -> str:
        if not self.has_chat_template:
            fix = "without chat" if formatting.system is None else "without a system message"
            raise ValueError(f"{prompt.where}: {self.model_name} has no chat template; give text, {fix}")
        if prompt.is_continued:
            messages = [*messages[:-1], {**messages[-1], "content": prompt.text + OPEN_END}]
        today = datetime.datetime.fromisoformat(str(formatting.date or datetime.date.today()))
        try:
            text = self.render(
                messages,
                add_generation_prompt=not prompt.is_continued,
                strftime_now=today.strftime,
                **formatting.template_options or {},
            )
        except (TemplateError, ArithmeticError, LookupError, RecursionError, TypeError) as error:
            raise ValueError(f"{prompt.where}: the chat template refuses it: {first_line(error)}") from error
        if prompt.is_continued and OPEN_END not in text:
            raise ValueError(f"{prompt.where}: the chat template leaves out the assistant's last message")
        return text.rpartition(OPEN_END)[0] if prompt.is_continued else text
