"""JSON Schema's keywords, and which of them a misspelt one was meant to be."""

import difflib
import re
from typing import Any

Subschema = dict[str, Any] | bool

# A keyword of one type says nothing about values of the others.
BY_TYPE = {
    "string": {"minLength", "maxLength", "pattern"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    "array": {
        *("items", "prefixItems", "unevaluatedItems", "minItems", "maxItems", "uniqueItems"),
        *("contains", "minContains", "maxContains"),
    },
    "object": {
        *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties"),
        *("propertyNames", "required", "minProperties", "maxProperties", "dependentSchemas"),
    },
}
TYPES = (*BY_TYPE, "integer", "boolean", "null")
CONSTRAINTS = {"type", "enum", "const", "format"}.union(*BY_TYPE.values())
COMBINATORS = {"$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"}

# Those that hold subschemas: one, a list, or one under each name.
HOLD_ONE = {
    *("items", "unevaluatedItems", "contains", "additionalProperties", "unevaluatedProperties"),
    *("propertyNames", "not", "if", "then", "else"),
}
HOLD_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
HOLD_NAMED = {"properties", "patternProperties", "dependentSchemas"}

_NUMBER = (int, float)
# What a typo can stand for, with the types that its value would then have.
_MEANT: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", *sorted(BY_TYPE["number"])), _NUMBER),
    **dict.fromkeys(("minProperties", "maxProperties"), _NUMBER),
    **dict.fromkeys(("type", "pattern", "format", "description", "$ref"), (str,)),
    **dict.fromkeys(("enum", "required", *sorted(HOLD_LIST)), (list,)),
    **dict.fromkeys(("properties", "patternProperties", "propertyNames", "items"), (dict,)),
    **dict.fromkeys(("uniqueItems", "nullable"), (bool,)),
    "additionalProperties": (bool, dict),
    "const": (str, bool, *_NUMBER),
}
_BY_LETTERS = {keyword.lower(): keyword for keyword in _MEANT}
_OTHER_WORDS = {
    "regex": "pattern",
    "regexp": "pattern",
    "choices": "enum",
    "desc": "description",
} | dict.fromkeys(("property", "props", "fields"), "properties")
_BOUND = re.compile(r"(min|max)(?:imum)?(len|length|size|count|chars|val|value)?")
_BOUND_OF = {"string": "Length", "array": "Items", "object": "Properties"}
_KNOWN = {*CONSTRAINTS, *COMBINATORS, *_MEANT, "additionalItems"}
LEAST_LIKENESS = 0.85  # "typeof" has 0.8 of "type", and "requried" 0.88 of "required"


def check_spelling(key: str, schema: dict[str, Any], where: str) -> None:
    if meant := _meant_keyword(key, schema):
        raise ValueError(
            f"{where}{key!r} is no keyword; write {meant!r}, or 'x-{key}' if it is a note of your own"
        )


def _meant_keyword(key: str, schema: dict[str, Any]) -> str | None:
    """None for a true keyword, and for an annotation, such as x-unit, _format or @type."""
    if key in _KNOWN or not key.strip()[:1].isalpha() or key.lower().startswith("x-"):
        return None
    word, meant = re.sub(r"[\W_]", "", key).lower(), None
    if bound := _BOUND.fullmatch(word):
        noun = next((noun for kind, noun in _BOUND_OF.items() if kind in str(schema.get("type"))), None)
        meant = bound[1] + (noun or ("Length" if bound[2] in ("len", "length", "chars") else "imum"))
    elif word in ("ref", "unique"):  # these are also notes for databases
        is_reference, is_array = str(schema[key]).startswith("#"), schema.get("type") == "array"
        meant = "$ref" if is_reference else "uniqueItems" if is_array else None
    elif word in _OTHER_WORDS:
        meant = _OTHER_WORDS[word]
    elif like := [one for one in _BY_LETTERS if sorted(one) == sorted(word) and one[:1] == word[:1]] or (
        difflib.get_close_matches(word, _BY_LETTERS, 1, LEAST_LIKENESS)
    ):
        meant = _BY_LETTERS[like[0]]
    return meant if meant and meant not in schema and type(schema[key]) in _MEANT[meant] else None
