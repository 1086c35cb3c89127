"""The rules that a request asks for."""

import json
import math
import reprlib
from typing import TYPE_CHECKING, Any

from semtemp.apps.serve import limits
from semtemp.apps.serve.errors import RequestError, blaming
from semtemp.apps.serve.fields import Fields
from semtemp.apps.serve.prompts import token_ids
from semtemp.backends.protocol import Backend
from semtemp.sampling.biases import Allowed, Bias
from semtemp.sampling.rules import Rule

if TYPE_CHECKING:
    from semtemp.records.schemas import Schema

MAX_BIAS = 100


def token_rules(fields: Fields, backend: Backend) -> list[Rule]:
    """These keep no state, so a request's choices share them."""
    with blaming("logit_bias"):
        biases = _biases(fields.take("logit_bias", default={}), backend)
    if fields.take("ignore_eos", bool):
        biases |= dict.fromkeys(backend.end_tokens, -math.inf)
    rules: list[Rule] = [Bias(biases)] if biases else []
    if (allowed := fields.take("allowed_token_ids", list)) is not None:
        if not allowed:
            raise RequestError("allowed_token_ids is empty; give a token", param="allowed_token_ids")
        rules.append(Allowed(token_ids("allowed_token_ids", allowed, backend.tokenizer)))
    return rules


def varies_names(fields: Fields, usual: bool) -> bool:
    if (given := fields.take("vary")) not in (None, False, "names"):
        raise RequestError(f'vary must be "names" or false, got {reprlib.repr(given)}', param="vary")
    return usual if given is None else bool(given)


def response_schema(fields: Fields) -> "Schema | None":
    """That of `response_format`."""
    with blaming("response_format"):
        schema = _schema(fields.take("response_format", dict), fields.take("json_schema", dict))
        if schema is None:
            return None
        if len(json.dumps(schema)) > limits.SCHEMA_LENGTH:
            raise ValueError(f"the schema is over the limit of {limits.SCHEMA_LENGTH:,} characters")
        from semtemp.records.schemas import Schema

        return Schema(schema)


def _schema(response_format: dict[str, Any] | None, bare: dict[str, Any] | None) -> dict[str, Any] | None:
    """llama-server also takes a `bare` schema, and one beside the type "json_object"."""
    match response_format or {"type": "text"}:
        case {"type": "text"}:
            return bare or None
        case _ if bare:
            raise ValueError("response_format and json_schema are one setting; send one")
        case {"type": "json_schema", "json_schema": {"schema": dict() as schema}}:
            return schema
        case {"type": "json_schema" | "json_object", "schema": dict() as schema}:
            return schema
        case {"type": "json_object"} as given if given.get("schema") is None:
            return {"type": "object"}
    raise ValueError(
        'response_format must be {"type": "text"}, {"type": "json_object"} or '
        f'{{"type": "json_schema", "json_schema": {{"schema": ...}}}}, got {reprlib.repr(response_format)}'
    )


def _biases(given: Any, backend: Backend) -> dict[int, float]:
    """OpenAI's object, or llama-server's pairs. Among those, false means "never"."""
    pairs = list(given.items()) if isinstance(given, dict) else given
    if not isinstance(pairs, list) or not all(
        isinstance(one, list | tuple) and len(one) == 2 for one in pairs
    ):
        raise ValueError(f'logit_bias must be such as {{"262": -5}}, got {reprlib.repr(given)}')
    ids = [
        int(key) if isinstance(key, str) and key.isdecimal() and len(key) < 20 else key for key, _ in pairs
    ]
    biases = {}
    for token, (_, bias) in zip(token_ids("logit_bias", ids, backend.tokenizer), pairs, strict=True):
        if bias is not False and not (type(bias) in (int, float) and abs(bias) <= MAX_BIAS):
            raise ValueError(
                f"logit_bias must hold numbers from -{MAX_BIAS} to {MAX_BIAS}, got {reprlib.repr(bias)}"
            )
        biases[token] = -math.inf if bias is False else bias
    return biases
