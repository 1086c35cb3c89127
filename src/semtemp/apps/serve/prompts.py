"""The prompts of a request, and their tokens."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from semtemp.apps.serve import limits
from semtemp.apps.serve.errors import RequestError, blaming
from semtemp.apps.serve.fields import Fields
from semtemp.backends.tokenizer import Tokenizer, TooLongError
from semtemp.core.decoding import Formatting
from semtemp.core.prompts import Messages, Prompt

Encoded = tuple[Prompt, list[int]]


@dataclass(frozen=True)
class _Chat(Prompt):
    """A request can say for itself whether its last message is to be continued."""

    continues: bool | None = None

    @property
    def is_continued(self) -> bool:
        return super().is_continued if self.continues is None else self.continues


def template_options(fields: Fields, tokenizer: Tokenizer, usual: Formatting) -> Mapping[str, Any] | None:
    """A request's options for the chat template are laid over the server's."""
    options = {**(usual.template_options or {}), **_effort(fields.take("reasoning_effort", str), tokenizer)}
    options |= fields.take("chat_template_kwargs", dict, {})
    with blaming("chat_template_kwargs"):
        if len(options) > limits.FIELDS:
            raise ValueError(f"chat_template_kwargs has over {limits.FIELDS:,} variables")
        return Formatting(template_options=options).template_options


def chat_prompt(
    fields: Fields, tokenizer: Tokenizer, formatting: Formatting, context: int | None, instruction: str = ""
) -> Encoded:
    """An `instruction` is added to the user's last message."""
    if not 0 < len(messages := fields.take("messages", list, [])) <= limits.MESSAGES:
        raise RequestError(
            f"messages must be a list of 1 to {limits.MESSAGES:,} messages, such as "
            '[{"role": "user", "content": "Hi"}]',
            param="messages",
        )
    continues, opens = fields.take("continue_final_message", bool), fields.take("add_generation_prompt", bool)
    if opens is not None and opens == bool(continues):
        raise RequestError(
            "exactly one of add_generation_prompt and continue_final_message must be true",
            param="add_generation_prompt",
        )
    with blaming("messages"):
        prompt = _Chat(list(map(_message, messages)), continues=False if opens else continues)
        if instruction:
            prompt = replace(prompt, content=_instructed(prompt.messages, instruction))
        return prompt, tokenizer.encode(prompt, formatting, context)


def text_prompts(
    fields: Fields, tokenizer: Tokenizer, formatting: Formatting, context: int | None
) -> list[Encoded]:
    """Text, a list of token ids, or a list of several of either."""
    given, is_framed = fields.take("prompt"), fields.take("add_special_tokens", bool, True)
    several = given if isinstance(given, list) and given and isinstance(given[0], str | list) else [given]
    if len(several) > limits.CHOICES:
        raise RequestError(
            f"prompt has {len(several):,} entries; the limit is {limits.CHOICES}", param="prompt"
        )
    found = []
    with blaming("prompt"):
        for one in several:
            if isinstance(one, str):
                tokens = tokenizer.encode(prompt := Prompt(one), formatting, context)
                found.append((prompt, tokens if is_framed else tokenizer.tokenize(one) or tokens))
            elif isinstance(one, list) and one:
                check_length(one, context)
                tokens = token_ids("prompt", one, tokenizer)
                found.append((Prompt(tokenizer.decode(tokens, with_control_tokens=True)), tokens))
            else:
                raise ValueError(f"prompt must be text or a list of token ids, got {reprlib.repr(one)}")
    return found


def check_length(tokens: list[int], context: int | None) -> None:
    if context and len(tokens) >= context:
        raise TooLongError("the prompt", f"{len(tokens):,}", context)


def token_ids(name: str, values: list[Any], tokenizer: Tokenizer) -> list[int]:
    for value in values:
        if type(value) is not int or not 0 <= value < tokenizer.width:
            raise RequestError(
                f"{name} must hold token ids from 0 to {tokenizer.width - 1}, got {reprlib.repr(value)}",
                param=name,
            )
    return values


def _effort(effort: str | None, tokenizer: Tokenizer) -> dict[str, Any]:
    """OpenAI's reasoning_effort as the template's variables, as vLLM has it."""
    if not effort:
        return {}
    meant = {"reasoning_effort": effort, "enable_thinking": effort != "none"}
    known = {name: value for name, value in meant.items() if tokenizer.has_option(name)}
    if not known and effort != "none":
        raise RequestError(
            "this model's chat template has no use for reasoning_effort; leave it out, or start the server "
            "with --ignore reasoning_effort",
            param="reasoning_effort",
            code="unsupported_parameter",
        )
    return known


def _instructed(messages: Messages, instruction: str) -> Messages:
    at = max((at for at, one in enumerate(messages) if one["role"] == "user"), default=0)
    told = {**messages[at], "content": f"{messages[at]['content']}\n\n{instruction}".lstrip()}
    return [*messages[:at], told, *messages[at + 1 :]]


def _message(message: Any) -> Any:
    if not isinstance(message, dict):
        return message  # for `Prompt` to refuse
    role = message.get("role")
    if role in ("tool", "function") or message.get("tool_calls") or message.get("function_call"):
        raise ValueError("tools are not supported here, and messages holds a tool's call or its result")
    # Few templates know OpenAI's newer name for the system, and many test only whether a key is there.
    kept = {key: value for key, value in message.items() if value not in (None, [])}
    empty = {"content": ""} if role == "assistant" else {}
    return empty | kept | ({"role": "system"} if role == "developer" else {})
