"""A record as a row of results, and back."""

import json
from collections.abc import Callable
from contextlib import suppress
from operator import methodcaller
from typing import Any

from semtemp.records.schemas import Schema
from semtemp.runs.cells import RUN_FIELD
from semtemp.runs.layouts import INDEX_FIELDS
from semtemp.runs.results import Record

WHOLE = "record"  # the field that holds a record, where it is not spread over columns
TAKEN = (*INDEX_FIELDS, "prompt", "messages", RUN_FIELD)


class Columns:
    """A record as the fields of a row: one for each property in a table, and otherwise one for all."""

    def __init__(self, schema: Schema, is_table: bool) -> None:
        self._schema, self._names = schema, dict[str, str]()
        for name in schema.properties if is_table else ():
            column = name
            while column in TAKEN or (column != name and column in schema.properties):
                column = f"{WHOLE}_{column}"
            self._names[column] = name

    @property
    def getters(self) -> dict[str, Callable[[Any], Any]]:
        getters = {column: methodcaller("get", name) for column, name in self._names.items()}
        return {**getters} or {WHOLE: lambda record: record}

    def record_in(self, row: Record, has_types: bool) -> Any:
        """Without types, each value is the text of its cell."""
        cells = {self._names.get(column, "value"): row.get(column) for column in self.getters}
        values = (
            cells if has_types else {name: self._value(name, cell) for name, cell in cells.items() if cell}
        )
        return values if self._names else values.get("value")

    def _value(self, name: str, cell: Any) -> Any:
        field = self._schema.fields.get(name)
        is_text = field and field.is_string and not (cell[0] in "[{" and field.is_item)
        with suppress(ValueError):
            return cell if is_text else json.loads(cell)
        return cell
