"""The rows of a user's table, as its lines split under one separator."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from semtemp._util.files import MAX_LINE_LENGTH, Line, StrPath
from semtemp.runs.cells import MAX_TITLE_ROWS, split_rows
from semtemp.runs.names import plain_name

STATED_SEPARATOR = re.compile(r'"?sep=([^\w\s"]|\t)"?[,;\t]*\s*', re.IGNORECASE)
NO_SEPARATOR = "\0"  # for a single column, whose commas are text; no line holds a NUL
_NAME = re.compile(r"[^\W\d][\w.()#/%-]*(?: [\w.()#/%-]+){0,3}(?<!\.)")
_FENCE = re.compile(r"(?:`{3,}|~{3,}) ?\w*")


class Row(NamedTuple):
    """A row of a user's table that is not blank."""

    line: int
    end: int  # its last line
    cells: list[str]
    separator: str
    text: str  # as it was written

    @property
    def names(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def named(self, columns: Collection[str]) -> set[str]:
        """Those of the columns that one of its cells names."""
        return {*map(plain_name, self.names)} & {*map(plain_name, columns)}

    @property
    def is_fence(self) -> bool:
        """Whether it opens or closes a block of code, as around a table that was copied from a chat."""
        return len(self.names) == 1 and bool(_FENCE.fullmatch(self.names[0]))

    @property
    def is_like_header(self) -> bool:
        """Whether it holds two or more short names, and nothing else."""
        return len(self.names) > 1 and all(_NAME.fullmatch(name) for name in self.names)


class _RowError(ValueError):
    pass


def first_rows(lines: Iterable[Line], separator: str) -> Iterator[Row]:
    """The rows at the top, as far as `separator` makes sense of them."""
    rows = read_rows(lines, "", separator)
    with suppress(_RowError):
        yield from islice(rows, MAX_TITLE_ROWS + 1)


def read_rows(lines: Iterable[Line], path: StrPath, separator: str) -> Iterator[Row]:
    """The rows that are not blank. Cells lose the spaces at their ends, as lines of text do."""
    start = length = 0
    taken: list[str] = []

    def texts() -> Iterator[str]:
        nonlocal start, length
        for number, text in lines:
            if not start and STATED_SEPARATOR.fullmatch(text):
                continue
            start = start or number
            if (length := length + len(text)) > MAX_LINE_LENGTH:
                raise csv.Error(f"over {MAX_LINE_LENGTH:,} characters")
            taken.append(text)
            yield text

    try:
        for cells in split_rows(texts(), separator, trim=True):
            if any(cell.strip() for cell in cells):
                cells = [cell.rstrip(" \t\xa0") for cell in cells]
                yield Row(start, start + len(taken) - 1, cells, separator, "".join(taken))
            start = length = 0
            taken.clear()
    except csv.Error as error:
        cause = str(error).replace(NO_SEPARATOR, ",")
        raise _RowError(
            f"{path}, line {start}: not a row of a table ({cause}); a cell that starts with a quote must "
            "end with one, and quotes inside it are doubled"
        ) from None
