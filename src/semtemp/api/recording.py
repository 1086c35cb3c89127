"""A run of `records`: where they are drawn, their order, and their rows in a file."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from operator import methodcaller
from typing import Any

from semtemp.backends import open_model
from semtemp.core.decoding import Decoding
from semtemp.engine.requests import Request
from semtemp.engine.running import Engine
from semtemp.records.drawing import Drawing
from semtemp.records.plan import Plan, Table
from semtemp.records.schemas import Schema
from semtemp.runs.cells import RUN_FIELD
from semtemp.runs.layouts import INDEX_FIELDS
from semtemp.runs.results import Record
from semtemp.sampling.sampler import Sampler

WHOLE = "record"  # the field that holds a record, where it is not spread over columns
TAKEN = (*INDEX_FIELDS, "prompt", "messages", RUN_FIELD)


def local(engine: Engine, plan: Plan, sampler: Sampler, decoding: Decoding) -> Drawing:
    table = Table(plan, engine.tokenizer, sampler)
    return Drawing(table, engine.backend, decoding, partial(engine.loop, decoding.batch_size))


@contextmanager
def remote(url: str, name: str | None, tokenizer: str | None, plan: Plan, sampler: Sampler) -> Iterator[Any]:
    """The served model's name, its tokenizer, and a function from the decoding to the drawing."""
    from semtemp.engine.remote import stretches, vllm  # they need the server extra
    from semtemp.engine.remote.connection import open_connection

    with open_connection(url, vllm.KEY_VARIABLE) as connection:
        with connection.explaining():
            models = connection.runner.run(connection.models(name, "a vLLM server"))
        served = models[name or next(iter(models))]
        try:
            backend = open_model(tokenizer or getattr(served, "root", None) or served.id, device="cpu")
        except (OSError, ValueError) as error:
            raise ValueError(f"{error}; --tokenizer names a model with the server's tokenizer") from error
        backend.context_length = getattr(served, "max_model_len", None) or backend.context_length
        stretches.check_tokenizer(connection, served.id, backend)
        decoder = partial(stretches.Stretches, connection, served.id, backend)
        table = Table(plan, backend.tokenizer, sampler)
        yield served.id, backend.tokenizer, lambda decoding: Drawing(table, backend, decoding, decoder)


def in_order(found: Iterable[tuple[Request, Any]], n: int) -> Iterator[tuple[Request, Any]]:
    """Hold back each record until those before it have come, or the run has failed."""
    waiting: dict[int, tuple[Request, Any]] = {}
    due = 0
    try:
        for request, record in found:
            waiting[request.prompt_index * n + request.sample_index] = request, record
            while due in waiting:
                yield waiting.pop(due)
                due += 1
    except (OSError, ValueError):
        yield from (waiting[place] for place in sorted(waiting))
        raise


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
        field, kind = self._schema.fields.get(name), self._schema.properties.get(name, {})
        is_text = field and field.is_string and not (cell[0] in "[{" and kind != {**kind, "type": "string"})
        with suppress(ValueError):
            return cell if is_text else json.loads(cell)
        return cell
