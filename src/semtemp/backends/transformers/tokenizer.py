"""A transformers tokenizer."""

import sys
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

from transformers import AutoTokenizer
from transformers.integrations.mistral.tokenizer import convert_tekken_tokenizer

from semtemp.backends.tokenizer import TEMPLATE_ERRORS, TRIED, Tokenizer
from semtemp.backends.transformers.checkpoint import optional_file
from semtemp.core.prompts import Messages
from semtemp.core.spelling import Entries, is_byte_level, raw_entries, tekken_in

# transformers hands a template only plain data, so a macro with a table of the day stands in for its clock.
_CLOCK = (
    "{% macro strftime_now(format) %}{% set day = namespace(text=format) %}"
    "{% for code, value in day_codes %}{% set day.text = day.text.replace(code, value) %}{% endfor %}"
    "{{ day.text }}{% endmacro %}{{ '' }}"
)
_CODES = "aAbBcdeFHIjmMpSTuwxXyYzZ"


def read_tokenizer(name: str, trust_remote_code: bool = False) -> Any:
    """In its standard form, also where mistral-common is installed: that one has no template to render."""
    tokenizer: Any = AutoTokenizer.from_pretrained(
        name, trust_remote_code=trust_remote_code, mistral_format=False
    )
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes up an empty one
        raise ValueError("it has no tokenizer files")
    if tokenizer.eos_token is None and (path := optional_file(name, "tekken.json")):  # it has no other file
        return _converted(path)
    return tokenizer


def standard_form(tokenizer: Any) -> Any:
    """Where mistral-common is installed, as it is beside vLLM, that is what `AutoTokenizer` gives."""
    return tokenizer if (tekken := tekken_in(tokenizer)) is None else _converted(str(tekken.file_path))


def _converted(tekken_file: str) -> Any:
    tokenizer: Any = convert_tekken_tokenizer(tekken_file)
    tokenizer.add_bos_token = True  # as Mistral's own does
    if not tokenizer.chat_template:
        print(f"warning: {tekken_file} has no chat template; install mistral-common", file=sys.stderr)
    return tokenizer


class TransformersTokenizer(Tokenizer):
    def __init__(self, backend: Any, model_name: str, width: int) -> None:
        template = str(backend.chat_template or "")  # there can be several, by name
        super().__init__(model_name, width, template, backend.bos_token_id, backend.eos_token_id)
        self.backend = backend

    def tokenize(self, text: str, *, framed: bool = False) -> list[int]:
        return list(self.backend(text, add_special_tokens=framed, verbose=False)["input_ids"])

    def decode(self, tokens: Sequence[int], *, with_control_tokens: bool = False) -> str:
        if not self._misread:
            return self._decoded(tokens, with_control_tokens)
        shown = (token for token in tokens if with_control_tokens or token not in self.control_tokens)
        return "".join(
            "".join(map(self._misread.__getitem__, run)) if is_misread else self._decoded(list(run), True)
            for is_misread, run in groupby(shown, self._misread.__contains__)
        )

    def _decoded(self, tokens: Sequence[int], with_control_tokens: bool) -> str:
        options = {"skip_special_tokens": not with_control_tokens, "clean_up_tokenization_spaces": False}
        return str(self.backend.decode(list(tokens), **options))

    def render(self, messages: Messages, **variables: Any) -> str:
        strftime = variables.pop("strftime_now")
        if self._takes_only_parts:
            messages = [{**one, "content": _as_parts(one["content"])} for one in messages]
        if self.prints_date:
            codes = [[f"%{code}", strftime(f"%{code}")] for code in _CODES]
            codes += [[f"%-{code[1]}", value.lstrip("0") or "0"] for code, value in codes]
            variables |= {"chat_template": _CLOCK + self.backend.get_chat_template(), "day_codes": codes}
        return str(self.backend.apply_chat_template(list(messages), tokenize=False, **variables))

    @cached_property
    def _takes_only_parts(self) -> bool:
        """The templates of some models for images pass over a message that is a plain string."""

        def shows(content: Any) -> bool:
            try:
                messages = [{"role": "user", "content": content}]
                text = self.backend.apply_chat_template(messages, tokenize=False)
                return TRIED in text and repr(TRIED) not in text  # and not the list of parts itself
            except TEMPLATE_ERRORS:
                return False

        return not shows(TRIED) and shows(_as_parts(TRIED))

    @cached_property
    def token_ids(self) -> Entries:
        return raw_entries(self.backend)

    @cached_property
    def _misread(self) -> dict[int, str]:
        """The added tokens, such as "ö", whose letters a byte-level decoder takes for its names of bytes."""
        misread = {
            token: entry.content
            for token, entry in self.backend.added_tokens_decoder.items()
            if not entry.content.isascii() and self._decoded([token], True) != entry.content
        }
        return misread if misread and is_byte_level(self.token_ids) else {}

    @cached_property
    def control_tokens(self) -> frozenset[int]:
        added = (token for token, entry in self.backend.added_tokens_decoder.items() if entry.special)
        return frozenset(token for token in (*added, *self.backend.all_special_ids) if token < self.width)


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
