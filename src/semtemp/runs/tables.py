"""Reading CSV and TSV as spreadsheets save them."""

import csv
import re
import reprlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from copy import copy
from itertools import islice, tee, zip_longest
from typing import NamedTuple

from semtemp._util.files import MAX_LINE_LENGTH, Line, StrPath
from semtemp.runs.cells import MAX_TITLE_ROWS, RUN_FIELD, SEPARATORS, split_rows, unguarded
from semtemp.runs.names import plain_name

STATED_SEPARATOR = re.compile(r'"?sep=([^\w\s"]|\t)"?[,;\t]*\s*', re.IGNORECASE)
NO_SEPARATOR = "\0"  # for a single column, whose commas are text; no line holds a NUL
CLOSING_FENCE = "```"  # below a table that was copied from a chat; the opening one is a title
_NAME = re.compile(r"[^\W\d][\w.()#/%-]*(?: [\w.()#/%-]+){0,3}(?<!\.)")


class Row(NamedTuple):
    line: int
    cells: list[str]
    separator: str

    @property
    def names(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def has_any(self, columns: Collection[str]) -> bool:
        return not {plain_name(name) for name in self.names}.isdisjoint(map(plain_name, columns))

    @property
    def is_like_header(self) -> bool:
        """Whether it holds two or more short names, and nothing else."""
        return len(self.names) > 1 and all(_NAME.fullmatch(name) for name in self.names)


class _RowError(ValueError):
    pass


def read_table(
    lines: Iterable[Line], path: StrPath, columns: Collection[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place and cells. The header is the first row that names one of `columns`."""
    [lines] = tee(lines, 1)
    if (header := _header(lines, path, columns)) is None:
        return
    names = [cell.strip() for cell in header.cells]
    if len(set(filter(None, names))) < len(header.names):
        twice = next(name for at, name in enumerate(names) if name and name in names[:at])
        raise ValueError(f"{path}, line {header.line}: two columns are named {twice!r}; rename one")
    are_results = RUN_FIELD in names
    for row in _rows((line for line in lines if line[0] >= header.line), path, header.separator):
        if row.names == header.names and (row.line == header.line or len(header.names) > 1):
            continue  # tables that were joined repeat their header
        if row.cells == [CLOSING_FENCE]:
            continue
        where = f"{path}, line {row.line}"
        if any(extra := row.cells[len(names) :]):
            raise ValueError(
                f"{where}: has more cells than the header on line {header.line}, such as "
                f"{reprlib.repr(max(extra))}; put quotes around a cell that holds {header.separator!r}"
            )
        cells = map(unguarded, row.cells) if are_results else row.cells
        pairs = enumerate(zip_longest(names, cells, fillvalue=""), start=1)
        yield where, {name or f"column_{at}": cell for at, (name, cell) in pairs if name or cell}


def first_rows(lines: Iterable[Line], separator: str) -> Iterator[Row]:
    """The rows at the top, as far as `separator` makes sense of them."""
    rows = _rows(lines, "", separator)
    with suppress(_RowError):
        yield from islice(rows, MAX_TITLE_ROWS + 1)


def _header(lines: Iterator[Line], path: StrPath, columns: Collection[str]) -> Row | None:
    """Reads from copies of `lines`, and no further than it must."""
    first = next((text for _, text in copy(lines) if text.strip()), "")
    stated = STATED_SEPARATOR.fullmatch(first)
    separators = stated[1] if stated else SEPARATORS
    readings = [first_rows(copy(lines), separator) for separator in separators]
    seen: list[Row] = []
    header = None
    for rows in zip_longest(*readings):
        ranked = sorted(filter(None, rows), key=lambda row: (-len(row.names), -len(row.cells)))
        found = next((row for row in ranked if row.has_any(columns)), None)
        if header:  # of a single name, which may have been a title
            header = found if found and found.is_like_header else header
            break
        if (header := found) and len(header.names) > 1:
            break
        seen += ranked
    if header is None:  # the likeliest one, so that the caller can say which columns there are
        seen = seen or list(islice(_rows(copy(lines), path, separators[0]), 1))  # raises, or finds no row
        header = next((row for row in seen if row.is_like_header), seen[0] if seen else None)
    return header._replace(separator=NO_SEPARATOR) if header and len(header.cells) == 1 else header


def _rows(lines: Iterable[Line], path: StrPath, separator: str) -> Iterator[Row]:
    """The rows that are not blank. Cells lose the spaces at their ends, as lines of text do."""
    start = length = 0

    def texts() -> Iterator[str]:
        nonlocal start, length
        for number, text in lines:
            if not start and STATED_SEPARATOR.fullmatch(text):
                continue
            start = start or number
            if (length := length + len(text)) > MAX_LINE_LENGTH:
                raise csv.Error(f"over {MAX_LINE_LENGTH:,} characters")
            yield text

    try:
        for cells in split_rows(texts(), separator, trim=True):
            if any(cell.strip() for cell in cells):
                yield Row(start, [cell.rstrip(" \t\xa0") for cell in cells], separator)
            start = length = 0
    except csv.Error as error:
        cause = str(error).replace(NO_SEPARATOR, ",")
        raise _RowError(
            f"{path}, line {start}: not a row of a table ({cause}); a cell that starts with a quote must "
            "end with one, and quotes inside it are doubled"
        ) from None
