"""Different valid values in 100 records. Each family's best setting on some fields is tried on the others."""

import sys
from pathlib import Path
from statistics import mean

import semtemp
from benchmarks.records.checkpoints import kept, with_interval
from benchmarks.records.lists import Lists
from benchmarks.records.remembering import Remembering
from benchmarks.records.tables import HELD_OUT, TUNING, Method, draw, scores
from benchmarks.timing import print_table
from semtemp.backends import open_model

SEEDS = (1, 2, 3)
FAMILIES = {
    "plain": [
        {"temperature": 1, "top_p": 0.9},
        {"temperature": 1},
        {"temperature": 1.3, "top_p": 0.9},
        {"temperature": 1.3, "min_p": 0.003},
        {"temperature": 1.5, "min_p": 0.02},
        {"temperature": 2, "min_p": 0.1},
        {"temperature": 2, "min_p": 0.05},
        {"temperature": 3, "min_p": 0.2},
    ],
    "two temperatures": [
        {"category_temperature": first, "token_temperature": second}
        for first, second in [(0.3, 1.3), (0.3, 2), (0.7, 1.3), (0.7, 2)]
    ],
    "listing": [{"temperature": 1}, {"temperature": 1.5, "min_p": 0.02}, {"temperature": 2, "min_p": 0.1}],
}
MEMORY = Method("memory")


class Trials:
    def __init__(self, name: str, lists: Lists, folder: Path) -> None:
        self._name, self._lists, self._folder = name, lists, folder
        self._backend = open_model(name, device="cpu")
        self._runner, self._latest = self._backend.runner, (None, None)

    def table(self, fields: tuple[str, ...], method: Method, seed: int, tokens: int = 0) -> dict:
        def make() -> dict:
            print(f"{self._name}: {', '.join(fields)}; {method.family}, {method}", file=sys.stderr)
            return draw(self._model(fields), fields, method, seed, tokens)

        table = kept(self._folder, (self._name, fields, method, seed, tokens), make)
        return table | scores(self._lists, table["records"])

    def _model(self, fields: tuple[str, ...]) -> semtemp.Model:
        if self._latest[0] != fields:  # the last kind's logits are of no more use
            self._backend.runner = lambda: Remembering(self._runner())
            self._latest = fields, semtemp.Model(self._backend)
        return self._latest[1]


def measure(tables: list[dict], name: str) -> list[float]:
    return [value for table in tables for value in table[name].values()] if name in tables[0] else []


def report(name: str, lists: Lists, folder: Path) -> None:
    trials = Trials(name, lists, folder)
    grid = [Method(family, settings) for family, several in FAMILIES.items() for settings in several]
    by_kind = [[trials.table(fields, method, 0) for method in (*grid, MEMORY)] for fields in TUNING]
    tuned = [
        (method, mean(measure(tables, "different")), mean(measure(tables, "valid")))
        for method, *tables in zip((*grid, MEMORY), *by_kind, strict=True)
    ]
    rows = ([method.family, method, f"{different:.1f}", f"{valid:.0%}"] for method, different, valid in tuned)
    print_table(f"{name}, tuning fields", ["family", "settings", "different and valid", "valid"], rows)

    best = {method.family: method for method, _, _ in sorted(tuned, key=lambda one: one[1])}
    found = {label: [] for label in ("plain", "two temperatures", "drawing more", "listing", "memory")}
    for fields in HELD_OUT:
        for seed in SEEDS:
            for family, method in best.items():
                found[family].append(trials.table(fields, method, seed))
            tokens = found["memory"][-1]["tokens"]
            found["drawing more"].append(trials.table(fields, best["plain"], seed, tokens))
    ours = measure(found["memory"], "different")
    rows = [
        [
            label,
            best.get(label, best["plain"]),
            with_interval(measure(tables, "different")),
            with_interval(measure(tables, "valid"), form=".0%"),
            with_interval([table["agree"]["city"] for table in tables if "agree" in table], form=".0%"),
            with_interval(ours, measure(tables, "different"), ".2f"),
        ]
        for label, tables in found.items()
    ]
    headings = ["family", "settings", "different and valid", "valid", "city in country", "memory's ratio"]
    print_table(f"{name}, held-out fields", headings, rows)
    names = [field for fields in HELD_OUT for field in fields]
    rows = [
        [label, *(f"{mean(t['different'][n] for t in tables if n in t['different']):.0f}" for n in names)]
        for label, tables in found.items()
    ]
    print_table(f"{name}, different and valid by field", ["family", *names], rows)
