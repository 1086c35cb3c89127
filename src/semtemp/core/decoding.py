"""The settings of a run that are not the sampler's: how a prompt is laid out, and where a sample ends."""

import datetime
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass

from semtemp._util.errors import SettingError
from semtemp._util.files import is_unicode
from semtemp.core.declaring import Group, count, setting, switch

DEFAULT_MAX_TOKENS = 128
DEFAULT_BATCH_SIZE = 16


def _text(name: str, value: object) -> str:
    if not isinstance(value, str) or not is_unicode(value):
        raise SettingError(f"{name} must be valid Unicode text, got {reprlib.repr(value)}")
    return value


def _day(name: str, value: object) -> str:
    try:
        day = value if isinstance(value, datetime.date) else datetime.date.fromisoformat(str(value))
    except ValueError:
        raise SettingError(f"{name} must be a day such as 2026-01-31, got {reprlib.repr(value)}") from None
    return day.isoformat()[:10]


def _stops(name: str, value: object) -> tuple[str, ...]:
    stops = tuple(value) if isinstance(value, list | tuple | set) else () if value is None else (value,)
    if not all(isinstance(text, str) and text for text in stops):
        raise SettingError(f"{name} must be text that is not empty, or a list of such, got {value!r}")
    return stops


@dataclass(frozen=True, kw_only=True)
class Formatting(Group):
    """How a prompt becomes tokens."""

    chat: bool | None = switch(None, "Use the chat template. [default: if the model has one]")
    system: str | None = setting(
        None, "A system message, for each prompt that has none.", str, _text, metavar="TEXT"
    )
    date: datetime.date | str | None = setting(
        None, "The day that a chat template takes for today. [default: today]", str, _day, metavar="DAY"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.system is not None and self.chat is False:
            raise SettingError("system needs the chat template; use that, or put its text in the prompt")


@dataclass(frozen=True, kw_only=True)
class Decoding(Formatting):
    max_tokens: int = count(DEFAULT_MAX_TOKENS, "The most tokens in a sample.")
    stop: str | Sequence[str] = setting(
        (), "End a sample here. Repeatable.", list[str], _stops, metavar="TEXT"
    )
    batch_size: int = count(DEFAULT_BATCH_SIZE, "Samples decoded at once.")
    logprobs: bool = switch(False, "Give each token's log-probabilities and category.", flag="--logprobs")
