"""Results as JSON Lines, and the output file that a killed run resumes."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from semtemp._util.files import naming, replacing
from semtemp.engine.requests import Request

FORMAT_VERSION = 1
RUN_FIELD = "semtemp"
LINE_START = b'{"prompt_index": '
MAX_LINE_BYTES = 1 << 28

Record = dict[str, Any]


def record(request: Request, result: Record, run: Record) -> Record:
    """One line: the prompt, its `result`, the prompt's other fields and the run's settings."""
    prompt = request.prompt
    line = {"prompt_index": request.prompt_index, "sample_index": request.sample_index, "prompt": prompt.text}
    if not isinstance(prompt.content, str):
        line["messages"] = prompt.content
    line |= result
    for name, value in prompt.fields.items():
        kept = name
        while kept in line or kept == RUN_FIELD or (kept != name and kept in prompt.fields):
            kept = f"input_{kept}"
        line[kept] = value
    return line | {RUN_FIELD: {"version": FORMAT_VERSION, **run}}


class ResultFile:
    """Lines are appended as they finish, and sorted when the run ends. The file is its own checkpoint."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self.run: Record | None = None  # the settings of the lines that were already there
        self._offsets: dict[tuple[int, int], int] = {}  # by prompt and sample, in the file's order
        self._prompts: dict[int, int] = {}  # a hash of each earlier prompt
        if path.is_file():
            self._read()

    def __len__(self) -> int:
        return len(self._offsets)

    def check_run(self, run: Record) -> None:
        """Refuse to mix the results of different settings."""
        earlier, now = self.run or run, json.loads(json.dumps(run))
        for name in {**earlier, **now}:
            if self.run and earlier.get(name) != now.get(name):
                raise ValueError(
                    f"{self._path} holds results with {name}={earlier.get(name)}, and this run has "
                    f"{now.get(name)}; repeat the earlier settings to resume, or name another output file"
                )

    def unfinished(self, requests: Iterable[Request]) -> Iterator[Request]:
        for request in requests:
            earlier = self._prompts.get(request.prompt_index)
            if earlier is not None and earlier != _prompt_hash(record(request, {}, {})):
                raise ValueError(
                    f"{request.prompt.where} differs from the prompt whose results {self._path} holds; "
                    "resume with the same prompts, or name another output file"
                )
            if (request.prompt_index, request.sample_index) not in self._offsets:
                yield request

    def write(self, line: Record) -> None:
        data = json.dumps(line).encode() + b"\n"
        end = os.fstat(self._file.fileno()).st_size
        with naming(self._path):
            try:
                while data:
                    data = data[self._file.write(data) :]
            except BaseException:
                with suppress(OSError):
                    self._file.truncate(end)  # leave no half line
                raise
        self._offsets[line["prompt_index"], line["sample_index"]] = end

    def finish(self) -> None:
        if not self._path.is_file():
            return
        with naming(self._path):
            os.fsync(self._file.fileno())
        self._file.close()
        if (order := sorted(self._offsets)) != list(self._offsets):
            with replacing(self._path) as target, self._path.open("rb") as source:
                for key in order:
                    source.seek(self._offsets[key])
                    target.write(source.readline().removeprefix(b"\xef\xbb\xbf"))

    def _read(self) -> None:
        with self._path.open("rb") as file:
            offset = 0
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), start=1):
                try:
                    if line.strip():
                        self._note(json.loads(line), offset)
                except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
                    if (
                        line.endswith(b"\n")
                        or file.peek()
                        or not LINE_START.startswith(line[: len(LINE_START)])
                    ):
                        cause = error if isinstance(error, _OtherRunError) else "not one of semtemp's results"
                        raise ValueError(
                            f"{self._path}, line {number}: {cause}; remove it, or name another output file"
                        ) from None
                    self._file.truncate(offset)  # a kill cut the last line short
                    return
                offset += len(line)
                if not line.endswith(b"\n"):
                    self._file.write(b"\n")
                    return

    def _note(self, line: Record, offset: int) -> None:
        run = dict(line[RUN_FIELD])
        if (version := run.pop("version")) != FORMAT_VERSION:
            raise _OtherRunError(f"format version {version} needs a newer semtemp")
        key = int(line["prompt_index"]), int(line["sample_index"])
        if key in self._offsets or self.run not in (None, run):
            raise _OtherRunError("a repeated result, or one from a run with other settings")
        self.run, self._offsets[key], self._prompts[key[0]] = run, offset, _prompt_hash(line)


class _OtherRunError(ValueError):
    pass


def _prompt_hash(line: Record) -> int:
    return hash(json.dumps([line["prompt"], line.get("messages")], sort_keys=True))


@contextmanager
def open_results(path: Path) -> Iterator[ResultFile]:
    """The results at `path`, which is created if need be, and locked against other runs."""
    real = path.resolve()
    with path.open("ab", buffering=0) as file:
        if not path.is_file():  # a pipe or a device can't be resumed
            yield ResultFile(path, file)
            return
        lock = FileLock(real.with_name(f".{real.name}.lock"), timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise ValueError(f"another run is writing {path}; wait for it, or name another file") from None
        try:
            yield ResultFile(path, file)
        finally:
            with suppress(OSError):  # Windows removes it on release
                Path(lock.lock_file).unlink()
            lock.release()
