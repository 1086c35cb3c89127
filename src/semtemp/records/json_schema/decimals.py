"""Pydantic's Decimal, which it exports as a number or a string, as a number alone."""

import re
from typing import Any

_PATTERN_START = r"^(?!^[-+.]*$)[+-]?0*"
_WHOLE_DIGITS, _PLACES = re.compile(r"\(\?:\\d\{0,(\d{1,2})\}"), re.compile(r"\\\.\??\\d\{0,(\d{1,2})\}")


def as_number(branches: list[Any], *, takes_bare: bool) -> list[Any]:
    """The branches of an anyOf. Some versions give the string no pattern; `takes_bare` counts those too."""
    match branches:
        case [{"type": "number"} as number, {"type": "string"} as text, *rest] if rest in (
            [],
            [{"type": "null"}],
        ):
            pattern = text.get("pattern", "")
            if pattern.startswith(_PATTERN_START) or (takes_bare and len(text) == 1):
                found = _WHOLE_DIGITS.search(pattern), _PLACES.search(pattern)
                return [
                    {"allOf": [number, digit_limits(*(int(one[1]) if one else None for one in found))]},
                    *rest,
                ]
    return branches


def digit_limits(whole_digits: int | None, places: int | None) -> dict[str, Any]:
    limits = {} if places is None else {"multipleOf": float(f"1e-{places}")}
    if whole_digits is not None:
        limits |= {"exclusiveMinimum": -(10**whole_digits), "exclusiveMaximum": 10**whole_digits}
    return limits
