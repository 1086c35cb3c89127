"""The fields of a schema and of its records. A nested one has a name such as address.city."""

import json
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

ROOT = "value"  # the name of a record that is no object
ANY_KEY = "*"  # the values of a map called marks are the field marks.*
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
    is_integer: bool = False
    told: str = ""  # what the prompt says of it
    description: str = ""  # the user's own words alone
    format: str | None = None
    has_pattern: bool = False
    max_length: int | None = None
    minimum: float | None = None  # either bound may itself be excluded
    maximum: float | None = None
    is_item: bool = False  # of an array, which the next three describe
    has_unique_items: bool = False
    min_items: int = 0
    max_items: int | None = None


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
            visit(one, _joined(name, key), followed)
        for one in schema.get("additionalProperties"), *schema.get("patternProperties", {}).values():
            visit(one, _joined(name, ANY_KEY), followed)

    visit(root, "", ())
    if not found[ROOT].is_scalar and not found[ROOT].told:
        del found[ROOT]
    return found


def field_name(fields: Container[str], keys: Iterable[str]) -> str:
    """Of the value that `keys` lead to from the top of a record. Places in arrays are left out of them."""
    name = ""
    for key in keys:
        own, shared = _joined(name, key), _joined(name, ANY_KEY)
        name = shared if own not in fields and shared in fields else own
    return name or ROOT


def values_of(record: Any, fields: Container[str], keys: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each string, number and boolean in a record, with its field's name."""
    if isinstance(record, dict):
        for key, value in record.items():
            yield from values_of(value, fields, (*keys, key))
    elif isinstance(record, list):
        for value in record:
            yield from values_of(value, fields, keys)
    elif record is not None:
        yield field_name(fields, keys), record


def _joined(name: str, key: str) -> str:
    return f"{name}.{key}" if name else key


def _describe(field: Field, schema: dict[str, Any], *, is_root: bool) -> None:
    kinds = schema.get("type", [])
    kinds = {kinds} if isinstance(kinds, str) else set(kinds)
    choices = schema.get("enum", [schema["const"]] if "const" in schema else [])
    field.is_string |= "string" in kinds or any(isinstance(one, str) for one in choices)
    field.is_listed |= bool(choices)
    field.is_scalar |= bool(choices or kinds - {"object", "array", "null"})
    field.is_integer |= "integer" in kinds
    field.format = schema.get("format", field.format)
    field.has_pattern |= "pattern" in schema
    field.max_length = schema.get("maxLength", field.max_length)
    field.minimum = schema.get("minimum", schema.get("exclusiveMinimum", field.minimum))
    field.maximum = schema.get("maximum", schema.get("exclusiveMaximum", field.maximum))
    field.is_item |= "array" in kinds
    field.has_unique_items |= schema.get("uniqueItems", False)
    field.min_items = schema.get("minItems", field.min_items)
    field.max_items = schema.get("maxItems", field.max_items)
    if is_root and not field.is_scalar:
        return
    description = str(schema.get("description", "")).strip().removesuffix(".")
    field.description = field.description or description
    notes = [field.told, description]
    if 1 < len(choices) <= MOST_CHOICES_TOLD:
        notes.append(f"one of {', '.join(json.dumps(one, ensure_ascii=False) for one in choices)}")
    field.told = "; ".join(filter(None, notes))


def _resolved(root: dict[str, Any], reference: str) -> Any:
    target: Any = root
    for part in unquote(reference).split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        target = target[int(key)] if isinstance(target, list) else target.get(key, {})
    return target
