"""The kinds of record, the ways of drawing 100 of them, and a table's scores."""

from collections import defaultdict
from dataclasses import dataclass, field

import semtemp
from benchmarks.records.lists import Lists
from semtemp._util.errors import SettingError
from semtemp.api import recording
from semtemp.api.model import engine_of
from semtemp.core.decoding import Decoding
from semtemp.core.prompts import Prompt
from semtemp.engine.requests import requests_for
from semtemp.records.plan import plan_for
from semtemp.records.schemas import Schema

RECORDS, BATCH = 100, 16
PROMPT = "Make up a person at random."
DESCRIPTIONS = {
    "first_name": "their first name",
    "animal": "their favorite animal",
    "color": "their favorite color",
    "food": "their favorite food",
    "state": "the US state that they live in",
    "town": "the town in that state",
    "surname": "their surname",
    "country": "the country that they live in",
    "city": "the city in that country",
    "occupation": "their job",
    "language": "a language that they are learning",
    "sport": "their favorite sport",
}
TUNING = [("first_name", "animal"), ("color", "food"), ("state", "town")]
HELD_OUT = [("surname", "country", "city"), ("occupation", "language", "sport")]


@dataclass(frozen=True)
class Method:
    """`family` is "memory", "listing" (of the used values, in the prompt), or one that has no memory."""

    family: str
    settings: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        return ", ".join(f"{name} {value:g}" for name, value in self.settings.items()) or "the defaults"


def schema_of(fields: tuple[str, ...]) -> dict:
    properties = {name: {"type": "string", "description": DESCRIPTIONS[name]} for name in fields}
    return {"type": "object", "properties": properties}


def draw(
    model: semtemp.Model,
    fields: tuple[str, ...],
    method: Method,
    seed: int,
    earlier: dict | None = None,
    tokens: int = 0,
) -> dict:
    """100 records, or the `earlier` ones and more until `tokens` are spent; and the tokens that they took."""
    settings = dict(method.settings)
    vary = dict.fromkeys(fields, settings.pop("strength", 1)) if method.family == "memory" else False
    sampler = semtemp.Sampler(model.partition() if "token_temperature" in settings else None, **settings)
    plan = plan_for(Schema(schema_of(fields), whole=True), vary, (), None)
    decoding = Decoding(max_tokens=20 * len(fields), batch_size=BATCH)
    drawing, records = recording.local(engine_of(model), plan, sampler, decoding), []
    if earlier:
        drawing.tokens, records = earlier["tokens"], list(earlier["records"])
    while len(records) < RECORDS or drawing.tokens < tokens:
        is_listing = method.family == "listing"
        n = min(BATCH if is_listing else RECORDS, RECORDS - len(records)) if len(records) < RECORDS else 4
        prompt = Prompt(_listing(records) if is_listing and records else PROMPT)
        requests = requests_for([prompt], n, seed * 1000 + len(records))
        try:
            for _, record in drawing.records(requests):
                records.append(record)
        except SettingError:  # a hot sampler never ended one, which then counts as invalid
            records.append(dict.fromkeys(fields, ""))
    return {"records": records, "tokens": drawing.tokens}


def _listing(records: list[dict]) -> str:
    used = (f"{name}: {', '.join(dict.fromkeys(one[name] for one in records))}" for name in records[0])
    return "\n".join([PROMPT, "These are taken, so use none of them:", *used])


def scores(lists: Lists, records: list[dict]) -> dict[str, dict[str, float]]:
    """By measure and field."""
    found = defaultdict(dict)
    for name in records[0]:
        valid = [key for one in records if (key := lists.identity(name, one[name]))]
        found["different"][name], found["valid"][name] = len(set(valid)), len(valid) / len(records)
    return found
