"""A schema as a list of alternatives, each without $ref, allOf, anyOf, oneOf or conditions."""

import itertools
import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cached_property
from typing import Any

import jsonschema_rs

from semtemp.records.json_schema import decimals, keywords
from semtemp.records.json_schema.formats import FORMATS
from semtemp.records.json_schema.keywords import Subschema
from semtemp.records.json_schema.patterns import matches

Part = dict[str, Any]
MAX_PARTS = 500_000  # in all alternatives together
# Choices multiply. One that would make more alternatives of a value than this is left to the check.
MOST_ALTERNATIVES = 64
MOST_RIVALS = 32  # branches of a oneOf that are steered away from one another
MOST_LISTED_KEYS = 30  # that a map allows, for them to count as its properties
MOST_KEY_PATTERNS = 16  # that keys are written for; llguidance compares each with every other
_OF_SCALARS = {"type", "enum", "const", "format", *keywords.BY_TYPE["string"], *keywords.BY_TYPE["number"]}
_OF_CONTENTS = {"properties", "patternProperties", "additionalProperties", "items", "prefixItems"}
_TYPE_OF = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


class Shapes:
    """Those of one standardised schema. The same subschemas give the same list, so recursion can be seen."""

    def __init__(self, root: Part, *, takes_bare_decimals: bool) -> None:
        self._defs, self._size, self._takes_bare_decimals = root["$defs"], 0, takes_bare_decimals
        self._known: dict[tuple[int, ...], tuple[list[Subschema], list[Shape]]] = {}

    def of(self, subschemas: Iterable[Subschema]) -> list["Shape"]:
        """The ways to fit all of `subschemas`."""
        distinct = {id(one): one for one in subschemas if one is not True}
        if (key := tuple(distinct)) not in self._known:
            held = list[Subschema](distinct.values())  # so that their ids stay theirs
            shapes = (Shape(parts, self) for parts in self._expanded(held, [[]], ()))
            self._known[key] = held, [one for one in shapes if one.types]
        return self._known[key][1]

    def _expanded(
        self, subschemas: list[Subschema], ways: list[list[Part]], followed: tuple[str, ...]
    ) -> list[list[Part]]:
        """Each of `ways`, with the parts that `subschemas` add to it."""
        for one in subschemas:
            if one is True:
                continue
            if one is False or one.get("$ref") in followed:
                return []
            ways = [[*way, one] for way in ways]
            self._size += 1 + sum(map(len, ways))
            if self._size > MAX_PARTS:
                raise ValueError("its alternatives and references combine in too many ways; simplify it")
            if reference := one.get("$ref"):
                ways = self._expanded([self._defs[reference.split("/")[-1]]], ways, (*followed, reference))
            ways = self._expanded(one.get("allOf", []), ways, followed)
            for branches in _choices_in(one, self._takes_bare_decimals):
                if len(ways) == 1 or len(ways) * len(branches) <= MOST_ALTERNATIVES:
                    ways = [way for branch in branches for way in self._expanded(branch, ways, followed)]
        return ways


def _choices_in(schema: Part, takes_bare_decimals: bool) -> Iterator[list[list[Subschema]]]:
    """Each choice that a schema leaves, as the subschemas that hold in each of its branches."""
    if "anyOf" in schema:
        yield [[one] for one in decimals.as_number(schema["anyOf"], takes_bare=takes_bare_decimals)]
    if branches := schema.get("oneOf"):
        rivals = branches if len(branches) <= MOST_RIVALS else []
        yield [[one, *({"not": other} for other in rivals if other is not one)] for one in branches]
    if "if" in schema:
        yield [[schema["if"], schema.get("then", True)], [{"not": schema["if"]}, schema.get("else", True)]]
    for key, needed in schema.get("dependentSchemas", {}).items():
        yield [[{"required": [key]}, needed], [{"properties": {key: False}}]]


class Shape:
    """One alternative: the values that fit the own keywords of all its `parts`."""

    def __init__(self, parts: list[Part], shapes: Shapes) -> None:
        self.parts, self._shapes = parts, shapes

    def all(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    def least(self, keyword: str) -> int:
        return int(max(self.all(keyword), default=0))

    def most(self, keyword: str) -> int | None:
        return min(map(int, self.all(keyword)), default=None)

    def bound(self, keyword: str) -> tuple[float, bool] | None:
        """The tightest minimum or maximum, and whether it is itself excluded."""
        sign, exclusive = 1 if keyword == "minimum" else -1, f"exclusive{keyword.title()}"
        bounds = [(value, key == exclusive) for key in (keyword, exclusive) for value in self.all(key)]
        return max(bounds, key=lambda bound: (sign * bound[0], bound[1]), default=None)

    @property
    def step(self) -> float | None:
        """The least common multiple of its multipleOf."""
        if not (steps := [Fraction(str(one)) for one in self.all("multipleOf")]):
            return None
        above, below = (
            math.lcm(*(one.numerator for one in steps)),
            math.gcd(*(one.denominator for one in steps)),
        )
        return above if below == 1 else above / below

    @property
    def format(self) -> str | None:
        return next((one for one in self.all("format") if one in FORMATS), None)

    @cached_property
    def types(self) -> set[str]:
        """With "number" comes "integer"."""
        return self._possible_types if self.choices is None else _with_integer(map(_type_of, self.choices))

    @cached_property
    def _possible_types(self) -> set[str]:
        """Without a type, keywords such as maxLength show which is meant."""
        types = self._allowed_types.copy()
        if not self.all("type") and not self._lists:
            said = self.used | ({"pattern"} if self.format else set())
            types = _with_integer(kind for kind, own in keywords.BY_TYPE.items() if own & said) or types
        for other in self._excluded:
            if other.used <= {"type"}:
                types -= other._allowed_types
            elif other.used <= {"type", "required"} and "object" in other._allowed_types:
                types -= {"object"} if set(other._required) <= set(self._required) else set()
        return types

    @cached_property
    def origin(self) -> frozenset[int]:
        """The same for the shapes that several references to one definition give."""
        return frozenset(id(part) for part in self.parts if part.keys() & _OF_CONTENTS)

    @property
    def is_anything(self) -> bool:
        return not self.used and len(self.types) == len(keywords.TYPES)

    @cached_property
    def choices(self) -> list[Any] | None:
        """All its values, if they are listed."""
        if self._lists:
            is_bare = len(self._lists) == 1 and self.used <= {"type", "enum", "const"}
            listed = (one for one in self._lists[0] if _type_of(one) in self._possible_types)
            return [one for one in listed if (is_bare and not self._excluded) or self.allows(one)]
        if self._possible_types == {"boolean"} and self._excluded:
            return [one for one in (True, False) if self.allows(one)]
        return None

    def allows(self, value: Any) -> bool:
        """Exact for scalars. What an object or an array holds is not looked at."""
        is_excluded = not isinstance(value, dict | list) and any(one.allows(value) for one in self._excluded)
        return not is_excluded and self._validator.is_valid(value)

    @cached_property
    def properties(self) -> dict[str, list["Shape"]]:
        """In order, and without those that may not be there."""
        named = [*self._named, *self.required, *(self._listed_keys or ())]
        _, absent, differences = self._avoidance
        found = {
            key: self._shapes.of([*self._subschemas_at(key), *differences.get(key, ())])
            for key in named
            if key not in absent and any(one.allows(key) for one in self.keys)
        }
        return {key: shapes for key, shapes in found.items() if shapes}

    @cached_property
    def required(self) -> list[str]:
        return list(dict.fromkeys([*self._required, *self._avoidance[0]]))

    @cached_property
    def keys(self) -> list["Shape"]:
        return [one for one in self._shapes.of(self.all("propertyNames")) if "string" in one.types]

    @cached_property
    def other_properties(self) -> dict[str | None, list["Shape"]]:
        """The values under unlisted keys, by the keys' pattern. None stands for all remaining keys."""
        if self._listed_keys is not None or not self.keys:
            return {}
        patterns = [pattern for group in self.all("patternProperties") for pattern in group]
        del patterns[MOST_KEY_PATTERNS:]
        found: dict[str | None, list[Shape]] = {}
        for pattern in *patterns, None:
            own = [
                part.get("patternProperties", {}).get(pattern, part.get("additionalProperties", True))
                for part in self.parts
            ]
            found[pattern] = self._shapes.of(own + self.all("unevaluatedProperties") * (pattern is None))
        return {pattern: shapes for pattern, shapes in found.items() if shapes}

    def is_open(self, whole: bool) -> bool:
        """Whether unlisted keys are wanted, and not merely tolerated. `whole` needs a schema for them."""
        if not self.all("properties") and not (whole and self.required):
            return True
        said = self.all("additionalProperties") + self.all("unevaluatedProperties")
        is_wanted = any(isinstance(one, dict) and one for one in said) if whole else bool(said)
        return bool(self.all("patternProperties")) or (is_wanted and not (whole and not self._named))

    @cached_property
    def first_items(self) -> list[list["Shape"]]:
        """Those of a tuple, and then one for each that the array must contain."""
        length = max(map(len, self.all("prefixItems")), default=0)
        found = [self._shapes.of(self._subschemas_of_item(place)) for place in range(length)]
        found += [self._shapes.of([*self._subschemas_of_item(None), one]) for one in self._contained]
        return list(itertools.takewhile(bool, found))

    @cached_property
    def items(self) -> list["Shape"]:
        """Those after the first."""
        if len(self.first_items) < max(map(len, self.all("prefixItems")), default=0):
            return []
        return self._shapes.of(self._subschemas_of_item(None))

    @property
    def item_counts(self) -> tuple[int, int | None]:
        limits = self.all("maxItems") + [len(self.first_items)] * (not self.items)
        if any(self.all("uniqueItems")) and all(one.choices for one in self.items):
            limits.append(len(self.first_items) + sum(len(one.choices or ()) for one in self.items))
        least = max(self.least("minItems"), len(self.first_items) if self._contained else 0)
        return least, min(limits, default=None)

    @cached_property
    def used(self) -> set[str]:
        """The keywords that constrain it."""
        return {key for part in self.parts for key in part if key in keywords.CONSTRAINTS or key == "not"}

    @cached_property
    def _allowed_types(self) -> set[str]:
        given = (_with_integer([one] if isinstance(one, str) else one) for one in self.all("type"))
        return set(keywords.TYPES).intersection(*given)

    @cached_property
    def _lists(self) -> list[list[Any]]:
        return [[one] for one in self.all("const")] + self.all("enum")

    @cached_property
    def _excluded(self) -> list["Shape"]:
        return [shape for one in self.all("not") for shape in self._shapes.of([one])]

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator:
        own = [{key: part[key] for key in _OF_SCALARS & part.keys()} for part in self.parts]
        return jsonschema_rs.Draft202012Validator({"allOf": [True, *own]})

    @cached_property
    def _named(self) -> dict[str, None]:
        return dict.fromkeys(key for group in self.all("properties") for key in group)

    @cached_property
    def _required(self) -> list[str]:
        return [key for group in self.all("required") for key in group]

    @cached_property
    def _listed_keys(self) -> list[str] | None:
        if not self.keys or not all(one.choices for one in self.keys):
            return None
        keys = [key for one in self.keys for key in one.choices or () if isinstance(key, str)]
        return keys if len(keys) <= MOST_LISTED_KEYS else None

    @cached_property
    def _contained(self) -> list[Subschema]:
        wanted = ((part["contains"], part.get("minContains", 1)) for part in self.parts if "contains" in part)
        return [one for one, times in wanted for _ in range(min(times, MOST_ALTERNATIVES))]

    @cached_property
    def _avoidance(self) -> tuple[list[str], set[str], dict[str, list[Subschema]]]:
        """How an object stays out of what is excluded: the keys it has, lacks, and has other values for."""
        absent, differences = set[str](), dict[str, list[Subschema]]()
        for other in (one for one in self._excluded if "object" in one._allowed_types):
            for key in (key for key in other._named if key in self._named):
                own, theirs = (self._shapes.of(one._subschemas_at(key)) for one in (self, other))
                if theirs and all(one.choices for one in theirs):
                    difference = {"not": {"enum": [value for one in theirs for value in one.choices or ()]}}
                    if own and self._shapes.of([*self._subschemas_at(key), difference]):
                        differences.setdefault(key, []).append(difference)
                        break
            else:
                absent |= set(other._required) - set(self._required)
        return list(differences), absent - differences.keys(), differences

    def _subschemas_at(self, key: str) -> list[Subschema]:
        found, is_evaluated = list[Subschema](), False
        for part in self.parts:
            own = [one for pattern, one in part.get("patternProperties", {}).items() if matches(pattern, key)]
            own += [part["properties"][key]] if key in part.get("properties", ()) else []
            found += own or [part.get("additionalProperties", True)]
            is_evaluated |= bool(own) or "additionalProperties" in part
        return found if is_evaluated else self.all("unevaluatedProperties")

    def _subschemas_of_item(self, place: int | None) -> list[Subschema]:
        """None stands for the places after every prefix."""
        found = []
        for part in self.parts:
            prefix = part.get("prefixItems", ())
            found.append(
                prefix[place] if place is not None and place < len(prefix) else part.get("items", True)
            )
        return found if place is not None or self.all("items") else self.all("unevaluatedItems")


def _type_of(value: Any) -> str:
    return _TYPE_OF.get(type(value), "null")


def _with_integer(types: Iterable[str]) -> set[str]:
    return (found := set(types)) | ({"integer"} if "number" in found else set())
