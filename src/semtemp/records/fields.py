"""The fields of a schema and of its records. A nested one has a name such as address.city."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

ROOT = "value"  # the name of a record that is no object
MAX_FIELDS = 2000
MOST_CHOICES_TOLD = 30
_ALTERNATIVES = ("allOf", "anyOf", "oneOf")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_DIRECT = (*_ALTERNATIVES, "items", "prefixItems", "additionalProperties", "contains", "propertyNames")


@dataclass
class Field:
    """The items of an array count as values of the array's own field."""

    is_string: bool = False
    is_listed: bool = False  # its values are an enum or a constant
    is_scalar: bool = False
    told: str = ""  # what the prompt says of it


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, list):
        for one in schema:
            yield from subschemas(one)
    elif isinstance(schema, dict):
        yield schema
        yield from subschemas(
            [schema[key] for key in (*_DIRECT, "not", "if", "then", "else") if key in schema]
        )
        named = (schema[key] for key in _BY_NAME if isinstance(schema.get(key), dict))
        yield from subschemas([one for group in named for one in group.values()])


def fields_of(root: dict[str, Any]) -> dict[str, Field]:
    """Each field once, in the schema's order. A schema that contains itself is followed one level deep."""
    found: dict[str, Field] = {}
    visits = iter(range(50 * MAX_FIELDS))

    def visit(schema: Any, name: str, followed: tuple[str, ...]) -> None:
        if len(found) > MAX_FIELDS or next(visits, None) is None:
            raise ValueError(f"it has over {MAX_FIELDS:,} fields; split it")
        if not isinstance(schema, dict):
            return
        field = found.setdefault(name or ROOT, Field())
        _describe(field, schema, is_root=not name)
        if (reference := schema.get("$ref")) and reference not in followed:
            visit(_resolved(root, reference), name, (*followed, reference))
        for key in (*_ALTERNATIVES, "prefixItems", "items"):
            for one in schema[key] if isinstance(schema.get(key), list) else [schema.get(key)]:
                visit(one, name, followed)
        for key, one in schema.get("properties", {}).items():
            visit(one, f"{name}.{key}" if name else key, followed)

    visit(root, "", ())
    if not found[ROOT].is_scalar and not found[ROOT].told:
        del found[ROOT]
    return found


def values_of(record: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each string, number and boolean in a record, with its field's name."""
    if isinstance(record, dict):
        for key, value in record.items():
            yield from values_of(value, f"{name}.{key}" if name else key)
    elif isinstance(record, list):
        for value in record:
            yield from values_of(value, name)
    elif record is not None:
        yield name or ROOT, record


def _describe(field: Field, schema: dict[str, Any], *, is_root: bool) -> None:
    kinds = schema.get("type", [])
    kinds = {kinds} if isinstance(kinds, str) else set(kinds)
    choices = schema.get("enum", [schema["const"]] if "const" in schema else [])
    field.is_string |= "string" in kinds or any(isinstance(one, str) for one in choices)
    field.is_listed |= bool(choices)
    field.is_scalar |= bool(choices or kinds - {"object", "array", "null"})
    if is_root and not field.is_scalar:
        return
    notes = [field.told, str(schema.get("description", "")).strip().removesuffix(".")]
    if 1 < len(choices) <= MOST_CHOICES_TOLD:
        notes.append(f"one of {', '.join(json.dumps(one, ensure_ascii=False) for one in choices)}")
    field.told = "; ".join(filter(None, notes))


def _resolved(root: dict[str, Any], reference: str) -> Any:
    target: Any = root
    for part in unquote(reference).split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        target = target[int(key)] if isinstance(target, list) else target.get(key, {})
    return target
