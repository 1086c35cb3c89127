"""Where a number, a formula or a quantity stands in a text. What it is worth is for SymPy and pint to say."""

import re
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

from text_to_num import alpha2digit

from semtemp.answers.english import LABELS, MONEY_SCALES, PARTS, SCALES, SIGNS
from semtemp.answers.formulas import FUNCTIONS, MAX_LENGTH, worth
from semtemp.answers.units import converted, unit_at

_NUMBER = r"(?:0[xb][\dA-Fa-f]+\b|\d{1,3}(?:[ ]\d{3})+(?![\d/])|\d+(?:[.,:]\d+)*(?:[eE][-+]?\d+)?|\B\.\d+)"
_OPERATOR = (
    r"(?:[-+*/^<>\u00b1\u00b7\u00d7\u00f7\u2260\u2264\u2265]=?|\\(?:times|cdot|div|pm|[lgn]eq?|cup)\b)"
)
# The pieces of a formula touch each other, but for the spaces that are named here.
_FORMULA = re.compile(
    rf"""(?: {_NUMBER} | [ ]?{_OPERATOR}[ ]? | (?<=\d)[ ][xX][ ](?=\d) | (?<=\d)!(?=[ ]?[=*/.,)]|[ ][a-z])
    | (?<=\d)[ ](?=\d+/\d|\\[dt]?frac|\\pi|\\sqrt|\u03c0|\u221a)                             # 2 1/2
    | \\begin.*?\\end | \\[a-zA-Z]+ | (?:{FUNCTIONS})\b(?:(?<!pi)[ ](?=\d))? | [\u03c0\u221a\u221e_]
    | (?<![a-zA-Z']) (?:[a-z] | (?<=\d)[abcxyz]{{2,3}} | [a-z]{{2}}(?=\^)) (?![a-zA-Z'])     # variables
    | \\?[(\[{{][ ]? | [ ]?\\?[)\]}}] | ,[ ]?(?=[^()\[\]{{}}]{{0,40}}[)\]}}])                # (1, 2)
    )+""",
    re.VERBOSE,
)
_OPENING = re.compile(
    rf"(?P<sign>(?:(?i:{'|'.join(SIGNS)})|[<>\u00b1\u2264\u2265] ?|(?<![\w)%])[-\u2013](?=\S))*)"
    r"(?:(?P<money>[A-Z]{0,2}[$\u00a2-\u00a5\u20a0-\u20bf]|USD|EUR|GBP) ?(?P<inner>-)?)?"
)
_WORD = re.compile(r"[ -]?([a-zA-Z]+)")
_FRACTION = re.compile(r" and (?:a|one)[ -](?P<part>[a-z]+)|(?: out of|(?:(?<=\b1)|(?<=one)) in) ")
DECADE = "decade"
_DECADE = re.compile(r"[12]\d\d0'?s\b")
_ORDINALS = ("st", "nd", "rd", "th")
_VARIABLES = "abcinxyz"  # "5x" is a product, and "5m" a length


@dataclass(frozen=True)
class Amount:
    number: Fraction | str  # or a formula, which is worked out only if it is an answer
    factor: Fraction = Fraction(1)
    unit: Any = None
    bound: str = ""  # as in "at least 5"

    @property
    def is_formula(self) -> bool:
        return isinstance(self.number, str)

    @property
    def written(self) -> str:
        """The number alone. It costs nothing, and is not the same for all formulas of one value."""
        return (
            "".join(self.number.split()) if isinstance(self.number, str) else str(self.number * self.factor)
        )

    def worth(self, with_unit: bool = True) -> str:
        """Equal for equal amounts."""
        number = worth(self.number) if isinstance(self.number, str) else self.number
        unit = self.unit if with_unit else None
        try:
            exact = Fraction(number) * self.factor
        except ValueError:
            return f"{self.bound}{number} * {self.factor} {unit or ''}"
        return self.bound + (str(exact) if unit is None else converted(exact, unit))


def amount_at(text: str, start: int) -> tuple[Amount, int] | None:
    """The amount that starts there, and its end."""
    if decade := _DECADE.match(text, start):
        return Amount(Fraction(decade[0][:4]), unit=DECADE), decade.end()
    opening = _OPENING.match(text, start)
    assert opening
    if not (found := _in_digits(text, opening.end()) or _in_words(text, opening.end())):
        return None
    (number, end), sign, money = found, opening["sign"].lower().replace("\u2013", "-"), opening["money"]
    for spelled, symbol in SIGNS.items():
        sign = sign.replace(spelled, symbol)
    if "-" in sign or opening["inner"]:
        number = f"-{number}" if isinstance(number, str) else -number
    factor, bound = Fraction(1), sign.replace("-", "").strip()
    if isinstance(number, Fraction) and (more := _FRACTION.match(text, end)):
        whole = None if more["part"] else _in_digits(text, more.end()) or _in_words(text, more.end())
        if more["part"] in PARTS:  # "two and a half"
            number, end = number + (-1 if number < 0 else 1) * PARTS[more["part"]], more.end()
        elif whole and isinstance(whole[0], Fraction) and whole[0]:  # "1 in 6"
            number, end = number / whole[0], whole[1]
    scales = SCALES | PARTS | (MONEY_SCALES if money else {"k": 1000})
    while word := _WORD.match(text, end):
        name = word[1].lower() if money or len(word[1]) > 1 else word[1]
        if name in _ORDINALS and word.start(1) == end:
            return Amount(number, factor, None, bound), word.end()
        if not (scale := scales.get(name.removesuffix("s"))):
            break
        factor, end = factor * scale, word.end()
    unit, end = (LABELS.get(money.lower(), money), end) if money else unit_at(text, end)
    return Amount(number, factor, unit, bound), end


def _in_digits(text: str, start: int) -> tuple[Fraction | str, int] | None:
    written = _formula_at(text, start)
    if text.startswith(("=", " ="), start + len(written)) and _is_algebra(written):  # an equation is one
        after = len(text) - len(text[start + len(written) :].lstrip("= "))
        written = text[start:after] + other if (other := _formula_at(text, after)) else written
    if first := re.match(_NUMBER, written):
        rest = written[first.end() :]
        is_range = re.fullmatch(rf"( ?- ?{_NUMBER}[a-z]?)+", rest) and not _is_algebra(rest)
        if is_range or (
            rest[:1].isalpha() and rest[0].isascii() and rest[0] not in _VARIABLES and len(rest) < 4
        ):
            written = first[0]
    inner = written.strip("()[] ")
    is_remark = inner != written and re.fullmatch(r"[a-z]|[\d.-]+", inner) and written[0] in "(["
    if is_remark or not inner or (inner.isascii() and inner.isalpha() and inner != "pi"):
        return None
    return _exact(written), start + len(written)


def _formula_at(text: str, start: int) -> str:
    """The longest that has whole brackets, and neither starts nor ends with an operator."""
    found = _FORMULA.match(text[: start + 2 * MAX_LENGTH], start)
    if not found or text[start] in "-+*/^_,<> ":
        return ""
    depth = end = 0
    for at, character in enumerate(found[0], 1):
        depth += (character in "([{") - (character in ")]}")
        if depth < 0 or (character == "," and not depth and not found[0][at : at + 1].isdigit()):
            break
        if not depth and (character.isalnum() or character in ")]}!\u221e"):
            end = at
    return found[0][:end]


def _is_algebra(formula: str) -> bool:
    return bool(re.search(r"(?<![a-z\\])[xyz](?![a-z]| ?\d)", formula)) and not {*"+-^"}.isdisjoint(formula)


def _exact(written: str) -> Fraction | str:
    """A plain number or fraction, which needs no algebra; or else the text."""
    if re.fullmatch(r"[1-9]\d{0,2}([, ]\d{2,3})*[, ]\d{3}(\.\d+)?", written):
        written = written.replace(",", "").replace(" ", "")
    found = re.fullmatch(r"(?:(\d+) (?=\d+/))?(\d*[.,]?\d+(?:[eE][-+]?\d{1,3})?|\d+/\d+)", written)
    with suppress(ValueError, ZeroDivisionError):
        if found and len(written) <= MAX_LENGTH:
            return int(found[1] or 0) + Fraction(found[2].replace(",", "."))
    return written


@lru_cache(maxsize=10_000)
def in_digits(words: str) -> str:
    """ "forty-two" is 42, and "second" is 2nd. Other words stay as they are."""
    return words if words in ("o", "oh") else str(alpha2digit(words, "en", 0))


def _in_words(text: str, start: int) -> tuple[Fraction, int] | None:
    if not (first := _WORD.match(text, start)) or first.start(1) != start:
        return None
    name, before = first[1].lower(), text[max(0, start - 7) : start].lower().split()[-1:]
    if name in ("half", "dozen") or (name in PARTS and before == ["a"]):
        return Fraction(1), start  # and the word is its scale
    is_pronoun = text.startswith(" of ", first.end()) or before in (["the"], ["no"], ["this"], ["which"])
    if not in_digits(name).isdigit() or (name == "one" and is_pronoun):
        return None
    found, end = None, start
    while (
        (word := _WORD.match(text, end)) and word.end() < start + MAX_LENGTH and word[1].lower() not in PARTS
    ):
        digits, end = in_digits(text[start : word.end()].lower()), word.end()
        if digits.replace(".", "", 1).isdigit():
            found = Fraction(digits), end
        elif word[1] not in ("and", "point"):
            break
    return found
