"""The user's output file, which an editor may save, empty or delete at any moment."""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from semtemp._util.files import append_whole, naming, replacing
from semtemp.runs.journal import beside


class OutputFile:
    """Writes only over content that it knows. Anything else is first saved beside the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._status, self._digest = _status(path), _digest(path)  # of the content that it knows
        self._empty_copies: list[Path] = []

    @property
    def seems_changed(self) -> bool:
        """Takes no time, but misses a change that keeps the file's size and time."""
        return _status(self._path) != self._status

    @property
    def is_changed(self) -> bool:
        return _digest(self._path).digest() != self._digest.digest()

    def append(self, data: bytes) -> None:
        with naming(self._path), self._path.open("ab", buffering=0) as file:
            append_whole(file, data)
            self._digest.update(data)
            now = _status(file.fileno())
        if now and self._status and now[:2] == (self._status[0], self._status[1] + len(data)):
            self._status = now  # otherwise an editor came between, and the file goes on seeming changed

    @contextmanager
    def replacing(self, repair: str | None) -> Iterator[BinaryIO]:
        """The file's new content. `repair` says what that takes back of the content that is known."""
        temporary = beside(self._path, "tmp")
        temporary.unlink(missing_ok=True)  # a killed run's
        with replacing(self._path, temporary) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # now, so that no time passes between the last look and the replacement
            status, digest, before = _status(temporary), _digest(temporary), _status(self._path)
            if self.is_changed or _status(self._path) != before:
                self._save("was changed during the run, so it is written again with all the results")
            elif repair:
                self._save(repair)
        self._status, self._digest = status, digest

    def sync(self) -> None:
        with naming(self._path), self._path.open("ab") as file:
            os.fsync(file.fileno())

    def close(self) -> None:
        for copy in self._empty_copies:
            with suppress(FileNotFoundError):
                if copy.stat().st_size:
                    print(f"The version of {self._path} that you saved is in {copy}.", file=sys.stderr)
                else:
                    copy.unlink()

    def _save(self, cause: str) -> None:
        path, note = self._path, f"{self._path} {cause}."
        names = (f"{path.stem}.edited{f'-{at}' if at > 1 else ''}{path.suffix}" for at in count(1))
        copy = next(one for one in map(path.with_name, names) if not os.path.lexists(one))
        with suppress(FileNotFoundError):
            try:  # an editor that is still writing to the file then writes to the copy
                copy.hardlink_to(path.resolve())
            except OSError:
                shutil.copy2(path, copy)
            if copy.stat().st_size:
                note += f" Your version is saved as {copy}."
            else:
                self._empty_copies.append(copy)
        print(note, file=sys.stderr)


def _status(file: Path | int) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        status = os.stat(file)  # noqa: PTH116 (a path or a descriptor)
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _digest(path: Path) -> "hashlib._Hash":
    digest = hashlib.sha256()
    with suppress(FileNotFoundError), path.open("rb") as file:
        while block := file.read(1 << 15):
            digest.update(block)
    return digest
