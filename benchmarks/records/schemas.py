"""The share of real schemas that are accepted, and the share that yield a valid record. It resumes."""

import argparse
import json
from functools import partial
from pathlib import Path
from typing import Any

import jsonschema
import numpy as np
from referencing import Registry
from scipy.stats import binomtest

from benchmarks.records.checkpoints import kept, quantised
from benchmarks.timing import describe_machine, print_table
from semtemp._util.errors import first_line
from semtemp._util.files import cache_folder
from semtemp._util.progress import progress
from semtemp.backends import DEFAULT_MODEL
from semtemp.records.schemas import Schema

PROMPT = "Make up a realistic example."


def refusal(schema: Any) -> str | None:
    try:
        Schema(schema, whole=True)
    except ValueError as error:
        return first_line(error)
    return None


def outcome(model: str, schema: Any, options: dict[str, int]) -> dict[str, Any]:
    records = quantised(model).records(PROMPT, schema, seed=0, **options)
    try:
        return {"record": next(records)}
    except (StopIteration, ValueError) as error:
        return {"fault": first_line(error)}


def fault_in(schema: Any, found: dict[str, Any]) -> str | None:
    """By another library than semtemp's own check, and against the schema as it was written."""
    if "fault" in found:
        return found["fault"]
    validator = jsonschema.validators.validator_for(schema)(schema, registry=Registry())
    try:
        validator.validate(found["record"])
    except Exception as error:  # also a pattern that Python cannot read, which counts against us
        return f"jsonschema refuses it: {first_line(error)}"
    return None


def share(label: str, count: int, total: int) -> list[object]:
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return [label, f"{count} of {total}", f"{count / total:.1%} ({low:.1%} to {high:.1%})"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="JSON Lines, each with a `name` and a `schema`")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="it is run as a Q8_0 file, on llama.cpp")
    parser.add_argument("--max-tokens", type=int, help="of a record, in place of the default")
    parser.add_argument("--sample", type=int, help="draw records for only so many schemas, chosen at random")
    parser.add_argument("--output", type=Path, default=cache_folder() / "benchmarks" / "schemas")
    given = parser.parse_args()
    options = {"max_tokens": given.max_tokens} if given.max_tokens else {}
    lines = [json.loads(line) for line in given.path.read_bytes().splitlines() if line.strip()]

    print(describe_machine())
    faults = {place: fault for place, line in enumerate(lines) if (fault := refusal(line["schema"]))}
    rows = [share("accepted", len(lines) - len(faults), len(lines))]
    chosen = np.random.default_rng(0).permutation(len(lines))[: given.sample].tolist()
    with progress("Schemas", len(chosen)) as tracker:
        for place in chosen:
            if place not in faults:
                asked = given.model, lines[place]["schema"], options
                if fault := fault_in(asked[1], kept(given.output, asked, partial(outcome, *asked))):
                    faults[place] = fault
            tracker.advance()
    for place, fault in sorted(faults.items()):
        print(f"{lines[place]['name']}: {fault[:200]!r}")
    if chosen:
        rows.append(share("a valid record", sum(place not in faults for place in chosen), len(chosen)))
    print_table(given.model, ["schemas", "count", "share, with a 95% interval"], rows)


if __name__ == "__main__":
    main()
