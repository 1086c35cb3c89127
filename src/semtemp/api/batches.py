"""A run over many requests, whose results go to a file that the same run resumes, or else to the caller."""

import datetime
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from semtemp._util.progress import progress
from semtemp.answers.stored import Pools
from semtemp.core.decoding import Decoding
from semtemp.engine.requests import Request, fresh_seed
from semtemp.runs.edits import Check
from semtemp.runs.results import ResultFile, ResultPipe, open_results
from semtemp.runs.rows import SOURCE_SETTING, Record, record

Result = TypeVar("Result")


@dataclass(frozen=True)
class Batch:
    """Made by `open_batch`. What the user leaves open, a resumed run takes over from its file."""

    results: ResultFile | None
    seed: int
    pipe: ResultPipe | None = None

    @property
    def partition(self) -> str | None:
        """The digest of the partition that the run began with, if it is resumed and had one."""
        earlier = None if self.results is None else self.results.run
        return str(earlier["partition"]) if earlier and earlier.get("partition") else None

    def dated(self, decoding: Decoding, prints_date: bool) -> Decoding:
        """With the run's own day, if the chat template prints one, so that it reads the same tomorrow."""
        if decoding.date is not None or not prints_date or decoding.chat is False:
            return decoding
        earlier = None if self.results is None else self.results.run
        return replace(decoding, date=earlier.get("date") if earlier else datetime.date.today())

    def resume(self, settings: Record, check: Check) -> Iterator[Record]:
        """The rows that the file has already. This comes before `run`."""
        if self.results is None:
            return iter(())
        self.results.resume(settings, check)
        return self.results.rows()

    def run(
        self,
        title: str,
        settings: Record,
        requests: Iterable[Request],
        total: int | None,
        work: Callable[[Iterable[Request]], Iterable[tuple[Request, Result]]],
        fields: Mapping[str, Callable[[Result], Any]],
        show: Callable[[Request, Result, Record], None],
        pools: Pools | None = None,
    ) -> None:
        """Do what is not done yet. Each result's `fields` are written, or else it is shown with its line.

        `pools` holds the requests' candidates, if they came from a file.
        """
        results = self.results
        if results is not None:
            requests = results.unfinished(requests, fields, pools.check if pools else None)
        # On a terminal the results themselves show progress.
        is_tracked = total != 1 and (results is not None or self.pipe or not sys.stdout.isatty())
        with progress(title, total, len(results or ())) if is_tracked else nullcontext() as tracker:
            for request, result in work(requests):
                source = {SOURCE_SETTING: pools.digest(request.prompt_index)} if pools else {}
                named = str if results is None else results.name_for
                values = {named(name): get(result) for name, get in fields.items()}
                line = record(request, values, settings | source)
                if (output := self.pipe or results) is None:
                    show(request, result, line)
                else:
                    output.write(line)
                if tracker:
                    tracker.advance()


@contextmanager
def open_batch(output: Path | None, seed: int | None) -> Iterator[Batch]:
    if output and output.exists() and not output.is_file():
        with output.open("ab", buffering=0) as file:
            yield Batch(None, fresh_seed() if seed is None else seed, ResultPipe(output, file))
        return
    with open_results(output) if output else nullcontext() as results:
        if seed is None:
            seed = results.run["seed"] if results is not None and results.run else fresh_seed()
        yield Batch(results, seed)
        if results is not None:
            results.finish()
            print(f"{output} holds {len(results):,} results.", file=sys.stderr)
