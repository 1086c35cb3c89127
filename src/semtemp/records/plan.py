"""What the user has asked a run to do with each field."""

import hashlib
import json
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from semtemp._util.errors import SettingError, check_number
from semtemp.records.schemas import Schema
from semtemp.runs.names import listed, plain_name

MAX_STRENGTH = 100

Names = str | Iterable[str]


@dataclass(frozen=True)
class Plan:
    """Made by `plan_for`, with the fields under their names in the schema."""

    schema: Schema
    vary: dict[str, float]
    unique: list[str]
    field_temperatures: dict[str, float]
    is_named: bool  # the user has named the fields to vary

    def as_json(self) -> dict[str, Any]:
        digest = hashlib.sha256(json.dumps(self.schema.definition).encode()).hexdigest()[:16]
        return {
            "schema": digest,
            "vary": self.vary,
            "unique": self.unique,
            "field_temperatures": self.field_temperatures,
        }


def plan_for(
    schema: Schema,
    vary: bool | Names | Mapping[str, float] | None,
    unique: Names,
    field_temperatures: Mapping[str, float] | None,
) -> Plan:
    fields = {name: one for name, one in schema.fields.items() if one.is_scalar}

    def named(setting: str, name: object) -> str:
        like = [one for one in fields if plain_name(one) == plain_name(str(name))]
        if name not in fields and len(like) != 1:
            raise SettingError(f"{setting} names {reprlib.repr(name)}, and the fields are {listed(fields)}")
        return str(name) if name in fields else like[0]

    is_named = not (vary is None or isinstance(vary, bool))
    if vary is None or isinstance(vary, bool):
        vary = [
            name for name, one in fields.items() if vary is not False and one.is_string and not one.is_listed
        ]
    strengths = vary if isinstance(vary, Mapping) else dict.fromkeys(_several("vary", vary), 1.0)
    if not isinstance(field_temperatures, Mapping | None):
        raise SettingError(f"field_temperatures must map fields to temperatures, got {field_temperatures!r}")
    return Plan(
        schema,
        {named("vary", k): check_number(f"vary for {k!r}", v, MAX_STRENGTH) for k, v in strengths.items()},
        sorted({named("unique", name) for name in _several("unique", unique)}),
        {
            named("field_temperatures", name): check_number(f"field_temperatures for {name!r}", value, 1e6)
            for name, value in (field_temperatures or {}).items()
        },
        is_named,
    )


def _several(setting: str, names: Names) -> list[str]:
    if not isinstance(names, Iterable):
        raise SettingError(f"{setting} must be a field's name or a list of such, got {reprlib.repr(names)}")
    return [names] if isinstance(names, str) else list(names)
