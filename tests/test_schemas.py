"""Which schemas are accepted, what their records must be, and what the model is told of them."""

import json
import math
import socket

import pytest

from semtemp.records.cursor import Cursor
from semtemp.records.fields import values_of
from semtemp.records.schemas import Schema

SHORT = {"type": "string", "maxLength": 4}


def of(**properties):
    return {"type": "object", "properties": properties}


def matching(pattern):
    return {"type": "string", "pattern": f"^{pattern}$"}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (of(a={"type": "array", "uniqueItems": True}), "uniqueItems"),
        (of(a={"not": {"type": "string"}}), "not"),
        (of(a={"if": SHORT, "then": SHORT}), "if"),
        (of(a={"type": "strng"}), "properties.a.type"),
        (of(a={"type": "string", "minLength": 3, "maxLength": 2}), "'a' is unsatisfiable"),
        (of(a={"$ref": "#/$defs/missing"}), "missing"),
        (of(a={"$ref": "#/properties/b/anyOf/7"}, b={"anyOf": [SHORT]}), "anyOf/7"),
        (of(a=matching("(?=a)b")), "look"),
        (of(a=matching("(")), "regex"),
        ({"name": "string"}, "no JSON Schema"),
        (of(a={"type": "number", "minimum": math.nan}), "NaN is not a finite number"),
        (7, "give a dict"),
    ],
)
def test_a_schema_that_cannot_be_enforced_is_refused_at_the_start(roomy, schema, cause):
    with pytest.raises(ValueError, match=cause):
        roomy.records("Go", schema)


def test_a_schema_file_may_write_160_point_0_and_is_told_the_line_of_a_fault(tmp_path):
    (path := tmp_path / "schema.json").write_text('{"type": "string",\n"maxLength": 160.0}')
    assert json.dumps(Schema(path).definition["maxLength"]) == "160"
    path.write_text('{"type": "string",\n"maxLength": 160,}')
    with pytest.raises(ValueError, match="line 2"):
        Schema(path)


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef"])
def test_a_reference_never_reaches_the_network(roomy, keyword):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.json"
        with pytest.raises(ValueError, match=rf"\{keyword}"):
            roomy.records("Go", of(a={keyword: url}))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_descriptions_and_choices_reach_the_prompt():
    schema = of(
        home=of(city={"type": "string", "description": "Where they live."}), tier={"enum": ["a", "b"]}
    )
    told = Schema(schema | {"description": "A customer."}).instruction.splitlines()
    assert told[0] == "A customer."
    assert {"- home.city: Where they live", '- tier: one of "a", "b"'} <= set(told)


def test_the_values_of_a_map_are_one_field():
    marks = of(total={"type": "integer"}) | {"additionalProperties": of(grade=SHORT)}
    fields = Schema(of(marks=marks)).fields
    record = {"marks": {"total": 2, "art": {"grade": "A"}, "law": {"grade": "B"}}}
    names = ["marks.total", "marks.*.grade", "marks.*.grade"]
    assert [name for name, _ in values_of(record, fields)] == names
    assert [name for name, _ in Cursor(fields).read(json.dumps(record).encode())] == names
