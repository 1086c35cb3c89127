"""How time and memory grow with the number of prompts, on models so small that semtemp does the work."""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import semtemp
from benchmarks.processes import cost, save_synthetic_model
from benchmarks.timing import describe_machine, print_table

WIDE, NARROW, HIDDEN = 262_144, 512, 8
GRID = (
    "[plain]\ntemperature = 0.7\n[semantic]\npartition = 'narrow.safetensors'\ncategory_temperature = 0.7\n"
)
# `explain` works in float64 on the whole row, so it gets this many times fewer prompts.
EXPLAINED_EVERY = 100


def costs(folder: Path, count: int) -> Iterator[list[object]]:
    """`folder` holds the models `wide` and `narrow`, a partition of each, and the grid."""
    work = Path(tempfile.mkdtemp(dir=folder))
    lines = [f"w{3 + index % 500} w{3 + index // 500 % 500}" for index in range(count)]
    (prompts := work / "prompts.txt").write_text("\n".join(lines))
    (few := work / "few.txt").write_text("\n".join(lines[::EXPLAINED_EVERY]))
    pools = ({"question": line, "candidates": [f"{at % 3}" for at in range(16)]} for line in lines)
    (candidates := work / "candidates.jsonl").write_text("\n".join(map(json.dumps, pools)))

    wide = [
        "--model",
        folder / "wide",
        "--partition",
        folder / "wide.safetensors",
        "--category-temperature",
        0.5,
    ]
    short = ["--prompts", prompts, "--max-tokens", 1]
    generate = ["generate", *wide, *short, "--seed", 0, "--output", work / "results.jsonl"]
    yield ["`generate --output`", f"{WIDE:,}", f"{count:,}", *cost(*generate)]
    yield ["the same again, which finds all done", f"{WIDE:,}", f"{count:,}", *cost(*generate)]
    yield [
        "`explain`",
        f"{WIDE:,}",
        f"{count // EXPLAINED_EVERY:,}",
        *cost("explain", *wide, "--prompts", few),
    ]
    ask = ["ask", "--candidates", candidates, "--method", "text", "--output", work / "answers.jsonl"]
    yield ["`ask --candidates`, 16 each", "", f"{count:,}", *cost(*ask)]
    sweep = ["sweep", "--model", folder / "narrow", *short, "--grid", folder / "grid.toml", "-n", 2]
    yield ["`sweep`, 4 samples each", NARROW, f"{count:,}", *cost(*sweep, "--no-judge", "--output", work)]


def file_costs(folder: Path, count: int) -> Iterator[list[object]]:
    """A table in and a table out, on the narrow model, whose own memory hides the least."""
    work = Path(tempfile.mkdtemp(dir=folder))
    rows = (f"{index},w{3 + index % 500} w{3 + index // 500 % 500}\n" for index in range(count))
    (topics := work / "topics.csv").write_text("id,topic\n" + "".join(rows))
    output = work / "results.csv"
    source = ["--prompts", topics, "--template", "w3 {topic}", "--model", folder / "narrow"]
    generate = ["generate", *source, "--max-tokens", 1, "--batch-size", 256, "--output", output]
    yield ["`generate`, from a table to a table", NARROW, f"{count:,}", *cost(*generate)]
    os.truncate(output, output.stat().st_size * 99 // 100)
    yield ["the same again, without its last 1%", NARROW, f"{count:,}", *cost(*generate)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--files-only", action="store_true", help="only the rows about tables")
    arguments = parser.parse_args()
    parts = [file_costs] if arguments.files_only else [costs, file_costs]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for model, width in [("narrow", NARROW), *([] if arguments.files_only else [("wide", WIDE)])]:
            save_synthetic_model(folder / model, width, HIDDEN)
            semtemp.load(folder / model).partition("random").save(folder / f"{model}.safetensors")
        (folder / "grid.toml").write_text(GRID)
        rows = (row for part in parts for count in arguments.prompts for row in part(folder, count))
        print_table(describe_machine(), ["command", "tokens", "prompts", "seconds", "peak GB"], rows)


if __name__ == "__main__":
    main()
