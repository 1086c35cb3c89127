"""Reading CSV and TSV as spreadsheets save them."""

import reprlib
from collections.abc import Collection, Iterable, Iterator
from copy import copy
from itertools import islice, takewhile, tee, zip_longest

from semtemp._util.files import Line, StrPath, is_stream
from semtemp.runs.cells import RUN_FIELD, SEPARATORS, unguarded
from semtemp.runs.footers import without_footer
from semtemp.runs.table_rows import NO_SEPARATOR, STATED_SEPARATOR, Row, first_rows, read_rows

ROWS_COMPARED = 5  # below two possible headers, to see which of them they fit


def read_table(
    lines: Iterable[Line], path: StrPath, columns: Collection[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place and cells. The header is the row near the top that names some of `columns`."""
    [lines] = tee(lines, 1)
    if (header := _header(lines, path, columns)) is None:
        return
    names = [cell.strip() for cell in header.cells]
    if len(set(filter(None, names))) < len(header.names):
        twice = next(name for at, name in enumerate(names) if name and name in names[:at])
        raise ValueError(f"{path}, line {header.line}: two columns are named {twice!r}; rename one")
    are_results = RUN_FIELD in names
    title = first_rows(takewhile(lambda line: line[0] < header.line, copy(lines)), header.separator)
    is_fenced = sum(row.is_fence for row in title) % 2 == 1
    del title  # a copy of the lines would hold on to all of them
    rows = read_rows((line for line in lines if line[0] > header.end), path, header.separator)
    for row in without_footer(rows, header, path, is_fenced=is_fenced):
        where = f"{path}, line {row.line}"
        if any(extra := row.cells[len(names) :]):
            raise ValueError(
                f"{where}: has more cells than the header on line {header.line}, such as "
                f"{reprlib.repr(max(extra))}; put quotes around a cell that holds {header.separator!r}"
            )
        cells = map(unguarded, row.cells) if are_results else row.cells
        pairs = enumerate(zip_longest(names, cells, fillvalue=""), start=1)
        yield where, {name or f"column_{at}": cell for at, (name, cell) in pairs if name or cell}


def _header(lines: Iterator[Line], path: StrPath, columns: Collection[str]) -> Row | None:
    """Reads from copies of `lines`. A pipe is read one row past the header, or more where in doubt."""
    first = next((text for _, text in copy(lines) if text.strip()), "")
    stated = STATED_SEPARATOR.fullmatch(first)
    separators = stated[1] if stated else SEPARATORS
    readings = [first_rows(copy(lines), separator) for separator in separators]
    seen: list[Row] = []
    header, distance = None, 0
    for rows in zip_longest(*readings):
        ranked = sorted(filter(None, rows), key=lambda row: (-len(row.names), -len(row.cells)))
        found = next((row for row in ranked if row.named(columns)), None)
        distance += 1
        if found and (not header or _is_title(header, found, distance == 1, copy(lines), path, columns)):
            header, distance = found, 0
        elif header and is_stream(path):
            break
        seen += ranked
    if header is None:  # the likeliest one, so that the caller can say which columns there are
        seen = seen or list(islice(read_rows(copy(lines), path, separators[0]), 1))  # raises, or finds no row
        header = next((row for row in seen if row.is_like_header), seen[0] if seen else None)
    return header._replace(separator=NO_SEPARATOR) if header and len(header.cells) == 1 else header


def _is_title(
    upper: Row, lower: Row, is_next: bool, lines: Iterator[Line], path: StrPath, columns: Collection[str]
) -> bool:
    """Two rows name a column. Either `upper` is a title and `lower` the header, or `lower` is data."""
    if lower.line <= upper.end or (lower.names == upper.names and len(upper.names) > 1):
        return False
    if lower.named(columns) > upper.named(columns):
        return True
    is_apart = is_next and lower.line > upper.end + 1
    if not (is_apart or lower.is_like_header or (is_next and len(lower.names) == len(upper.names) == 1)):
        return False
    rows = first_rows((line for line in lines if line[0] > lower.end), lower.separator)
    below = list(islice(rows, ROWS_COMPARED))
    widths, is_prose = {len(row.cells) for row in below}, f"{lower.separator} " in lower.text
    if len(upper.cells) == 1 < len(lower.cells) and is_prose and not is_apart and widths <= {1}:
        return False
    is_wider = len(upper.names) < len(lower.names) and not is_prose
    if (
        is_next
        and widths == {len(lower.cells)}
        and (is_wider or (is_apart and below[0].line == lower.end + 1))
    ):
        return True
    raise ValueError(
        f"{path}: the header could be line {upper.line}, {reprlib.repr(upper.text.strip())}, or line "
        f"{lower.line}, {reprlib.repr(lower.text.strip())}; delete what is above the header, or if line "
        f"{lower.line} is data, give the column another name and use that in a template"
    )
