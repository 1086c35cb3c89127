"""What the page's fields may hold. A message names a field as the page labels it."""

import reprlib
from dataclasses import dataclass
from typing import Any

from semtemp.core.settings import Settings

MAX_CHARACTERS = 4000
HOTTEST = 3


@dataclass(frozen=True)
class Range:
    label: str
    lowest: int
    highest: int

    def number(self, value: Any) -> float:
        return float(self._checked(value, "a number", isinstance(value, int | float)))

    def whole(self, value: Any) -> int:
        return int(self._checked(value, "a whole number", isinstance(value, int)))

    def _checked(self, value: Any, kind: str, is_of_kind: bool) -> Any:
        if is_of_kind and not isinstance(value, bool) and self.lowest <= value <= self.highest:
            return value
        # A browser sends nothing for a number field that holds anything else, such as "1e".
        found = "it is empty or not a number" if value in (None, "") else f"it is {reprlib.repr(value)}"
        raise ValueError(f"{self.label} must be {kind} from {self.lowest} to {self.highest:,}, but {found}.")


SEED = Range("Seed", 0, 2**53 - 1)  # a browser rounds larger numbers
TOKENS = Range("Tokens", 1, 512)
ANSWERS = Range("Answers", 1, 64)
ROWS = Range("Rows", 1, 100)
PLAIN, BETWEEN, WITHIN = (Range(f"{kind} temperature", 0, HOTTEST) for kind in ("Plain", "Category", "Token"))


def regimes(plain: float, between: float, within: float) -> tuple[Settings, Settings]:
    """The plain and the semantic settings, from the values of `Controls.temperatures`."""
    semantic = Settings(category_temperature=BETWEEN.number(between), token_temperature=WITHIN.number(within))
    return Settings(temperature=PLAIN.number(plain)), semantic


def check_text(label: str, text: str | None, *, may_be_empty: bool = True) -> str:
    text = text or ""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"{label} has {len(text):,} characters, and the playground takes {MAX_CHARACTERS:,}. Shorten it."
        )
    if not may_be_empty and not text.strip():
        raise ValueError(f"{label} is empty. Type something there.")
    return text
