"""Results as Parquet. That can't be appended to, so a run writes JSON Lines beside it, and converts them."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from semtemp._util.errors import require
from semtemp._util.files import check_writable, replacing
from semtemp.runs.cells import RUN_FIELD, as_text

ROWS_AT_ONCE = 10_000


def is_parquet(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".parquet"


def journal_of(path: Path) -> Path:
    """The file that the run writes and resumes."""
    require("pyarrow", "parquet")
    check_writable(path)
    journal = path.with_name(f"{path.name}.jsonl")
    if path.exists() and not journal.exists():
        raise ValueError(
            f"{path} exists, and can be resumed only with {journal.name}; name another output file"
        )
    return journal


def convert(journal: Path, path: Path) -> None:
    """A column whose values have no one type is written as text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    found: dict[str, list[Any]] = {}
    for rows in _batches(journal):
        for name in dict.fromkeys(name for row in rows for name in row):
            try:
                kind = pa.array([row.get(name) for row in rows]).type
            except (OverflowError, pa.ArrowException):
                kind = None
            found.setdefault(name, []).append(kind)
    kinds = {name: None if name == RUN_FIELD else _common(some) for name, some in found.items()}
    schema = pa.schema({name: kind or pa.string() for name, kind in kinds.items()})
    with replacing(path) as file, pq.ParquetWriter(file, schema) as writer:
        for rows in _batches(journal):
            columns = {
                name: [
                    one if kind or one is None else as_text(one) for one in (row.get(name) for row in rows)
                ]
                for name, kind in kinds.items()
            }
            writer.write_table(pa.table(columns, schema))


def _common(kinds: list[Any]) -> Any:
    import pyarrow as pa

    if None in kinds:
        return None
    try:
        kind = (
            pa.unify_schemas([pa.schema({"": one}) for one in kinds], promote_options="permissive")
            .field(0)
            .type
        )
    except pa.ArrowException:
        return None
    return None if "struct<>" in str(kind) else kind  # Parquet has no empty objects


def _batches(journal: Path) -> Iterator[list[dict[str, Any]]]:
    with journal.open(encoding="utf-8-sig") as lines:
        while rows := list(map(json.loads, islice(filter(str.strip, lines), ROWS_AT_ONCE))):
            yield rows
