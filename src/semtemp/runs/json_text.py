"""Reading JSON that users wrote: a line of JSON Lines, or a document of any size as a stream."""

import json
import re
import reprlib
from collections.abc import Iterator
from typing import Any

from semtemp._util.files import MAX_LINE_LENGTH, Line, StrPath

MAX_NESTING = 100
SMALL_ENTRY = 4096  # characters; a larger one is parsed again only when twice as much has been read
_FILLED = re.compile(r"\S")
_DECODER = json.JSONDecoder()


def parse_json(text: str, where: str, fix: str) -> Any:
    try:
        value = json.loads(text)
    except RecursionError:
        raise _too_deep(where) from None
    except ValueError as error:
        cause = str(error)
        if isinstance(error, json.JSONDecodeError):
            line = f"line {error.lineno}, " if "\n" in text.rstrip() else ""
            cause = f"{error.msg}, {line}column {error.colno}"
        raise ValueError(f"{where}: not valid JSON ({cause}); {fix}") from None
    return _shallow(value, where)


def parse_object(line: str, where: str) -> dict[str, Any]:
    """One line of JSON Lines."""
    if not isinstance(record := parse_json(line, where, "write one whole object a line"), dict):
        raise ValueError(f"{where}: got {reprlib.repr(record)}; write one JSON object a line")
    return record


def read_entries(pieces: Iterator[Line], path: StrPath) -> Iterator[tuple[str, str | dict[str, Any]]]:
    """The place and value of each entry of an array, or of each object if they follow one another."""
    text, count = _Cursor(pieces, path), 0
    is_array = text.take("[")
    while not (text.take("]") if is_array else text.peek() == ""):
        if is_array and count and not text.take(","):
            raise text.fault("expected a comma or ]")
        text.peek()
        count += 1
        where = f"{path}, line {text.line}, entry {count}"
        if not isinstance(entry := text.value(where), dict | str):
            raise ValueError(f"{where}: got {reprlib.repr(entry)}; each entry must be an object or a string")
        yield where, entry
    if text.peek():
        raise text.fault("more follows the array; write one array, or one JSON object a line")


class _Cursor:
    """A place in a text, of which little more than the current value is held."""

    def __init__(self, pieces: Iterator[Line], path: StrPath) -> None:
        self._pieces, self._path = pieces, path
        self._text, self._at, self.line = "", 0, 1

    def peek(self) -> str:
        """Move to the next character that is no space, and return it; "" at the end."""
        while not (found := _FILLED.search(self._text, self._at)):
            if (piece := next(self._pieces, None)) is None:
                return ""
            (self.line, self._text), self._at = piece, 0
        self._move(found.start())
        return found[0]

    def take(self, mark: str) -> bool:
        is_next = self.peek() == mark
        self._at += is_next
        return is_next

    def value(self, where: str) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise _too_deep(where) from None
            except json.JSONDecodeError as error:
                # A fault in the last line that was read may only be the end of what was read.
                line = self.line + self._text.count("\n", self._at, error.pos)
                if self._text.find("\n", error.pos) >= 0 or not self._read_more(where):
                    self.line = line
                    raise self.fault(error.msg) from None
            except ValueError as error:
                raise self.fault(str(error)) from None
            else:
                self._move(end)
                return _shallow(value, where)

    def fault(self, cause: str) -> ValueError:
        return ValueError(f"{self._path}, line {self.line}: not valid JSON ({cause})")

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self, where: str) -> bool:
        parts = [self._text[self._at :]]
        if (held := len(parts[0])) > MAX_LINE_LENGTH:
            raise ValueError(f"{where}: not valid JSON, or over {MAX_LINE_LENGTH:,} characters")
        missing = min(held, MAX_LINE_LENGTH - held) if held > SMALL_ENTRY else 0
        for _, piece in self._pieces:
            parts.append(piece)
            if (missing := missing - len(piece)) < 0:
                break
        self._text, self._at = "".join(parts), 0
        return len(parts) > 1


def _too_deep(where: str) -> ValueError:
    return ValueError(f"{where}: nested more than {MAX_NESTING} levels deep; flatten it")


def _shallow(value: Any, where: str) -> Any:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [child for group in children for child in group if isinstance(child, dict | list)]):
            return value
    raise _too_deep(where)
