"""Long work, done in the background and one piece at a time, so that the page can say what it waits for."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

T = TypeVar("T")

# Work that ends within this many seconds never shows as a wait.
PATIENCE = 0.3


class NotReadyError(Exception):
    """Says what is being done meanwhile."""


class Worker:
    """One thread does it all, because loading a model changes settings of torch that all threads share."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1)
        self._doing, self._since = "", 0.0

    def submit(self, description: str, work: Callable[[], T]) -> "Job[T]":
        def run() -> T:
            self._doing, self._since = description, time.monotonic()
            return work()

        return Job(self, description, self._executor.submit(run))

    @property
    def activity(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._since), 60)
        return f"{self._doing} ({minutes}:{seconds:02})"


class Job(Generic[T]):
    def __init__(self, worker: Worker, description: str, future: Future[T]) -> None:
        self.future, self._worker, self._description = future, worker, description

    def result(self) -> T:
        """What the work returned or raised, or else NotReadyError."""
        if wait([self.future], PATIENCE).done and not self.future.cancelled():
            return self.future.result()
        queued = "" if self.future.running() else f" Then: {self._description}."
        raise NotReadyError(f"{self._worker.activity}.{queued}")
