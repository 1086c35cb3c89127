"""What the memory costs: in tokens a second, and in time and memory as a run grows."""

import json
import tempfile
import time
from pathlib import Path
from statistics import median

import semtemp
from benchmarks.processes import cost
from benchmarks.records.checkpoints import quantised
from benchmarks.records.tables import HELD_OUT, PROMPT, schema_of
from benchmarks.timing import print_table
from semtemp.api import recording
from semtemp.api.model import engine_of
from semtemp.core.decoding import Decoding
from semtemp.core.prompts import Prompt
from semtemp.engine.requests import requests_for
from semtemp.records.plan import plan_for
from semtemp.records.schemas import Schema

SIZES, RECORDS = (10_000, 100_000), 48
FEW_VALUES = {"type": "object", "properties": {"code": {"type": "string", "pattern": "^[a-z]{2}$"}}}


def speed(name: str) -> None:
    engine, schema = engine_of(quantised(name)), Schema(schema_of(HELD_OUT[0]), whole=True)
    found = {False: [], True: []}
    for seed in range(4):
        for vary, runs in found.items():
            plan = plan_for(schema, vary, (), None)
            drawing, start = recording.local(engine, plan, semtemp.Sampler(), Decoding()), time.perf_counter()
            list(drawing.records(requests_for([Prompt(PROMPT)], RECORDS, seed)))
            seconds = time.perf_counter() - start
            runs.append({"tokens": drawing.tokens / seconds, "records": RECORDS / seconds})
    rows = []
    for unit in "tokens", "records":
        without, with_memory = (median(one[unit] for one in runs[1:]) for runs in found.values())
        rows.append([unit, f"{without:.1f}", f"{with_memory:.1f}", with_memory / without])
    print_table(name, ["a second", "without memory", "with it", "ratio"], rows)


def scale() -> None:
    from tests.tiny import save_tiny_model

    rows = []
    with tempfile.TemporaryDirectory() as name:
        model = save_tiny_model((folder := Path(name)) / "tiny", max_position_embeddings=256)
        (folder / "schema.json").write_text(json.dumps(FEW_VALUES))
        flags = ["--model", model, "--schema", folder / "schema.json", "--batch-size", 64]
        for n in SIZES:
            seconds, peak = cost("records", "Go", *flags, "-n", n, "--output", folder / f"{n}.csv")
            rows.append([f"{n:,}", seconds, f"{peak * 1000:.0f}"])
    print_table("A tiny model, and a field with 676 values", ["records", "seconds", "peak MB"], rows)
