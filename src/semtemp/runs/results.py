"""Results, and the output file that a killed run resumes."""

import json
import os
import reprlib
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from semtemp._util.files import naming, replacing, scratch_database, to_json
from semtemp.engine.requests import Request
from semtemp.runs.cells import BINARY_SUFFIXES, RUN_FIELD
from semtemp.runs.layouts import INDEX_FIELDS, Layout, Record, Span, is_cut_header, layout_of

__all__ = ["SOURCE_SETTING", "Record", "ResultFile", "open_results", "record"]

FORMAT_VERSION = 1
SOURCE_SETTING = "candidates"  # the one setting that differs between rows: a digest of what the row came from
_PLACES = "(prompt, sample, offset, size, PRIMARY KEY (prompt, sample)) WITHOUT ROWID"


def record(request: Request, result: Record, run: Record) -> Record:
    """One row: the prompt, its `result`, the prompt's other fields and the run's settings."""
    prompt = request.prompt
    line = {"prompt_index": request.prompt_index, "sample_index": request.sample_index, "prompt": prompt.text}
    if not isinstance(prompt.content, str):
        line["messages"] = prompt.content
    line |= result
    for name, value in prompt.fields.items():
        kept = "input_messages" if name == "messages" and value is not None else name
        while kept in line or kept == RUN_FIELD or (kept != name and kept in prompt.fields):
            kept = f"input_{kept}"
        line[kept] = value
    return line | {RUN_FIELD: {"version": FORMAT_VERSION, **run}}


class ResultFile:
    """Rows are appended as they finish, and sorted when the run ends. The file is its own checkpoint."""

    def __init__(self, path: Path) -> None:
        self._path, self._is_file = path, path.is_file()
        self._layout = layout_of(path)
        self._file = path.open("ab", buffering=0)
        self.run: Record | None = None  # the settings of the rows that were already there
        self._count, self._last, self._is_sorted = 0, (-1, -1), True
        # Results' fields that are newer than the file, whose rows hold a prompt's own field under that name.
        self._taken: set[str] = set()
        self._index = scratch_database(f"CREATE TABLE rows {_PLACES}")

    def __len__(self) -> int:
        return self._count

    def check_run(self, run: Record) -> None:
        """Refuse to mix the results of different settings."""
        if self.run is None:
            return
        now = _shared(json.loads(to_json(run)))
        for name in {**self.run, **now}:
            if self.run.get(name) != now.get(name):
                raise ValueError(
                    f"{self._path} holds results with {name}={self.run.get(name)}, and this run has "
                    f"{now.get(name)}; repeat the earlier settings to resume, or name another output file"
                )

    def rows(self) -> Iterator[Record]:
        """Stream the rows that are there, in the file's order; don't write meanwhile.

        Text is exactly as it was given to `write`. A table has no types: but for the indices and the run's
        settings, each value comes back as the text of its cell, which is empty for null or a missing field.
        """
        if self._is_file and self._count:
            yield from (self._layout.decode(span.data) for span in self._layout.spans(self._path))

    def values_of(self, field: str) -> Iterator[Any]:
        """Each row's list or object in this field, also from a table."""
        for row in self.rows():
            yield json.loads(row[field]) if isinstance(row[field], str) else row[field]

    def unfinished(
        self,
        requests: Iterable[Request],
        result_fields: Collection[str],
        check: Callable[[Request, Record], None] | None = None,
    ) -> Iterator[Request]:
        """The requests that have no row yet. Prompts that differ from their rows, or are gone, are refused.

        A row's fields are the prompt's, but for `result_fields`. `check` sees a row of each earlier prompt.
        """
        if self.run is None:
            yield from requests
            return
        current = -1
        for request in requests:
            if request.prompt_index != current:
                current = request.prompt_index
                if found := self._first("prompt = ?", current):
                    stored = self._layout.decode(self._bytes_at(*found))
                    self._check_prompt(request, stored, result_fields)
                    if check:
                        check(request, stored)
            if not self._first("prompt = ? AND sample = ?", current, request.sample_index):
                yield request
        if found := self._first("prompt > ?", current):
            span = next(span for span in self._layout.spans(self._path) if span.offset == found[0])
            prompt = self._layout.decode(span.data)["prompt"]
            raise ValueError(
                f"{self._path}, line {span.line}: holds a result of {reprlib.repr(prompt)}, which is past "
                f"the last of this run's {current + 1:,} prompts; put it back, or name another output file"
            )

    def name_for(self, result_field: str) -> str:
        return f"output_{result_field}" if result_field in self._taken else result_field

    def write(self, row: Record) -> None:
        if (layout := self._layout.widened(row)) is not self._layout:
            self._change_layout(layout)
        data = self._layout.encode(row)
        self._note(row, self._append(data), len(data))

    def finish(self) -> None:
        if not self._is_file:
            return
        with naming(self._path):
            os.fsync(self._file.fileno())
        if not self._is_sorted:
            self._rewrite(self._layout)

    def close(self) -> None:
        self._file.close()
        self._index.close()

    def read(self) -> None:
        """Take in the rows that are there, and drop a last one that a kill cut short."""
        if is_cut_header(self._path):
            self._file.truncate(0)
            self._layout = layout_of(self._path)
        size = self._path.stat().st_size
        for span in self._layout.spans(self._path):
            try:
                self._take(span)
            except (
                AttributeError,
                LookupError,
                OverflowError,
                RecursionError,
                TypeError,
                ValueError,
            ) as error:
                is_last = span.offset + len(span.data) == size
                if is_last and not isinstance(error, _OtherRunError) and self._layout.is_cut(span.data):
                    self._file.truncate(span.offset)
                    return
                raise ValueError(
                    f"{self._path}, line {span.line}: {_cause(error)}, or name another output file"
                ) from None

    def _take(self, span: Span) -> None:
        row = self._layout.decode(span.data)
        run = _shared(row[RUN_FIELD])
        if (version := run.pop("version")) != FORMAT_VERSION:
            raise _OtherRunError(f"format version {version} needs a newer semtemp")
        key = [int(row[name]) for name in INDEX_FIELDS]
        if "prompt" not in row:
            raise KeyError("prompt")
        if self.run not in (None, run) or self._first("prompt = ? AND sample = ?", *key):
            raise _OtherRunError("a repeated result, or one from a run with other settings")
        missing = b""
        if not span.data.endswith(b"\n") and span.offset + len(span.data) == self._path.stat().st_size:
            self._append(missing := b"\n" if span.data.endswith(b"\r") else self._layout.ending)
        self.run = run
        self._note(row, span.offset, len(span.data + missing))

    def _check_prompt(self, request: Request, stored: Record, result_fields: Collection[str]) -> None:
        shared = {*result_fields} & request.prompt.fields.keys() & stored.keys()
        self._taken |= {name for name in shared if f"input_{name}" not in stored}
        result_fields = list(map(self.name_for, result_fields))
        now = record(request, {name: None for name in result_fields if name in stored}, {})
        unchecked = {*INDEX_FIELDS, RUN_FIELD, *(name for name in result_fields if name in stored)}
        for name in now | stored:
            if name not in unchecked and not self._layout.holds(stored, name, now):
                here, there = (reprlib.repr(one[name]) if name in one else "missing" for one in (now, stored))
                raise ValueError(
                    f"{request.prompt.where} differs from the prompt whose results {self._path} holds: "
                    f"{name!r} is {here} here and {there} there; resume with the same prompts, or name "
                    "another output file"
                )

    def _first(self, condition: str, *values: int) -> tuple[int, int] | None:
        """The offset and size of the first row that meets the condition."""
        query = f"SELECT offset, size FROM rows WHERE {condition} ORDER BY prompt, sample LIMIT 1"
        found: tuple[int, int] | None = self._index.execute(query, values).fetchone()
        return found

    def _bytes_at(self, offset: int, size: int) -> bytes:
        with self._path.open("rb", buffering=0) as file:
            file.seek(offset)
            return file.read(size)

    def _note(self, row: Record, offset: int, size: int) -> None:
        key = int(row["prompt_index"]), int(row["sample_index"])
        if self._is_file:
            self._index.execute("INSERT INTO rows VALUES (?, ?, ?, ?)", (*key, offset, size))
        self._count, self._is_sorted, self._last = self._count + 1, self._is_sorted and key > self._last, key

    def _append(self, data: bytes) -> int:
        """Returns the offset at which it went."""
        end = os.fstat(self._file.fileno()).st_size
        with naming(self._path):
            try:
                while data:
                    data = data[self._file.write(data) :]
            except BaseException:
                with suppress(OSError):
                    self._file.truncate(end)  # leave no half row
                raise
        return end

    def _change_layout(self, layout: Layout) -> None:
        if not self._layout.header:
            self._append(layout.header)
        elif self._is_file:
            self._rewrite(layout)
        else:
            raise ValueError(f"{self._path} is a pipe, so its table can't gain a column; name a file")
        self._layout = layout

    def _rewrite(self, layout: Layout) -> None:
        """Write the rows again in order, as they are unless the layout is new."""
        self._file.close()  # Windows replaces no open file
        places = "SELECT prompt, sample, offset, size FROM rows ORDER BY prompt, sample"
        self._index.execute(f"CREATE TABLE moved {_PLACES}")
        with replacing(self._path) as target, self._path.open("rb") as source:
            target.write(layout.header)
            for prompt, sample, offset, size in self._index.execute(places):
                source.seek(offset)
                data = source.read(size)
                if layout is not self._layout:
                    data = layout.encode(self._layout.decode(data))
                place = prompt, sample, target.tell(), len(data)
                self._index.execute("INSERT INTO moved VALUES (?, ?, ?, ?)", place)
                target.write(data)
                self._last = prompt, sample
        self._index.executescript("DROP TABLE rows; ALTER TABLE moved RENAME TO rows")
        self._file, self._is_sorted = self._path.open("ab", buffering=0), True


class _OtherRunError(ValueError):
    pass


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "not UTF-8 text; save it as UTF-8"
    cause = error if isinstance(error, _OtherRunError) else "not one of semtemp's results"
    return f"{cause}; remove it"


def _shared(run: Record) -> Record:
    return {name: value for name, value in run.items() if name != SOURCE_SETTING}


@contextmanager
def open_results(path: Path) -> Iterator[ResultFile]:
    """The results at `path`, which is created if need be, and locked against other runs."""
    if path.suffix.lower() in BINARY_SUFFIXES and not path.exists():
        raise ValueError(f"semtemp writes no {path.suffix} files; name a .csv, .tsv or .jsonl file")
    with ExitStack() as stack:
        if not path.exists():
            path.touch()
        if is_file := path.is_file():  # a pipe or a device can't be resumed
            stack.enter_context(_locked(path))
        try:
            results = stack.enter_context(closing(ResultFile(path)))
            if is_file:
                results.read()
            yield results
        except sqlite3.OperationalError as error:
            raise ValueError(f"no room for an index of {path} in the temporary folder: {error}") from error


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    real = path.resolve()
    lock = FileLock(real.with_name(f".{real.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(f"another run is writing {path}; wait for it, or name another file") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes it on release
            Path(lock.lock_file).unlink()
        lock.release()
