"""How results lie in a file: as JSON Lines, as a table, or as Parquet."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, product, zip_longest
from pathlib import Path
from typing import NamedTuple

from semtemp._util.files import to_json
from semtemp.runs.cells import (
    MAX_TITLE_ROWS,
    RUN_FIELD,
    SEPARATOR_OF_SUFFIX,
    SEPARATORS,
    as_text,
    guarded,
    split_rows,
    unguarded,
)
from semtemp.runs.names import plain_name
from semtemp.runs.parquet import Parquet, is_parquet
from semtemp.runs.rows import INDEX_FIELDS, MALFORMED, NO_RESULT, Found, Record, checked

MAX_ROW_LENGTH = 1 << 28
MAX_COLUMNS = 2_000
BYTE_ORDER_MARK = "\ufeff"
SHOWN_PRECISION = 1e-8  # a spreadsheet saves a number with the digits that it shows


class Span(NamedTuple):
    """A row as it stands in the file."""

    line: int
    offset: int  # in bytes
    data: bytes


class JsonLines:
    header = b""
    is_in_order = True

    def read(self, path: Path) -> Iterator[Found]:
        start = b'{"prompt_index": '
        for number, line in enumerate(_lines(path), start=1):
            if not (data := _bytes(line.removeprefix(BYTE_ORDER_MARK))).strip():
                continue
            where = f"line {number}"
            try:
                yield Found(where, checked(json.loads(data.decode())), data=data.rstrip() + b"\n")
            except MALFORMED as error:
                is_cut = not data.endswith((b"\n", b"\r")) and start.startswith(data[: len(start)])
                yield Found(where, {}, _cause(error), is_cut)

    def encode(self, record: Record) -> bytes:
        return to_json(record).encode() + b"\n"

    def holds(self, stored: Record, name: str, record: Record) -> bool:
        """Whether a stored row has the record's value in this field. Earlier releases stored NaN."""
        return (name in stored) == (name in record) and (
            _canonical(stored.get(name)) == _canonical(record.get(name))
        )

    def widened(self, record: Record) -> "JsonLines":
        return self

    def emptied(self) -> "JsonLines":
        return self


class Table:
    """CSV or TSV. The run's settings are the last column, so a row that has them whole is whole."""

    def __init__(self, separator: str, columns: list[str], title: bytes = b"") -> None:
        self._separator, self.columns, self._title = separator, columns, title
        # Without the mark, Excel reads UTF-8 as a local encoding.
        self.header = (title or BYTE_ORDER_MARK.encode()) + self._row(columns) if columns else b""
        self.is_in_order = True  # false if a sort has put the header among the rows

    @classmethod
    def found_in(cls, path: Path, known: Iterable[str]) -> "Table | None":
        """The table in a file that a spreadsheet may have saved again, with `known` names respelled."""
        for most, separator in product([MAX_TITLE_ROWS + 1, None], SEPARATORS):
            for span in islice(_table_spans(path, separator), most):
                if (names := _header_in(span, separator)) is None:
                    continue
                for name in (*INDEX_FIELDS, "prompt", RUN_FIELD, *known):
                    if name not in names and plain_name(name) in (plain := list(map(plain_name, names))):
                        names[plain.index(plain_name(name))] = name
                columns = [
                    name if name and name not in names[:at] else f"column_{at + 1}"
                    for at, name in enumerate(names)
                ]
                table = cls(separator, columns)
                top = islice(_table_spans(path, separator), MAX_TITLE_ROWS + 1)
                above = (table._found(one) for one in top if one.offset < span.offset)
                table.is_in_order = most is not None and all(one.fault for one in above)
                if table.is_in_order:
                    with path.open("rb") as file:
                        table._title = file.read(span.offset)
                    table.header = table._title + span.data.rstrip(b"\r\n") + b"\r\n"
                return table
        return None

    def read(self, path: Path) -> Iterator[Found]:
        blank, size = f'{self._separator} "\r\n{BYTE_ORDER_MARK}'.encode(), path.stat().st_size
        for span in _table_spans(path, self._separator):
            if span.offset < len(self._title) or not span.data.strip(blank):
                continue
            if not (found := self._found(span)).fault:
                yield found
            elif not _header_in(span, self._separator):  # tables that were joined repeat it
                yield found._replace(is_cut=span.offset + len(span.data) == size and self._is_cut(span))

    def encode(self, record: Record) -> bytes:
        return self._row([record.get(name) for name in self.columns])

    def holds(self, stored: Record, name: str, record: Record) -> bool:
        """A spreadsheet may have changed line ends, and respelled true and 1.0."""
        cell, value = as_text(stored.get(name)), record.get(name)
        if isinstance(value, bool):
            return cell.lower() == as_text(value)
        with suppress(OverflowError, ValueError):
            if isinstance(value, float) and math.isclose(float(cell), value, rel_tol=SHOWN_PRECISION):
                return True
        return cell.replace("\r\n", "\n") == as_text(value).replace("\r\n", "\n")

    def widened(self, record: Record) -> "Table":
        """The table with a column for each of the record's fields. It is not rewritten for an empty one."""
        known = {
            *self.columns,
            RUN_FIELD,
            *(name for name in record if self.columns and record[name] is None),
        }
        if not (new := [name for name in record if name not in known]):
            return self
        columns = [*(name for name in self.columns if name != RUN_FIELD), *new, RUN_FIELD]
        if len(columns) > MAX_COLUMNS:
            raise ValueError(f"the results have over {MAX_COLUMNS:,} fields; name a .jsonl file for them")
        return Table(self._separator, columns, self._title)

    def emptied(self) -> "Table":
        return Table(self._separator, [])

    def _found(self, span: Span) -> Found:
        where, data = f"line {span.line}", span.data.removeprefix(BYTE_ORDER_MARK.encode())
        try:
            cells = _cells(data, self._separator)
            if any(cells[len(self.columns) :]):
                raise ValueError("more cells than columns")
            row = checked(dict(zip_longest(self.columns, cells[: len(self.columns)], fillvalue="")))
        except MALFORMED as error:
            return Found(where, {}, _cause(error))
        return Found(where, row, data=data.rstrip(b"\r\n") + b"\r\n")

    def _is_cut(self, span: Span) -> bool:
        """Whether a kill could have left these last bytes, which are no whole row."""
        if not self.columns:
            start = (BYTE_ORDER_MARK + self._separator.join(INDEX_FIELDS)).encode()
            return span.offset == 0 and start.startswith(span.data[: len(start)])
        is_open = span.data.count(b'"') % 2 == 1 or not span.data.endswith((b"\n", b"\r"))
        return is_open and (span.data[:1].isdigit() or self.columns[0] != INDEX_FIELDS[0])

    def _row(self, values: Iterable[object]) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=self._separator).writerow(guarded(as_text(value)) for value in values)
        return text.getvalue().encode()


Layout = JsonLines | Table | Parquet


def layout_of(path: Path, known: Iterable[str] = ()) -> Layout:
    """As the name says, unless an earlier release filled a table's file with JSON Lines."""
    if is_parquet(path):
        return Parquet()
    if (separator := SEPARATOR_OF_SUFFIX.get(path.suffix.lower())) is None:
        return JsonLines()
    if not path.is_file():
        return Table(separator, [])
    if next(filter(None, (line.lstrip(f"{BYTE_ORDER_MARK} \t\r\n") for line in _lines(path))), "")[:1] == "{":
        return JsonLines()
    return Table.found_in(path, known) or Table(separator, [])


def _header_in(span: Span, separator: str) -> list[str] | None:
    """The names of the columns, if this is the header. One that ends a file and starts it was cut."""
    if b"index" in span.data.lower() and (span.offset or span.data.endswith((b"\n", b"\r"))):
        with suppress(ValueError):
            names = _cells(span.data.removeprefix(BYTE_ORDER_MARK.encode()), separator)
            if set(map(plain_name, INDEX_FIELDS)) <= set(map(plain_name, names)):
                return names
    return None


def _cause(error: Exception) -> str:
    return "not UTF-8 text; save it as UTF-8" if isinstance(error, UnicodeDecodeError) else NO_RESULT


def _lines(path: Path) -> Iterator[str]:
    """With their own ends. A kill can cut a character in two, so bytes that are not UTF-8 are kept."""
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        yield from iter(lambda: file.readline(MAX_ROW_LENGTH), "")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _table_spans(path: Path, separator: str) -> Iterator[Span]:
    """Every row, also a malformed or unfinished one."""
    taken: list[str] = []
    length = 0

    def lines() -> Iterator[str]:
        nonlocal length
        for line in _lines(path):
            taken.append(line)
            if (length := length + len(line)) > MAX_ROW_LENGTH:
                raise ValueError(f"{path} has a row of over {MAX_ROW_LENGTH:,} characters; name another file")
            yield line.removeprefix(BYTE_ORDER_MARK)

    rows, number, offset = split_rows(lines(), separator), 1, 0
    while True:
        with suppress(csv.Error):
            next(rows, None)
        if not taken:
            return
        yield Span(number, offset, data := _bytes("".join(taken)))
        number, offset, length = number + len(taken), offset + len(data), 0
        taken.clear()


def _cells(data: bytes, separator: str) -> list[str]:
    try:
        return list(map(unguarded, next(split_rows([data.decode()], separator), [])))
    except csv.Error as error:
        raise ValueError(error) from None


def _canonical(value: object) -> str:
    """Some tools write 1.0 as 1."""
    return json.dumps(json.loads(to_json(value), parse_float=_whole_if_so), sort_keys=True)


def _whole_if_so(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number
