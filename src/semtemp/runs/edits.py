"""Telling a person's edit of a row, which is kept, from a spreadsheet's damage, which is undone."""

import json
import re
import reprlib
from collections.abc import Callable

from semtemp.runs.cells import RUN_FIELD
from semtemp.runs.layouts import Layout, Table
from semtemp.runs.rows import INDEX_FIELDS, Record

Check = Callable[[Record], object]  # raises a ValueError for a row that the command could not have made

_NUMBER_OR_DATE = re.compile(r"[\W_]*\d[\d\W_eETZ]*")
_SHORT_INTEGER = re.compile(r"0|-?[1-9]\d{0,10}")  # which every spreadsheet leaves alone
EXACT_DIGITS = 15


def merged(made: Record, found: Record, layout: Layout, check: Check) -> tuple[Record, str | None]:
    """The row as it was `made` with the edits in `found`, and what is wrong with any that are left out."""
    edits, added, fault = {}, {}, None
    for name in made | found:
        if name not in found:
            fault = fault if made[name] is None else f"{reprlib.repr(name)} is missing"
        elif name in (*INDEX_FIELDS, RUN_FIELD) or layout.holds(found, name, made):
            continue
        elif name not in made:
            added[name] = found[name]
        elif isinstance(layout, Table) and _is_converted(made[name], found[name]):
            was, now = reprlib.repr(made[name]), reprlib.repr(found[name])
            fault = f"{was} has become {now} in {reprlib.repr(name)}"
        else:
            edits[name] = found[name]
    try:
        if edits:
            check(made | edits)
    except ValueError as error:
        edits, fault = {}, str(error)
    return made | edits | added, fault


def _is_converted(value: object, cell: str) -> bool:
    """Whether the cell is what a spreadsheet makes of the value, as 5 of "05" or 1/2/2020 of a date."""
    if value is None or not cell:
        return False
    if not isinstance(value, str):
        try:
            return isinstance(json.loads(cell.lower()), str)
        except (RecursionError, ValueError):
            return True
    in_old_encoding = value.encode("cp1252", "replace").decode("cp1252")
    if cell == in_old_encoding or cell.strip() == value or cell == value.upper() in ("TRUE", "FALSE"):
        return True
    if not _NUMBER_OR_DATE.fullmatch(value) or _SHORT_INTEGER.fullmatch(value):
        return False
    # A person who corrects a number or a date keeps its pattern.
    is_rounded = len(value) > EXACT_DIGITS and cell == value[:EXACT_DIGITS].ljust(len(value), "0")
    return is_rounded or (bool(re.search(r"\d", cell)) and _pattern(cell) != _pattern(value))


def _pattern(text: str) -> str:
    return re.sub(r"\d", "0", text)
