"""How results lie in a file: as JSON Lines, or as a table."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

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

MAX_ROW_LENGTH = 1 << 28
MAX_COLUMNS = 2_000
INDEX_FIELDS = ("prompt_index", "sample_index")
BYTE_ORDER_MARK = "\ufeff"

Record = dict[str, Any]


class Span(NamedTuple):
    """A row as it stands in the file."""

    line: int
    offset: int  # in bytes
    data: bytes


class JsonLines:
    header = b""
    ending = b"\n"

    def spans(self, path: Path) -> Iterator[Span]:
        offset = 0
        for number, line in enumerate(_lines(path), start=1):
            if (text := line.removeprefix(BYTE_ORDER_MARK)).strip():
                yield Span(number, offset + len(_bytes(line)) - len(data := _bytes(text)), data)
            offset += len(_bytes(line))

    def encode(self, record: Record) -> bytes:
        return to_json(record).encode() + self.ending

    def decode(self, data: bytes) -> Record:
        return dict(json.loads(data))

    def is_cut(self, data: bytes) -> bool:
        """Whether a kill could have left these last bytes, which are no whole row."""
        start = b'{"prompt_index": '
        return not data.endswith(b"\n") and start.startswith(data[: len(start)])

    def holds(self, stored: Record, name: str, record: Record) -> bool:
        """Whether a stored row has the record's value in this field. Earlier releases stored NaN."""
        return (name in stored) == (name in record) and (
            _canonical(stored.get(name)) == _canonical(record.get(name))
        )

    def widened(self, record: Record) -> "Layout":
        return self


class Table:
    """CSV or TSV. The run's settings are the last column, so a row that has them whole is whole."""

    ending = b"\r\n"

    def __init__(self, separator: str, columns: list[str], header: bytes | None = None) -> None:
        self._separator, self._columns = separator, columns
        # Without the mark, Excel reads UTF-8 as a local encoding.
        self.header = BYTE_ORDER_MARK.encode() + self._row(columns) if header is None else header

    @classmethod
    def found_in(cls, path: Path) -> "Table | None":
        """The table whose header is near the top of the file, where a spreadsheet may have changed it."""
        ours = {plain_name(name): name for name in (*INDEX_FIELDS, "prompt", RUN_FIELD)}
        for separator in SEPARATORS:
            for span in islice(_table_spans(path, separator), MAX_TITLE_ROWS + 1):
                try:
                    names = _cells(span.data.removeprefix(BYTE_ORDER_MARK.encode()), separator)
                except ValueError:
                    continue
                if ours.keys() <= set(map(plain_name, names)) and span.data.endswith((b"\n", b"\r")):
                    for plain, name in ours.items():
                        if name not in names:
                            names[list(map(plain_name, names)).index(plain)] = name
                    with path.open("rb") as file:
                        return cls(separator, names, file.read(span.offset + len(span.data)))
        return None

    def spans(self, path: Path) -> Iterator[Span]:
        blank = f'{self._separator} "\r\n'.encode()
        for span in _table_spans(path, self._separator):
            if span.offset >= len(self.header) and span.data.strip(blank):
                yield span

    def encode(self, record: Record) -> bytes:
        return self._row([record.get(name) for name in self._columns])

    def decode(self, data: bytes) -> Record:
        cells = _cells(data, self._separator)
        if any(cells[len(self._columns) :]):
            raise ValueError("more cells than columns")
        record: Record = dict(zip(self._columns, cells, strict=False))
        return record | {name: json.loads(record[name]) for name in (*INDEX_FIELDS, RUN_FIELD)}

    def is_cut(self, data: bytes) -> bool:
        if not self._columns:
            return False
        is_open = data.count(b'"') % 2 == 1 or not data.endswith((b"\n", b"\r"))
        return is_open and (data[:1].isdigit() or self._columns[0] != INDEX_FIELDS[0])

    def holds(self, stored: Record, name: str, record: Record) -> bool:
        """A spreadsheet may have changed line ends, and respelled true and 1.0."""
        cell, value = stored.get(name, ""), record.get(name)
        if isinstance(value, bool):
            return bool(cell.lower() == as_text(value))
        if isinstance(value, float) and cell == as_text(value).removesuffix(".0"):
            return True
        return bool(cell.replace("\r\n", "\n") == as_text(value).replace("\r\n", "\n"))

    def widened(self, record: Record) -> "Layout":
        """The table with a column for each of the record's fields. It is not rewritten for an empty one."""
        known = {
            *self._columns,
            RUN_FIELD,
            *(name for name in record if self._columns and record[name] is None),
        }
        if not (new := [name for name in record if name not in known]):
            return self
        columns = [*(name for name in self._columns if name != RUN_FIELD), *new, RUN_FIELD]
        if len(columns) > MAX_COLUMNS:
            raise ValueError(f"the results have over {MAX_COLUMNS:,} fields; name a .jsonl file for them")
        return Table(self._separator, columns)

    def _row(self, values: list[Any]) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=self._separator).writerow(guarded(as_text(value)) for value in values)
        return text.getvalue().encode()


Layout = JsonLines | Table


def layout_of(path: Path) -> Layout:
    """A table if the name says so, unless an earlier release filled the file with JSON Lines."""
    if (separator := SEPARATOR_OF_SUFFIX.get(path.suffix.lower())) is None:
        return JsonLines()
    if not path.is_file():
        return Table(separator, [], b"")
    first = next(JsonLines().spans(path), None)
    if first and first.data.lstrip().startswith(b"{"):
        return JsonLines()
    return Table.found_in(path) or Table(separator, [], b"")


def is_cut_header(path: Path) -> bool:
    """Whether the file is only the start of a table's header."""
    if (separator := SEPARATOR_OF_SUFFIX.get(path.suffix.lower())) is None:
        return False
    start = (BYTE_ORDER_MARK + separator.join([*INDEX_FIELDS, "prompt"])).encode()
    spans = list(islice(_table_spans(path, separator), 2))
    return len(spans) == 1 and start.startswith(spans[0].data[: len(start)])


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
    return json.dumps(json.loads(to_json(value)), sort_keys=True)
