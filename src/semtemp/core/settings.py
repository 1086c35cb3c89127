"""A sampler's settings."""

import numbers
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from semtemp._util.errors import SettingError, check_integer, check_number
from semtemp._util.files import is_unicode
from semtemp.core.declaring import Group, count, number, one_of, setting
from semtemp.core.lexicon import KINDS

Truncate: TypeAlias = Literal["after", "before"]

DEFAULT_TEMPERATURE = 1.0
DEFAULT_TRUNCATE: Truncate = "after"
SEMANTIC_SETTINGS = ("category_temperature", "token_temperature", "overrides")
_UNLESS_GIVEN = f"[default: {DEFAULT_TEMPERATURE:g}]"

WHOLE_HISTORY = -1
NOTHING = "none"  # an empty list, where only text can be given
MAX_PENALTY = 1000.0
MAX_LIST_LENGTH, MAX_BREAKER_LENGTH = 256, 40
# What people call the kinds. Each would otherwise be taken for a word, and protect that word's category.
_OTHER_NAMES = {"eos": "end", "numbers": "digits", "url": "urls"}
_OTHER_NAMES |= dict.fromkeys(["line-break", "newline", "newlines"], "line-breaks")
# What holds where a setting is not given. A run records only those that are.
DEFAULTS: dict[str, Any] = {
    "repetition_penalty": 1.0,
    "repeat_last_n": 64,
    "dry_base": 1.75,
    "dry_allowed_length": 2,
    "dry_penalty_last_n": WHOLE_HISTORY,
    "dry_sequence_breakers": ("\n", ":", '"', "*"),
    "xtc_threshold": 0.1,
    "protect": KINDS,
}


def _temperatures(name: str, value: object) -> dict[Any, float] | None:
    if not isinstance(value, Mapping):
        raise SettingError(f"{name} must map categories to temperatures, got {value!r}")
    return {key: check_number(f"{name}[{key!r}]", t) for key, t in value.items()} or None


def _between(lowest: float, help: str, metavar: str) -> Any:
    def check(name: str, value: Any) -> float:
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if is_number and lowest <= value <= MAX_PENALTY:
            return float(value)
        raise SettingError(
            f"{name} must be a number from {lowest:g} to {MAX_PENALTY:g}, got {reprlib.repr(value)}"
        )

    return setting(None, help, float, check, metavar=metavar)


def _tokens(lowest: int, help: str) -> Any:
    return setting(None, help, int, lambda n, value: check_integer(n, value, lowest, 2**31 - 1), metavar="N")


def _listed(name: str, value: object) -> tuple[Any, ...]:
    items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
    items = tuple(items) if isinstance(items, list | tuple) else (items,)
    if len(items) > MAX_LIST_LENGTH:
        raise SettingError(f"{name} has {len(items):,} entries; the limit is {MAX_LIST_LENGTH}")
    return () if items == (NOTHING,) else items


def _breakers(name: str, value: object) -> tuple[str, ...]:
    for one in (breakers := _listed(name, value)):
        if not (isinstance(one, str) and 0 < len(one) <= MAX_BREAKER_LENGTH and is_unicode(one)):
            raise SettingError(
                f"{name} must be texts of 1 to {MAX_BREAKER_LENGTH} characters, got {reprlib.repr(one)}"
            )
    return breakers


def _categories(name: str, value: object) -> tuple[str | int, ...]:
    def usual(key: object) -> str | int:
        if not isinstance(key, str):
            return check_integer(f"{name} takes names and labels, and a label", key, 0)
        plain = key.strip().lower().replace("_", "-").replace(" ", "-")
        return _OTHER_NAMES.get(plain, plain if plain in KINDS else key)

    return tuple(map(usual, _listed(name, value)))


@dataclass(frozen=True, kw_only=True)
class Settings(Group):
    """The keywords of `Sampler`."""

    temperature: float | None = number(None, "Plain temperature, in place of the next three.", "T")
    category_temperature: float | None = number(None, f"Between categories. {_UNLESS_GIVEN}", "T1")
    token_temperature: float | None = number(None, f"Within a category. {_UNLESS_GIVEN}", "T2")
    overrides: Mapping[Any, float] | None = setting(
        None,
        "The token temperature of a named category, or of a word's; NAME may also be word:WORD or "
        "category:LABEL. Repeatable.",
        dict[str, float],
        _temperatures,
        metavar="NAME=T",
        flag="--override",
    )
    top_k: int | None = count(None, "Keep the K likeliest tokens.", "K")
    top_p: float | None = number(
        None, "Keep the fewest tokens that hold this probability.", "P", 1, allow_zero=False
    )
    min_p: float | None = number(None, "Keep tokens with this share of the top probability.", "P", 1)
    truncate: Truncate = setting(
        DEFAULT_TRUNCATE,
        "Filter 'after' or 'before' the temperatures.",
        str,
        one_of(*get_args(Truncate)),
        metavar="WHEN",
    )
    top_n_sigma: float | None = _between(0, "Keep logits within N standard deviations of the top one.", "N")
    repetition_penalty: float | None = number(
        None, "Divide a recent token's logit by R; 1 is off.", "R", MAX_PENALTY, allow_zero=False
    )
    frequency_penalty: float | None = _between(-MAX_PENALTY, "Lower a logit by F for each recent use.", "F")
    presence_penalty: float | None = _between(-MAX_PENALTY, "Lower a recent token's logit by F, once.", "F")
    repeat_last_n: int | None = _tokens(
        WHOLE_HISTORY, f"How many tokens are recent; -1 is all. [default: {DEFAULTS['repeat_last_n']}]"
    )
    dry_multiplier: float | None = _between(0, "DRY: lower a token that extends a repeat by this.", "M")
    dry_base: float | None = _between(
        1, f"Its growth with each further token. [default: {DEFAULTS['dry_base']}]", "B"
    )
    dry_allowed_length: int | None = _tokens(
        0, f"The longest repeat that is free. [default: {DEFAULTS['dry_allowed_length']}]"
    )
    dry_penalty_last_n: int | None = _tokens(WHOLE_HISTORY, "How far DRY looks back. [default: -1, for all]")
    dry_sequence_breakers: Sequence[str] | None = setting(
        None,
        f"Text that ends a repeat, or '{NOTHING}'. Repeatable. [default: a line break, :, \" and *]",
        list[str],
        _breakers,
        metavar="TEXT",
    )
    xtc_probability: float | None = number(None, "XTC: the chance of dropping the top choices.", "P", 1)
    xtc_threshold: float | None = number(
        None, f"The probability that makes a top choice. [default: {DEFAULTS['xtc_threshold']}]", "P", 1
    )
    protect: Sequence[str | int] | None = setting(
        None,
        f"What penalties, DRY and XTC spare: a kind of token, a category, or '{NOTHING}'. Repeatable. "
        f"[default: {', '.join(DEFAULTS['protect'])}]",
        list[str],
        _categories,
        metavar="NAME",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.temperature is not None and self.semantic:
            raise SettingError(
                f"temperature={self.temperature} is plain temperature, and cannot be mixed with "
                f"{self.semantic}; give one or the other"
            )

    @property
    def semantic(self) -> str:
        """The settings that need a partition, as text for a message; empty if there are none."""
        return ", ".join(f"{k}={v}" for k, v in self.given().items() if k in SEMANTIC_SETTINGS)

    @property
    def needs_partition(self) -> bool:
        return bool(self.semantic) or any(key not in KINDS for key in self.protect or ())

    @property
    def counts_tokens(self) -> bool:
        is_set = self.effective("repetition_penalty") != 1 or self.frequency_penalty or self.presence_penalty
        return bool(is_set) and self.repeat_last_n != 0

    @property
    def has_dry(self) -> bool:
        return bool(self.dry_multiplier) and self.dry_penalty_last_n != 0

    @property
    def has_xtc(self) -> bool:
        return bool(self.xtc_probability and self.effective("xtc_threshold") <= 0.5)

    @property
    def has_penalties(self) -> bool:
        return self.counts_tokens or self.has_dry

    @property
    def reads_history(self) -> bool:
        """XTC does too, to tell whether a URL is being written."""
        return self.has_penalties or self.has_xtc

    @property
    def reads_texts(self) -> bool:
        """Whether the result depends on what the tokens spell."""
        by_kind = self.reads_history and set(KINDS) & set(self.effective("protect"))
        return bool(by_kind or (self.has_dry and self.effective("dry_sequence_breakers")))

    @property
    def has_stages(self) -> bool:
        """Whether it asks for more than a kernel does."""
        return self.reads_history or bool(self.top_n_sigma)

    def effective(self, name: str) -> Any:
        """The value of one of `DEFAULTS`."""
        return DEFAULTS[name] if (value := getattr(self, name)) is None else value


def or_default(temperature: float | None) -> float:
    return DEFAULT_TEMPERATURE if temperature is None else temperature
