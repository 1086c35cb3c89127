"""Whether `records` keeps the facts and varies the rest, on held-out tasks."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

import semtemp
from benchmarks.records import tables
from benchmarks.records.checkpoints import kept, with_interval
from benchmarks.records.lists import Lists
from benchmarks.records.tables import MEMORY, NO_MEMORY, TOP_P, Method
from benchmarks.records.tasks import HELD_OUT, TUNING, Task
from benchmarks.timing import print_table

PLAIN = [
    TOP_P,
    Method(settings={"temperature": 1.3, "top_p": 0.9}),
    *(
        Method(settings={"temperature": t, "min_p": p})
        for t, p in [(1.5, 0.02), (1.5, 0.05), (2, 0.1), (3, 0.2)]
    ),
]
RIVALS_TASKS = ("name-and-animal", "color-and-food", "state-and-town", "zoo")


class Study:
    def __init__(self, name: str, dtype: str, lists: Lists, folder: Path) -> None:
        self._name, self._dtype, self._lists, self._folder = name, dtype, lists, folder

    def report(self, seeds: int) -> None:
        best = self._best_plain()
        runs = [(task, seed) for task in HELD_OUT for seed in range(1, seeds + 1)]
        headings = ["measure", "no flags", "rival", "its figure", "difference or ratio", "target"]
        rows = [*self._facts(runs), *self._agreement(runs), *self._variety(runs, best), *self._texts(runs)]
        print_table(f"{self._name}, held-out tasks", headings, rows)
        scores = [self._free(runs, method) for method in (MEMORY, best, TOP_P)]
        print_table(
            "Different valid values, and the valid share, by field",
            [str(one) for one in ("field", MEMORY, best, TOP_P)],
            ([name, *(f"{one[name][1]:.0f}, {one[name][0]:.0%}" for one in scores)] for name in scores[0]),
        )

    @cached_property
    def _model(self) -> semtemp.Model:
        return semtemp.load(self._name, device="cpu", dtype=self._dtype)

    def _records(self, task: Task, method: Method, seed: int) -> list[dict[str, str]]:
        def make() -> list[dict[str, str]]:
            print(f"{self._name}: {task.name}, {method}", file=sys.stderr)
            return tables.draw(self._model, task, method, seed)

        return kept(self._folder, (self._name, self._dtype, task, method, seed), make)

    def _best_plain(self) -> Method:
        """The one with the most different valid values on some tuning tasks, whose fields are all free."""
        runs = [(task, 0) for task in TUNING if task.name in RIVALS_TASKS]
        means = [np.mean(list(self._free(runs, method).values()), 0) for method in PLAIN]
        rows = ([method, f"{one[1]:.1f}", f"{one[0]:.0%}"] for method, one in zip(PLAIN, means, strict=True))
        print_table(f"{self._name}, tuning tasks", ["plain sampler", "different valid values", "valid"], rows)
        return PLAIN[int(np.argmax([different for _, different in means]))]

    def _free(self, runs: list[tuple[Task, int]], method: Method) -> dict[str, np.ndarray]:
        """Each free field's valid share and different valid values."""
        found = defaultdict(list)
        for task, seed in ((task, seed) for task, seed in runs if task.free):
            for name, scores in tables.valid(self._lists, task, self._records(task, method, seed)).items():
                found[f"{task.name}: {name}"].append(scores)
        return {name: np.mean(scores, 0) for name, scores in found.items()}

    def _facts(self, runs: list[tuple[Task, int]]) -> Iterator[list[object]]:
        """The intervals are over the records, as are those of the agreement and the texts."""
        found = defaultdict(lambda: ([], []))
        for task, seed in ((task, seed) for task, seed in runs if task.fixed or task.derived):
            for place, method in enumerate((MEMORY, NO_MEMORY)):
                for kind, are_right in tables.right(task, self._records(task, method, seed)).items():
                    found[kind][place].extend(are_right)
        for kind, (own, rival) in found.items():
            yield _row(f"right values: {kind}", own, NO_MEMORY, rival, "-3 points or more")

    def _agreement(self, runs: list[tuple[Task, int]]) -> Iterator[list[object]]:
        own, rival = (
            [
                agrees
                for task, seed in runs
                if task.related
                for agrees in tables.agree(self._lists, task, self._records(task, method, seed))
            ]
            for method in (MEMORY, TOP_P)
        )
        yield _row("the city lies in the country", own, TOP_P, rival, "0 or more")

    def _variety(self, runs: list[tuple[Task, int]], best: Method) -> Iterator[list[object]]:
        """The intervals are over the fields."""
        own, rival = (np.array(list(self._free(runs, method).values())).T for method in (MEMORY, best))
        yield _row("valid values in free fields", own[0], best, rival[0], "0 or more")
        ratio = with_interval(own[1], rival[1], ".2f")
        yield [
            "different valid values",
            with_interval(own[1]),
            best,
            with_interval(rival[1]),
            ratio,
            "2 times",
        ]

    def _texts(self, runs: list[tuple[Task, int]]) -> Iterator[list[object]]:
        own, rival = (
            [
                cosine
                for task, seed in runs
                if task.text
                for cosine in tables.likeness(task, self._records(task, method, seed))
            ]
            for method in (MEMORY, TOP_P)
        )
        yield _row("mean cosine of long texts", own, TOP_P, rival, "0 or less", ".2f")


def _row(
    measure: str, own: list, method: Method, rival: list, target: str, form: str = ".0%"
) -> list[object]:
    difference = with_interval(np.subtract(own, rival, dtype=float), form=f"+{form}")
    return [
        measure,
        with_interval(own, form=form),
        method,
        with_interval(rival, form=form),
        difference,
        target,
    ]
