"""Different valid values in 100 records. Each family's best setting on some fields is tried on the others."""

import sys
from pathlib import Path
from statistics import mean

from benchmarks.records.checkpoints import kept, quantised, with_interval
from benchmarks.records.lists import Lists
from benchmarks.records.tables import HELD_OUT, TUNING, Method, draw, scores
from benchmarks.timing import print_table

FAMILIES = {
    "memory": [{}],
    "min-p": [{"temperature": t, "min_p": p} for t, p in [(1.5, 0.02), (2, 0.1), (3, 0.2), (2, 0.05)]],
    "top-p": [{"temperature": t, "top_p": 0.9} for t in (1, 1.3)],
    "two temperatures": [
        {"category_temperature": between, "token_temperature": within, "min_p": 0.02}
        for between, within in [(0.7, 2), (1.3, 2)]
    ],
    "listing": [{"temperature": 1, "top_p": 0.9}, {"temperature": 2, "min_p": 0.1}],
}
MORE = "min-p, drawing more"
FIELDS = [field for fields in HELD_OUT for field in fields]


def table(
    name: str, folder: Path, fields: tuple[str, ...], method: Method, seed: int, **more: object
) -> dict:
    def make() -> dict:
        print(f"{name}: {', '.join(fields)}; {method.family}, {method}", file=sys.stderr)
        return draw(quantised(name), fields, method, seed, **more)

    return kept(folder, (name, fields, method, seed, more.get("tokens")), make)


def by_field(lists: Lists, tables: list[dict], measure: str) -> list[float]:
    """Each field's mean over the seeds."""
    found = [scores(lists, one["records"])[measure] for one in tables]
    fields = dict.fromkeys(field for one in found for field in one)
    return [mean(one[field] for one in found if field in one) for field in fields]


def tune(name: str, lists: Lists, folder: Path) -> dict[str, Method]:
    found = []
    for method in (Method(family, settings) for family, several in FAMILIES.items() for settings in several):
        tables = [table(name, folder, fields, method, 0) for fields in TUNING]
        found.append(
            (method, *(mean(by_field(lists, tables, measure)) for measure in ("different", "valid")))
        )
    rows = ([method.family, method, f"{different:.1f}", f"{valid:.0%}"] for method, different, valid in found)
    print_table(f"{name}, tuning fields", ["family", "settings", "different and valid", "valid"], rows)
    best = {method.family: method for method, _, _ in sorted(found, key=lambda one: one[1])}
    return {family: best[family] for family in FAMILIES}


def report(name: str, lists: Lists, folder: Path, best: dict[str, Method], seeds: int) -> None:
    found = {label: [] for label in (*best, MORE)}
    for seed in range(1, seeds + 1):
        for fields in HELD_OUT:
            for family, method in best.items():
                found[family].append(table(name, folder, fields, method, seed))
            more = {"earlier": found["min-p"][-1], "tokens": found["memory"][-1]["tokens"]}
            found[MORE].append(table(name, folder, fields, best["min-p"], seed, **more))
    different = {label: by_field(lists, tables, "different") for label, tables in found.items()}
    rows = [
        [
            label,
            with_interval(different[label]),
            with_interval(different["memory"], different[label], ".2f"),
            with_interval(by_field(lists, tables, "valid"), form=".0%"),
            with_interval(
                [lists.agree(one) for each in tables for one in each["records"] if "city" in one], form=".0%"
            ),
            f"{mean(one['tokens'] for one in tables):.0f}",
        ]
        for label, tables in found.items()
    ]
    headings = ["family", "different and valid", "memory's ratio", "valid", "city in country", "tokens"]
    print_table(f"{name}, held-out fields", headings, rows)
    rows = [[label, *(f"{value:.0f}" for value in values)] for label, values in different.items()]
    print_table(f"{name}, different and valid by field", ["family", *FIELDS], rows)
