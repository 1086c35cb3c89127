"""A request's fields. Each is taken by the code that honours it, and what is left over is refused."""

import difflib
import reprlib
from collections.abc import Collection
from typing import Any

from semtemp._util.errors import check_integer
from semtemp.apps.serve import limits
from semtemp.apps.serve.dialects import ALIASES, EMPTY, NEUTRAL, WITHOUT_EFFECT
from semtemp.apps.serve.errors import RequestError, blaming
from semtemp.runs.json_text import parse_json

_KINDS = {bool: "true or false", str: "text", list: "a list", dict: "an object"}


class Fields:
    """A field that is null, or among the `ignored`, was not given."""

    def __init__(self, body: bytes, ignored: Collection[str] = ()) -> None:
        try:
            values = parse_json(body.decode("utf-8-sig"), "the body", "send one JSON object")
        except UnicodeDecodeError:
            raise RequestError("the body is not UTF-8 text") from None
        if not isinstance(values, dict):
            raise RequestError(f"the body must be a JSON object, got {reprlib.repr(values)}")
        if len(values) > limits.FIELDS:
            raise RequestError(f"the body has {len(values):,} fields; the limit is {limits.FIELDS:,}")
        self._left = {name: one for name, one in values.items() if one is not None and name not in ignored}
        self._known: list[str] = []

    def peek(self, name: str) -> Any:
        return self._left.get(name)

    def take(self, name: str, kind: type | None = None, default: Any = None) -> Any:
        """The value under `name` or one of its aliases, which must be of that `kind`."""
        self._known += (names := [name, *ALIASES.get(name, ())])
        if not (given := [(one, self._left.pop(one)) for one in names if one in self._left]):
            return default
        (first, value), *others = given
        if other := next((one for one, own in others if own != value), None):
            raise RequestError(f"{first} and {other} are one setting, and differ; send one", param=other)
        if kind and not isinstance(value, kind):
            raise RequestError(f"{first} must be {_KINDS[kind]}, got {reprlib.repr(value)}", param=first)
        return value

    def count(self, name: str, lowest: int, highest: int, unset: tuple[object, ...] = ()) -> int | None:
        """A whole number, or None if it is not given or one of `unset`."""
        if (value := self.take(name)) is None or any(value is one or _same(value, one) for one in unset):
            return None
        with blaming(name):
            return check_integer(name, whole(value), lowest, highest)

    def refuse_the_rest(self) -> None:
        for name, value in self._left.items():
            if name in WITHOUT_EFFECT or value in NEUTRAL.get(name, EMPTY):
                continue
            shown = reprlib.repr(name)[1:-1]
            fix = f"leave it out, or start the server with --ignore {shown}"
            if name in NEUTRAL:
                fix = f"set it to {NEUTRAL[name][0]!r}, {fix}"
            elif close := difflib.get_close_matches(shown, self._known, 1, 0.85):
                fix = f"did you mean {close[0]}?"
            raise RequestError(
                f"{shown} is not supported here, got {reprlib.repr(value)}; {fix}",
                param=shown,
                code="unsupported_parameter",
            )


def whole(value: Any) -> Any:
    """JSON has one kind of number, so 40.0 is 40."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _same(value: object, other: object) -> bool:
    return not isinstance(value, bool) and not isinstance(other, bool) and value == other
