"""What a run does with each field, and what it knows of the records so far."""

import hashlib
import json
import reprlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from semtemp._util.errors import SettingError, check_number
from semtemp.backends.tokenizer import Tokenizer
from semtemp.core.settings import Settings
from semtemp.records.fields import values_of
from semtemp.records.memory import Choice, Memory
from semtemp.records.schemas import Schema
from semtemp.records.spellings import CLOSING, Spellings, folded
from semtemp.records.steering import OPENING_TOKENS, FieldRule, Treatment
from semtemp.runs.cells import as_text
from semtemp.runs.names import listed, plain_name
from semtemp.sampling.sampler import Sampler

# Unless a temperature is given. The memory supplies the variety, so the cold is free to keep values valid.
REMEMBERED_TEMPERATURE, TEXT_TEMPERATURE = 0.2, 0.7
MAX_STRENGTH = 100

Names = str | Iterable[str]


@dataclass(frozen=True)
class Plan:
    """Made by `plan_for`, with the fields under their names in the schema."""

    schema: Schema
    vary: dict[str, float]
    unique: list[str]
    field_temperatures: dict[str, float]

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
    )


class Table:
    """The run so far: each field's memory, and a count of the values that were kept."""

    def __init__(self, plan: Plan, tokenizer: Tokenizer, sampler: Sampler) -> None:
        self.plan, self.sampler, self._tokenizer = plan, sampler, tokenizer
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by field and `_identity`
        self._commonest: dict[str, tuple[int, str]] = {}
        self._treatments = {
            name: self._treatment(name) for name, one in plan.schema.fields.items() if one.is_scalar
        }

    def rule(self) -> FieldRule:
        return FieldRule(self._treatments, self._tokenizer.token_bytes, self.plan.schema.fields)

    def repeated_field(self, record: Any) -> str | None:
        """A unique field in which the record has a value that the table has, or has one value twice."""
        own = Counter(
            (name, _identity(value))
            for name, value in values_of(record, self.plan.schema.fields)
            if name in self.plan.unique
        )
        return next((name for (name, key), times in own.items() if times + self.counts[name][key] > 1), None)

    def keep(self, record: Any) -> None:
        for name, value in values_of(record, self.plan.schema.fields):
            self.counts[name][key := _identity(value)] += 1
            if self.counts[name][key] > self._commonest.get(name, (0, ""))[0]:
                self._commonest[name] = self.counts[name][key], as_text(value)

    def discard(self, rule: FieldRule) -> None:
        """A record is not kept, so its unique values are free again."""
        for name, written, choices in rule.learned:
            if (memory := self._treatments[name].memory) and memory.unique:
                try:
                    value = json.loads(b'"%s"' % written if self._treatments[name].is_string else written)
                except ValueError:
                    continue
                if not self.counts[name][_identity(value)]:
                    memory.forget(written, choices)

    def restore(self, record: Any) -> None:
        """Take in a record of an earlier run. Its tokens are taken to be the usual ones."""
        self.keep(record)
        for name, value in values_of(record, self.plan.schema.fields):
            if (treatment := self._treatments.get(name)) and (memory := treatment.memory):
                text = (
                    json.dumps(value, ensure_ascii=False)[1:-1]
                    if isinstance(value, str)
                    else json.dumps(value)
                )
                tokens = self._tokenizer.tokenize(text)[: None if memory.unique else OPENING_TOKENS]
                written, choices, spellings = b"", [], memory.spellings
                for token in tokens:
                    choices.append(Choice(spellings.key(written), int(spellings.classes[token])))
                    written += self._tokenizer.token_bytes[token]
                memory.learn(written, [*choices, Choice(spellings.key(written), CLOSING)])

    def commonest(self, name: str) -> tuple[str, float]:
        """A field's commonest value, and its share."""
        times, value = self._commonest[name]
        return value, times / self.counts[name].total()

    def _treatment(self, name: str) -> Treatment:
        field, plan, memory = self.plan.schema.fields[name], self.plan, None
        if (is_unique := name in plan.unique) or plan.vary.get(name):
            strict = is_unique or field.is_listed or not field.is_string
            spellings = Spellings.of(self._tokenizer, quoted=field.is_string, strict=strict)
            told = f"{name} {field.told}" if field.is_string and not field.is_listed else None
            memory = Memory(spellings, plan.vary.get(name) or 1.0, unique=is_unique, told=told)
        settings = self.sampler.settings
        if name in plan.field_temperatures:
            own = self._at(plan.field_temperatures[name])
            return Treatment(field.is_string, memory, own, own)
        if settings.temperature is not None or settings.semantic or not field.is_string or field.is_listed:
            return Treatment(field.is_string, memory, self.sampler, self.sampler)
        return Treatment(True, memory, self._at(REMEMBERED_TEMPERATURE), self._at(TEXT_TEMPERATURE))

    def _at(self, temperature: float) -> Sampler:
        plain = {"category_temperature": None, "token_temperature": None, "overrides": None}
        settings: Settings = replace(self.sampler.settings, temperature=temperature, **plain)  # type: ignore[arg-type]
        return Sampler(self.sampler.partition, **settings.given())


def _identity(value: Any) -> str:
    """Equal for values that differ only in letter case, spacing or the way a number is written."""
    return folded(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def _several(setting: str, names: Names) -> list[str]:
    if not isinstance(names, Iterable):
        raise SettingError(f"{setting} must be a field's name or a list of such, got {reprlib.repr(names)}")
    return [names] if isinstance(names, str) else list(names)
