"""A record's schema: checking it, enforcing it, and telling the model about it."""

import json
import math
import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from semtemp._util.errors import first_line
from semtemp._util.files import is_unicode
from semtemp.backends.protocol import Backend
from semtemp.records.fields import fields_of, subschemas
from semtemp.records.grammar import Grammar, SchemaRule
from semtemp.runs.json_text import parse_json

MAX_SCHEMA_LENGTH = 1_000_000
EXAMPLE = '{"type": "object", "properties": {"name": {"type": "string"}}}'
# Beside these, leaving out unlisted properties or asking for all the listed ones could rule out too much.
_COUNTS_PROPERTIES = {
    "allOf",
    "anyOf",
    "oneOf",
    "$ref",
    "minProperties",
    "maxProperties",
    "patternProperties",
}


class Schema:
    """From a JSON Schema, its file, or a Pydantic model. `whole` asks for optional properties too."""

    def __init__(self, source: Any, *, whole: bool = False) -> None:
        self._model = source if hasattr(source, "model_json_schema") else None
        where = os.fspath(source) if isinstance(source, str | os.PathLike) else "the schema"
        try:
            self.definition = _definition(source, where)
            self._validator = _validator(self.definition)
            self._grammar = Grammar(narrowed := _narrowed(self.definition, whole))
            self.fields = fields_of(self.definition)
        except ValueError as error:
            raise ValueError(str(error) if str(error).startswith(where) else f"{where}: {error}") from None
        is_closed = narrowed.get("additionalProperties") is False and "patternProperties" not in narrowed
        # Those of a record that is an object and can have no others.
        self.properties: dict[str, Any] = narrowed.get("properties", {}) if is_closed else {}

    def rule(self, backend: Backend) -> SchemaRule:
        """A new rule, which lets one sample write only what fits."""
        return self._grammar.rule(backend)

    @property
    def instruction(self) -> str:
        """What the model is told, after the user's prompt."""
        lines = [self.definition["description"]] if self.definition.get("description") else []
        lines.append("Answer in JSON with these fields:")
        lines += (f"- {name}: {one.told}" if one.told else f"- {name}" for name, one in self.fields.items())
        return "\n".join(lines)

    def parse(self, text: str) -> Any:
        """The JSON value. A second library checks what the first has enforced."""
        value = json.loads(text, parse_float=_finite)
        if not is_unicode(json.dumps(value, ensure_ascii=False)):
            raise ValueError("it is not valid Unicode")
        if error := best_match(self._validator.iter_errors(value)):
            raise ValueError(first_line(error))
        self.instance(value)
        return value

    def instance(self, value: Any) -> Any:
        """The value as the Pydantic model's instance, if there is such a model."""
        return self._model.model_validate_json(json.dumps(value)) if self._model else value


def _definition(source: Any, where: str) -> dict[str, Any]:
    if isinstance(source, str | os.PathLike):
        with Path(source).open(encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(MAX_SCHEMA_LENGTH + 1)
        if not is_unicode(text):
            raise ValueError("not UTF-8 text; save it as UTF-8")
    elif isinstance(source, Mapping) or hasattr(source, "model_json_schema"):
        try:
            text = json.dumps(dict(source) if isinstance(source, Mapping) else source.model_json_schema())
        except (RecursionError, TypeError) as error:
            raise ValueError(f"it is not JSON ({first_line(error)})") from None
    else:
        raise ValueError(f"give a dict, a file's path or a Pydantic model, not {reprlib.repr(source)}")
    if len(text) > MAX_SCHEMA_LENGTH:
        raise ValueError(f"over {MAX_SCHEMA_LENGTH:,} characters; shorten it")
    definition = parse_json(text, where, f"write a JSON Schema, such as {EXAMPLE}")
    if not isinstance(definition, dict) or (definition and not _says_something(definition)):
        raise ValueError(f"{reprlib.repr(definition)} is no JSON Schema; write one such as {EXAMPLE}")
    # To JSON Schema 160.0 is an integer, but not to llguidance.
    plain: dict[str, Any] = json.loads(text, parse_float=_whole_if_so, parse_constant=_finite)
    return plain


def _whole_if_so(text: str) -> float:
    return int(number) if (number := _finite(text)).is_integer() and abs(number) < 2**53 else number


def _says_something(definition: dict[str, Any]) -> bool:
    return bool(definition.keys() & {*Draft202012Validator.VALIDATORS})


def _validator(definition: dict[str, Any]) -> Any:
    if not isinstance(definition.get("$schema", ""), str):
        raise ValueError("$schema must be text")
    kind = validators.validator_for(definition, Draft202012Validator)
    try:
        kind.check_schema(definition)
    except SchemaError as error:
        raise ValueError(f"{'.'.join(map(str, error.path))} is not valid: {first_line(error)}") from None
    for one in subschemas(definition):
        if not (reference := one.get("$ref", "#")).startswith("#"):
            raise ValueError(
                f"$ref {reference!r} leads outside it, and is never fetched; put that under $defs"
            )
    return kind(definition, registry=Registry())  # an empty registry fetches nothing


def _narrowed(definition: dict[str, Any], whole: bool) -> dict[str, Any]:
    """Without the properties that it merely tolerates. What fits the result fits `definition` too."""
    narrowed: dict[str, Any] = json.loads(json.dumps(definition))
    parts = list(subschemas(narrowed))
    is_combined = any(
        len(one.get("allOf", ())) > 1 or ("properties" in one and one.keys() & _COUNTS_PROPERTIES)
        for one in parts
    )
    for one in parts:
        one.pop("x-guidance", None)  # the library's own options, which could switch its checks off
        if "properties" not in one:
            continue
        one.setdefault("type", "object")
        if not is_combined and set(required := one.get("required", [])) <= one["properties"].keys():
            one.setdefault("additionalProperties", False)
            if whole:  # a reference can lead back to this object, which would then never end
                plain = (k for k, v in one["properties"].items() if v is not False and "$ref" not in str(v))
                one["required"] = list(dict.fromkeys([*required, *plain]))
    return narrowed


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number
