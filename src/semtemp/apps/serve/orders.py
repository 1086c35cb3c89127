"""A request's body as jobs for the loop, and as the form of its reply."""

import math
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from semtemp.apps.serve import limits
from semtemp.apps.serve.errors import RequestError, blaming
from semtemp.apps.serve.fields import Fields
from semtemp.apps.serve.offer import Offer, Style
from semtemp.apps.serve.prompts import Encoded, chat_prompt, check_length, template_options, text_prompts
from semtemp.apps.serve.steering import response_schema, token_rules, varies_names
from semtemp.apps.serve.tuning import read_sampler, read_style
from semtemp.backends.tokenizer import Tokenizer
from semtemp.core.decoding import Decoding
from semtemp.core.prompts import Prompt
from semtemp.engine.requests import Job, fresh_seed, requests_for
from semtemp.sampling.rules import Rule


@dataclass(frozen=True)
class Order:
    jobs: Sequence[Job]  # one for each choice
    model: str
    is_chat: bool
    is_seeded: bool
    is_streamed: bool
    streams_usage: bool
    shows_reasoning: bool
    alternatives: int | None  # for each token; None without logprobs
    names_tokens_by_id: bool
    returns_token_ids: bool


def read_order(fields: Fields, offer: Offer, is_chat: bool) -> Order:
    """Whatever can be refused is refused here, before the request takes a place in the batch."""
    tokenizer, model = offer.engine.tokenizer, offer.model_name(fields.take("model", str))
    if is_chat and not tokenizer.has_chat_template:  # first, which is how semtemp's client learns it
        raise RequestError("this model has no chat template; send text to /v1/completions", param="messages")
    style = read_style(fields, offer, model)
    alternatives, seed = (
        _alternatives(fields, is_chat),
        fields.count("seed", -(2**63), 2**64 - 1, unset=(-1,)),
    )
    decoding = _decoding(fields, tokenizer, style.decoding, is_chat, logprobs=alternatives is not None)
    order = Order(
        _jobs(fields, offer, style, decoding, fresh_seed() if seed is None else seed % 2**64),
        model,
        is_chat,
        is_seeded=seed is not None,
        is_streamed=fields.take("stream", bool, False),
        streams_usage=bool(fields.take("stream_options", dict, {}).get("include_usage")),
        shows_reasoning=fields.take("include_reasoning", bool, True),
        alternatives=alternatives,
        names_tokens_by_id=fields.take("return_tokens_as_token_ids", bool, False),
        returns_token_ids=fields.take("return_token_ids", bool, False),
    )
    fields.refuse_the_rest()
    most = sum(job.decoding.max_tokens for job in order.jobs) * (1 + (alternatives or 0))
    if most > limits.REQUEST_TOKENS:
        raise RequestError(
            f"the reply could hold {most:,} tokens and alternatives, and the limit is "
            f"{limits.REQUEST_TOKENS:,}; lower max_tokens, n or the number of logprobs",
            param="max_tokens",
        )
    return order


def _jobs(fields: Fields, offer: Offer, style: Style, decoding: Decoding, seed: int) -> list[Job]:
    backend, context, is_chat = offer.engine.backend, offer.context_length, bool(decoding.chat)
    sampler, shared = read_sampler(fields, offer, style), token_rules(fields, backend)
    schema, varies = response_schema(fields), varies_names(fields, style.varies_names)
    formatting: list[Callable[[], Rule]] = []
    if schema:
        formatting = [partial(schema.rule, backend), partial(schema.check, backend)]
    makers = [*formatting, offer.names.rule] if varies else formatting
    if is_chat:
        prompts = [
            chat_prompt(fields, backend.tokenizer, decoding, context, schema.instruction if schema else "")
        ]
    else:
        prompts = text_prompts(fields, backend.tokenizer, decoding, context)
    if formatting:
        prompts = [_before_json(*one, backend.tokenizer, context) for one in prompts]
    n = fields.count("n", 1, limits.CHOICES // len(prompts)) or 1
    if fields.peek("best_of") == n:
        fields.take("best_of")

    @cache
    def within(room: float) -> Decoding:
        return decoding if decoding.max_tokens <= room else replace(decoding, max_tokens=int(room))

    jobs = []
    for request in requests_for([prompt for prompt, _ in prompts], n, seed):
        _, tokens = prompts[request.prompt_index]
        with blaming("response_format"):
            rules = [*shared, *(make() for make in makers)]
        own = within((context or math.inf) - len(tokens))
        jobs.append(Job(request, sampler, own, rules, prompt_tokens=tokens, parts_reasoning=is_chat))
    return jobs


def _before_json(prompt: Prompt, tokens: list[int], tokenizer: Tokenizer, context: int | None) -> Encoded:
    """A schema holds from the first token, so a block of reasoning that the template has opened is closed."""
    if prompt.is_continued and prompt.text:
        raise RequestError(
            "response_format cannot go on from the start of an assistant's message; leave one of them out",
            param="response_format",
        )
    tokens = tokens + tokenizer.closing_tokens(tokens)
    with blaming("response_format"):
        check_length(tokens, context)
    return prompt, tokens


def _decoding(
    fields: Fields, tokenizer: Tokenizer, usual: Decoding, is_chat: bool, *, logprobs: bool
) -> Decoding:
    """A request's stop strings and bans are added to the server's."""
    max_tokens = fields.count("max_tokens", 1, limits.REPLY_TOKENS, unset=(-1, -2)) or usual.max_tokens
    stop = [*usual.stop, *_phrases("stop", fields.take("stop", default=[]), limits.STOPS)]
    ban = [*usual.ban, *filter(str.strip, _phrases("ban", fields.take("ban", default=[]), limits.BANS))]
    layout: dict[str, Any] = {"chat": False, "system": None, "template_options": None}
    if is_chat:
        layout = {"chat": True, "template_options": template_options(fields, tokenizer, usual)}
    with blaming("ban"):
        return replace(usual, **layout, max_tokens=max_tokens, stop=stop, ban=ban, logprobs=logprobs)


def _phrases(name: str, given: Any, most: int) -> list[str]:
    phrases = [given] if isinstance(given, str) else given
    if not isinstance(phrases, list) or not all(isinstance(one, str) for one in phrases):
        raise RequestError(f"{name} must be text or a list of texts, got {reprlib.repr(given)}", param=name)
    if len(phrases) > most or any(len(one) > limits.PHRASE_LENGTH for one in phrases):
        raise RequestError(
            f"{name} is over the limit of {most:,} texts of {limits.PHRASE_LENGTH} characters", param=name
        )
    return [one for one in phrases if one]


def _alternatives(fields: Fields, is_chat: bool) -> int | None:
    if not is_chat:
        if fields.peek("logprobs") is True:  # as a chat request would put it
            return fields.take("logprobs") and (fields.count("top_logprobs", 0, limits.ALTERNATIVES) or 0)
        return fields.count("logprobs", 0, limits.ALTERNATIVES, unset=(False,))
    is_wanted, count = fields.take("logprobs", bool), fields.count("top_logprobs", 0, limits.ALTERNATIVES)
    if count and not is_wanted:
        raise RequestError("top_logprobs needs logprobs to be true", param="top_logprobs")
    return (count or 0) if is_wanted else None
