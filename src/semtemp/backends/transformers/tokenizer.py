"""A transformers tokenizer."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from semtemp.backends.tokenizer import Tokenizer
from semtemp.core.prompts import Messages

# transformers hands a template only plain data, so a macro with a table of the day stands in for its clock.
_CLOCK = (
    "{% macro strftime_now(format) %}{% set day = namespace(text=format) %}"
    "{% for code, value in day_codes %}{% set day.text = day.text.replace(code, value) %}{% endfor %}"
    "{{ day.text }}{% endmacro %}{{ '' }}"
)
_CODES = "aAbBcdeFHIjmMpSTuwxXyYzZ"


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
        if self.prints_date:
            codes = [[f"%{code}", strftime(f"%{code}")] for code in _CODES]
            codes += [[f"%-{code[1]}", value.lstrip("0") or "0"] for code, value in codes]
            variables |= {"chat_template": _CLOCK + self.backend.get_chat_template(), "day_codes": codes}
        return str(self.backend.apply_chat_template(list(messages), tokenize=False, **variables))

    @cached_property
    def token_ids(self) -> dict[str, int]:
        return dict(self.backend.get_vocab())

    @cached_property
    def control_tokens(self) -> frozenset[int]:
        added = (token for token, entry in self.backend.added_tokens_decoder.items() if entry.special)
        return frozenset(token for token in (*added, *self.backend.all_special_ids) if token < self.width)
