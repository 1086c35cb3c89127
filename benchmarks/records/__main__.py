"""The evidence for `records` and `--vary names`. It resumes; name a part to run only that."""

import argparse
from pathlib import Path

from benchmarks.records import cost, stories, variety
from benchmarks.records.checkpoints import MODELS
from benchmarks.records.lists import Lists
from benchmarks.timing import describe_machine
from semtemp._util.files import cache_folder

PARTS = ("variety", "stories", "speed", "scale")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--rounds", nargs=2, type=int, default=(2, 1), help="of each model; more take longer")
parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"), help="WordNet 3.0's folder")
parser.add_argument("--output", type=Path, default=cache_folder() / "benchmarks" / "records")
given = parser.parse_args()

print(describe_machine())
lists = Lists(given.wordnet)
for part, module in ("variety", variety), ("stories", stories):
    if part in given.only:
        best = module.tune(MODELS[0], lists, given.output)
        for model, rounds in zip(MODELS, given.rounds, strict=True):
            module.report(model, lists, given.output, best, rounds)
if "speed" in given.only:
    cost.speed(MODELS[0])
if "scale" in given.only:
    cost.scale()
