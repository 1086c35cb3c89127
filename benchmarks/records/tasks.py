"""The jobs that `records` is measured on. Their sentences and labels are model-written.

A task in a TOML file has a `prompt`, the descriptions of its `fields`, and `n` records for each row. Its
rows come from `answers`, each put into each of the `forms`, or from `texts`, listed under their answer.
"""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Task:
    name: str
    prompt: str
    fields: dict[str, str]
    n: int = 1
    answers: dict[str, list[str]] = field(default_factory=dict)
    forms: list[str] = field(default_factory=lambda: [""])
    texts: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    fixed: dict[str, str] = field(default_factory=dict)  # a field, and how the context fixes it
    derived: dict[str, str] = field(default_factory=dict)  # a field, and the one whose words it must hold
    free: dict[str, str] = field(default_factory=dict)  # a field, and the list of its valid values
    related: list[str] | None = None  # a country or a US state, and a town that must lie in it
    text: str | None = None  # a field of long texts

    @property
    def schema(self) -> dict:
        described = {name: {"description": told} if told else {} for name, told in self.fields.items()}
        return {"type": "object", "properties": {k: {"type": "string"} | v for k, v in described.items()}}

    @property
    def rows(self) -> list[dict[str, str]]:
        """Each has its `text`, and under a fixed field's name a pattern for the right answer."""
        for name, answers in self.answers.items():
            return [{name: one, "text": form.format(one)} for form in self.forms for one in answers]
        for name, groups in self.texts.items():
            columns = [[{name: one, "text": text} for text in texts] for one, texts in groups.items()]
            return [row for turn in zip(*columns, strict=True) for row in turn]
        return [{}]

    @property
    def prompts(self) -> list[str]:
        return [self.prompt.format(**row) for row in self.rows]


def read(name: str) -> list[Task]:
    tables = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))
    return [Task(name, **table) for name, table in tables.items()]


TUNING, HELD_OUT = read("tuning"), read("held-out")
