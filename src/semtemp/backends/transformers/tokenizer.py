"""A transformers tokenizer."""

import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from jinja2 import TemplateError
from transformers import AutoTokenizer
from transformers.integrations.mistral.tokenizer import convert_tekken_tokenizer

from semtemp.backends.tokenizer import Tokenizer
from semtemp.backends.transformers.checkpoint import optional_file
from semtemp.core.prompts import Messages
from semtemp.core.spelling import tekken_in

# transformers hands a template only plain data, so a macro with a table of the day stands in for its clock.
_CLOCK = (
    "{% macro strftime_now(format) %}{% set day = namespace(text=format) %}"
    "{% for code, value in day_codes %}{% set day.text = day.text.replace(code, value) %}{% endfor %}"
    "{{ day.text }}{% endmacro %}{{ '' }}"
)
_TRIED = "semtemp0tried"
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
                return _TRIED in self.backend.apply_chat_template(messages, tokenize=False)
            except (TemplateError, ArithmeticError, LookupError, RecursionError, TypeError):
                return False

        return not shows(_TRIED) and shows(_as_parts(_TRIED))

    @cached_property
    def token_ids(self) -> dict[str, int]:
        return dict(self.backend.get_vocab())

    @cached_property
    def control_tokens(self) -> frozenset[int]:
        added = (token for token, entry in self.backend.added_tokens_decoder.items() if entry.special)
        return frozenset(token for token in (*added, *self.backend.all_special_ids) if token < self.width)


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
