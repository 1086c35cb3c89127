"""semtemp records: its files, and resuming them."""

import csv
import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.conftest import assert_refused
from tests.test_records import SHORT, matching, of

DATA = Path(__file__).parent / "data"
SCHEMA = of(
    code=matching("[a-e=][1-4]"),
    age={"type": "integer", "minimum": 1, "maximum": 9},
    home=of(city=SHORT),
    prompt={"type": "boolean"},
)


@pytest.fixture
def records(cli, roomy_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("schema.json").write_text(json.dumps(SCHEMA, indent=2), encoding="utf-8-sig", newline="\r\n")
    Path("roomy").symlink_to(roomy_folder)
    return lambda *arguments: cli("records", "--model", "roomy", "--schema", "schema.json", *arguments)


def rows_of(name):
    if name.endswith(".parquet"):
        return pq.read_table(name).to_pylist()
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        if name.endswith(".csv"):
            return [row | {"code": row["code"].removeprefix("'")} for row in csv.DictReader(file)]
        return [row | row["record"] for row in map(json.loads, file)]


def test_records_are_printed_with_a_summary_apart(records):
    plain, full = records("Go", "-n", 3, "--seed", 1), records("Go", "-n", 3, "--seed", 1, "--json")
    printed = list(map(json.loads, plain.stdout.splitlines()))
    assert printed == [json.loads(line)["record"] for line in full.stdout.splitlines()]
    assert [list(one) for one in printed] == [list(SCHEMA["properties"])] * 3
    [summary] = [line.split() for line in plain.stderr.splitlines() if line.strip().startswith("code")]
    assert (summary[1], summary[-1]) == ("3", "33%")


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_a_spreadsheet_becomes_a_table_that_stays_unique_across_a_resume(records, name):
    Path("topics.csv").write_text("topic;age\ntea;old\nrain;new\n")
    flags = "--prompts", "topics.csv", "--template", "About {topic}.", "--unique", "code", "--output", name
    assert records(*flags, "-n", 4).returncode == 0
    first = rows_of(name)
    assert records(*flags, "-n", 10).returncode == 0
    rows = rows_of(name)
    assert [row["topic"] for row in rows] == ["tea"] * 10 + ["rain"] * 10
    assert rows[:4] + rows[10:14] == first
    assert len({row["code"] for row in rows}) == 20

    assert_refused(records(*flags, "-n", 13), "unique values of 'code' ran out")
    assert len({row["code"] for row in rows_of(name)}) == len(rows_of(name)) == 24


def test_a_table_has_a_column_for_each_property_and_runs_no_formula(records):
    assert records("Go", "-n", 24, "--unique", "code", "--output", "out.csv").returncode == 0
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[2:-1] == ["prompt", "code", "age", "home", "record_prompt"]
    assert {row["code"][:2] for row in rows if "=" in row["code"]} == {"'="}
    assert list(json.loads(rows[0]["home"])) == ["city"]


def test_parquet_has_the_values_types(records):
    assert records("Go", "-n", 2, "--output", "out.parquet").returncode == 0
    row = rows_of("out.parquet")[0]
    assert [type(row[name]) for name in ("code", "age", "home", "record_prompt")] == [str, int, dict, bool]


def test_another_schema_is_not_mixed_in(records):
    assert records("Go", "--output", "out.csv").returncode == 0
    before = Path("out.csv").read_bytes()
    Path("schema.json").write_text(json.dumps(of(other=SHORT)))
    assert_refused(records("Go", "-n", 2, "--output", "out.csv"), "schema=")
    assert Path("out.csv").read_bytes() == before


@pytest.mark.parametrize("name", ["records-v1.csv", "records-v1.jsonl"])
def test_a_stored_run_resumes(records, name):
    shutil.copy(DATA / name, name)
    stored = rows_of(name)
    assert records("Go", "-n", 24, "--unique", "code", "--output", name).returncode == 0
    assert rows_of(name)[: len(stored)] == stored
    assert len({row["code"] for row in rows_of(name)}) == 24


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--vary", "cod"], "--vary names 'cod'"),
        (["--vary", "code=much"], "FIELD=STRENGTH"),
        (["--vary", "code", "--no-vary"], "either"),
        (["--field-temperature", "code"], "FIELD=TEMPERATURE"),
        (["--field-temperature", "code=-1"], "--field-temperature for 'code'"),
        (["--max-tokens", "2"], "raise --max-tokens"),
        (["--tokenizer", "x"], "--tokenizer is for a server"),
        (["--schema", "missing.json"], "missing.json"),
        (["--output", "out.xlsx"], ".csv"),
    ],
)
def test_bad_flags_are_refused(records, flags, cause):
    assert_refused(records("Go", *flags), cause)
