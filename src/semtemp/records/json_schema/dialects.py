"""Any draft of JSON Schema, and OpenAPI's dialect, as draft 2020-12. Tools mix them, so all are read."""

import re
import reprlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

import jsonschema_rs

from semtemp._util.errors import first_line
from semtemp.records.json_schema import keywords
from semtemp.records.json_schema.patterns import portable

Path = tuple[str, ...]
_KEPT = keywords.CONSTRAINTS | keywords.COMBINATORS | {"description"}
_NOTES = ("title", "description")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_DATA = ("enum", "const", "default", "example", "examples")
_INTEGER_BITS = re.compile(r"(u?)int(8|16|32|64)")


def standardised(definition: dict[str, Any]) -> dict[str, Any]:
    """An equivalent with no annotations but title and description. Each $ref leads into its own $defs."""
    return _Document(definition).standardised()


class _Document:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root, self._targets = root, dict[Path, str]()
        self._waiting = list[Path]()
        self._ignores_beside_references = bool(re.search(r"draft-0[3-7]", str(root.get("$schema"))))
        self._bases: dict[Path, str] = {}  # the URI that each subschema's references start from
        self._by_uri: dict[str, Path] = {}
        self._index(root, (), "")

    def standardised(self) -> dict[str, Any]:
        root, defs = self._checked(()), {}
        while self._waiting:
            path = self._waiting.pop()
            defs[self._targets[path]] = self._checked(path)
        return {**root, "$defs": defs}

    def _index(self, value: Any, path: Path, base: str) -> None:
        if isinstance(value, dict):
            if isinstance(own := value.get("$id", value.get("id")), str):
                with suppress(ValueError):
                    self._by_uri.setdefault(uri := _joined(base, own), path)
                    base = urldefrag(uri).url
            for key in "$anchor", "$dynamicAnchor":
                if isinstance(value.get(key), str):
                    self._by_uri.setdefault(f"{base}#{value[key]}", path)
            if any(key in value for key in _REFERENCES):
                self._bases[path] = base
        for key, child in _children(value):
            if key not in _DATA or path[-1:] in (("properties",), ("$defs",), ("definitions",)):
                self._index(child, (*path, key), base)

    def _at(self, path: Path) -> Any:
        value: Any = self._root
        for key in path:
            value = value[int(key)] if isinstance(value, list) else value[key]
        return value

    def _target(self, keyword: str, reference: Any, path: Path) -> Path:
        where = f"{_named(path)}{keyword} {reference!r:.200}"
        if not isinstance(reference, str):
            raise ValueError(f"{where} must be text")
        if (uri := _joined(self._bases.get(path, ""), reference)) in self._by_uri:
            return self._by_uri[uri]
        document, fragment = urldefrag(uri)
        # Generators give every part an id, and still mean their pointers to start from the top.
        starts = [self._by_uri[document]] if document in self._by_uri else []
        if not (starts := starts + [()] * reference.startswith("#")):
            raise ValueError(f"{where} leads outside it, and is never fetched; put that under $defs")
        anchor, *keys = (key.replace("~1", "/").replace("~0", "~") for key in unquote(fragment).split("/"))
        for start in () if anchor else starts:
            with suppress(LookupError, TypeError, ValueError):
                if isinstance(self._at((*start, *keys)), dict | bool):
                    return (*start, *keys)
        raise ValueError(f"{where} leads to no schema; correct it, or add that one")

    def _checked(self, path: Path) -> Any:
        schema = self._standard(self._at(path), path)
        try:
            jsonschema_rs.meta.validate(schema)
        except jsonschema_rs.ValidationError as error:
            where = ".".join(map(str, (*path, *error.instance_path)))
            raise ValueError(f"{where} is not valid: {first_line(error)[:300]}") from None
        return schema

    def _standard(self, given: Any, path: Path) -> Any:
        """What is malformed is left for the metaschema to report."""
        if not isinstance(given, dict):
            return given
        _check_spelling(given, path)
        if self._ignores_beside_references and "$ref" in given:
            given = {key: given[key] for key in ("$ref", "nullable", *_NOTES) if key in given}
        schema = {key: value for key, value in given.items() if key in _KEPT}
        places = {key: (*path, key) for key in given}
        if isinstance(given.get("items"), list):
            schema["prefixItems"], schema["items"] = given["items"], given.get("additionalItems", True)
            places |= {"prefixItems": places["items"], "items": (*path, "additionalItems")}
        for key in "dependencies", "dependentRequired":
            if isinstance(given.get(key), dict) and isinstance(schema.get("dependentSchemas", {}), dict):
                needs = {k: {"required": v} if isinstance(v, list) else v for k, v in given[key].items()}
                schema["dependentSchemas"] = schema.get("dependentSchemas", {}) | needs
                places["dependentSchemas"] = places[key]
        _standardise_values(schema)
        for key, value in schema.items():
            if key in keywords.HOLD_ONE:
                schema[key] = self._standard(value, places[key])
            elif key in keywords.HOLD_LIST and isinstance(value, list):
                schema[key] = [self._standard(one, (*places[key], k)) for k, one in _children(value)]
            elif key in keywords.HOLD_NAMED and isinstance(value, dict):
                named = {k: self._standard(one, (*places[key], k)) for k, one in value.items()}
                is_by_pattern = key == "patternProperties"
                schema[key] = {portable(k) if is_by_pattern else k: one for k, one in named.items()}
        if key := next((key for key in _REFERENCES if key in given), ""):
            if (target := self._target(key, given[key], path)) not in self._targets:
                self._targets[target] = str(len(self._targets))
                self._waiting.append(target)
            schema["$ref"] = f"#/$defs/{self._targets[target]}"
        if choices := self._numbered_keys(given.get("propertyNames"), (*path, "propertyNames")):
            schema["propertyNames"] = {"enum": choices}
        if given.get("nullable") is True:
            if "type" in schema:
                schema["type"] = list(dict.fromkeys([*_types(schema), "null"]))
            else:
                schema = {"anyOf": [schema, {"type": "null"}]}
        return schema | {key: given[key] for key in _NOTES if isinstance(given.get(key), str)}

    def _numbered_keys(self, names: Any, path: Path) -> list[str]:
        """Pydantic lists the keys of a dict[IntEnum, ...] as numbers, which no key is."""
        if isinstance(names, dict) and "$ref" in names:
            names = self._at(self._target("$ref", names["$ref"], path))
        choices = names.get("enum") if isinstance(names, dict) else None
        return [str(one) for one in choices if type(one) is int] if isinstance(choices, list) else []


def _standardise_values(schema: dict[str, Any]) -> None:
    for bound, flag in ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if not isinstance(schema.get("format", ""), str):
        del schema["format"]
    if bits := _INTEGER_BITS.fullmatch(schema.get("format", "")):
        least = 0 if bits[1] else -(2 ** (int(bits[2]) - 1))
        schema.setdefault("minimum", least)
        schema.setdefault("maximum", least + 2 ** int(bits[2]) - 1)
    if isinstance(schema.get("pattern"), str):
        schema["pattern"] = portable(schema["pattern"])
    if schema.get("type") == "any":
        del schema["type"]
    # In draft 3 a property says itself that it is required.
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    if isinstance(required := schema.get("required", []), list) and all(isinstance(k, str) for k in required):
        marked = _children(schema.get("properties"))
        required = [
            *required,
            *(k for k, one in marked if isinstance(one, dict) and one.get("required") is True),
        ]
        if required:
            schema["required"] = list(dict.fromkeys(required))


def _check_spelling(schema: dict[str, Any], path: Path) -> None:
    for key in schema:
        keywords.check_spelling(key, schema, _named(path))
    if unknown := [one for one in _types(schema) if one not in (*keywords.TYPES, "any")]:
        raise ValueError(
            f"{'.'.join((*path, 'type'))} is {reprlib.repr(unknown[0])}; "
            f"write one of {', '.join(sorted(keywords.TYPES))}"
        )


def _types(schema: dict[str, Any]) -> list[Any]:
    return given if isinstance(given := schema.get("type", []), list) else [given]


def _children(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list):
        yield from ((str(place), one) for place, one in enumerate(value))


def _joined(base: str, reference: str) -> str:
    """urljoin drops a base such as urn:x from a reference that is only a fragment."""
    return (base + reference if reference.startswith("#") else urljoin(base, reference)).removesuffix("#")


def _named(path: Path) -> str:
    return f"in {'.'.join(path)}, " if path else ""
