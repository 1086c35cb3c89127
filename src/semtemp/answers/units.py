"""The unit that follows a number, by pint."""

import re
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from semtemp.answers.english import FILLERS, LABELS

MAX_WORDS = 4
_PIECE = re.compile(
    r"[ -]?(?:[^\W\d_]\.[^\W\d_]\.?|[^\W\d_]+|[%\u00b0/$\u00a2-\u00a5\u20a0-\u20bf](?!\d)|\^\{?-?\d\}?)"
)
_CODE = re.compile(r" ([A-Z]{3})\b(?! [a-zA-Z])")  # a currency's
_BEARING = re.compile(r" ?\u00b0 ?([NSEW])\b")
_SPELLINGS = {
    "per cent": "percent",
    "sq ": "square ",
    "degrees ": "\u00b0",
    "degree ": "\u00b0",
    "\u00b0 ": "\u00b0",
    "\u00b0celsius": "\u00b0C",
    "\u00b0centigrade": "\u00b0C",
    "\u00b0fahrenheit": "\u00b0F",
    "light year": "light_year",
    "light-year": "light_year",
    "nautical mile": "nautical_mile",
    " an hour": "/hour",
    "{": "",
    "}": "",
}


def unit_at(text: str, start: int) -> tuple[Any, int]:
    """The longest unit that starts there, and its end. It is pint's, or a label such as "$", or None."""
    if bearing := _BEARING.match(text, start):
        return f"\u00b0{bearing[1]}", bearing.end()
    ends = [start]
    while len(ends) <= MAX_WORDS and (piece := _PIECE.match(text, ends[-1])):
        ends.append(piece.end())
    for end in reversed(ends[1:]):
        written = text[start:end].lstrip(" -")
        is_inch = written == "in" and not text[end : end + 2].strip(" .,")
        if label := LABELS.get(written.lower().replace(".", "").removesuffix("s")):
            return label, end
        if (is_inch or not FILLERS & {*written.replace(" an hour", "").split()}) and (
            unit := _named(written)
        ):
            return unit[0], end
    return (code[1], code.end()) if (code := _CODE.match(text, start)) else (None, start)


def converted(amount: Fraction, unit: Any) -> str:
    """Equal for equal quantities: in base units, and to 12 digits."""
    if not isinstance(unit, str):
        with suppress(TypeError, ArithmeticError, ValueError):  # such as degrees Celsius squared
            base = _registry().Quantity(float(amount), unit).to_base_units()
            return f"{Fraction(f'{base.magnitude:.12g}')} {base.units:~}".strip()
    return f"{amount} {unit}"


@lru_cache(maxsize=10_000)
def _named(written: str) -> list[Any]:
    """pint reads it by a grammar of its own, and is given only letters and one-digit powers."""
    for name in written, written.lower() if len(written) > 1 else written:
        for spelling, meant in _SPELLINGS.items():
            name = name.replace(spelling, meant)
        if (
            " " not in name.replace(" per ", "").removeprefix("square ").removeprefix("cubic ")
            and "-" not in name
        ):
            with suppress(Exception):  # its parser raises many kinds
                return [_registry().Unit(name)] if name.count("^") < 2 else []
    return []


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
