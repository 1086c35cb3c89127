"""A sampler's settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from semtemp._util.errors import SettingError, check_number
from semtemp.core.declaring import Group, count, number, one_of, setting

Truncate: TypeAlias = Literal["after", "before"]

DEFAULT_TEMPERATURE = 1.0
DEFAULT_TRUNCATE: Truncate = "after"
SEMANTIC_SETTINGS = ("category_temperature", "token_temperature", "overrides")
_UNLESS_GIVEN = f"[default: {DEFAULT_TEMPERATURE:g}]"


def _temperatures(name: str, value: object) -> dict[Any, float] | None:
    if not isinstance(value, Mapping):
        raise SettingError(f"{name} must map categories to temperatures, got {value!r}")
    return {key: check_number(f"{name}[{key!r}]", t) for key, t in value.items()} or None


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


def or_default(temperature: float | None) -> float:
    return DEFAULT_TEMPERATURE if temperature is None else temperature
