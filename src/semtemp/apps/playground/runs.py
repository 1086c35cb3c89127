"""Work that a button starts: it goes on in a thread of its own, and the page asks how far it has come."""

import secrets
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any, Generic, TypeAlias, TypeVar

from semtemp.apps.playground.jobs import NotReadyError

T = TypeVar("T")
# It yields its result so far, or text that says what it is doing.
Work: TypeAlias = Generator[T | str, None, None]

RUNS_KEPT = 64  # of each kind


class Run(Generic[T]):
    """`values` are those of the fields that it was started with."""

    def __init__(self, values: Sequence[Any], work: Work[T]) -> None:
        self.values = list(values)
        self.result: T | None = None
        self.error: Exception | None = None
        self.activity, self.is_stopped, self._has_ended = "Starting.", False, False
        self._lock = threading.Lock()
        threading.Thread(target=self._follow, args=(work,), daemon=True).start()

    @property
    def is_going(self) -> bool:
        return not (self.is_stopped or self._has_ended)

    def stop(self) -> None:
        """The result stays as it is now, although the work ends only when it next yields."""
        with self._lock:
            self.is_stopped = not self._has_ended

    def _follow(self, work: Work[T]) -> None:
        try:
            with closing(work):
                for news in work:
                    with self._lock:
                        if self.is_stopped:
                            return
                        if isinstance(news, str):
                            self.activity = news
                        else:
                            self.result, self.activity = news, ""
        except Exception as error:
            self.error = error
        with self._lock:
            self._has_ended = not self.is_stopped


class Runs(Generic[T]):
    """The latest runs of one kind. A browser tab holds the key of its own."""

    def __init__(self, work: Callable[..., Work[T]]) -> None:
        self._work, self._runs, self._lock = work, dict[str, Run[T]](), threading.Lock()

    def start(self, replaced: str, *values: Any) -> str:
        """The key of a new run, which takes the place of the browser tab's last."""
        with self._lock:
            if replaced in self._runs:
                self._runs.pop(replaced).stop()
            if len(self._runs) == RUNS_KEPT:
                self._runs.pop(next(iter(self._runs))).stop()
            self._runs[key := secrets.token_hex(16)] = Run(values, self._work(*values))
        return key

    def get(self, key: str) -> Run[T] | None:
        return self._runs.get(key)


def awaited(call: Callable[[], T]) -> Generator[str, None, T]:
    """For a run: `call()` once it is ready, and until then what it waits for."""
    while True:
        try:
            return call()
        except NotReadyError as waiting:
            yield str(waiting)
