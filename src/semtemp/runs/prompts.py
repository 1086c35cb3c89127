"""The files that hold prompts."""

from collections.abc import Iterator, Mapping
from typing import Any

from semtemp._util.files import StrPath, is_stream
from semtemp.core.prompts import Prompt
from semtemp.runs.items import Format, Item, read_items
from semtemp.runs.names import listed, plain_name
from semtemp.runs.templates import Template

CONTENT_FIELDS = ("prompt", "messages")


def read_prompts(
    path: StrPath, format: Format | None = None, template: str | None = None
) -> Iterator[Prompt]:
    """Stream lines of text, or objects or rows with `prompt`, `messages` or the fields of a `template`."""
    filler = None if template is None else Template(template)
    item = None
    for item in _items(path, format, filler):
        if filler:
            yield filler.prompt(item.value, item.where)
        elif isinstance(item.value, str):
            yield Prompt(item.value, where=item.where)
        else:
            yield _prompt_from(item.value, item.where, is_row=item.format in ("csv", "tsv"))
    if item is None:
        raise ValueError(f"{path} holds no prompts")


def count_prompts(path: StrPath, format: Format | None = None, template: str | None = None) -> int | None:
    """For a progress bar. None for a pipe, which can be read only once, and for a malformed file."""
    if is_stream(path):
        return None
    try:
        return sum(1 for _ in _items(path, format, None if template is None else Template(template)))
    except ValueError:
        return None  # the run reports it, once it has done the prompts before the fault


def _items(path: StrPath, format: Format | None, template: Template | None) -> Iterator[Item]:
    if template is None:
        return read_items(path, format, columns=CONTENT_FIELDS, json_columns=["messages"])
    fits_text = {plain_name(name) for name in template.names} == {"prompt"}
    return read_items(path, format, columns=template.names, needs_fields=not fits_text)


def _prompt_from(record: dict[str, Any], where: str, *, is_row: bool) -> Prompt:
    named = [key for key in record if key.strip().lower() in CONTENT_FIELDS]
    if not named:
        example = f'--template "Write about {{{next(iter(record), "topic")}}}."'
        raise ValueError(
            f'{where}: read as a CSV table, it has no "prompt" column, only {listed(record)}; give a '
            f"template, such as {example}, or --prompts-format text if each line is a prompt"
            if is_row
            else f'{where}: needs either "prompt" or "messages", and has {listed(record)}; '
            f"or give a template, such as {example}"
        )
    keys = [key for key in named if record[key] is not None and not (is_row and record[key] == "")]
    if not keys:
        state = "empty" if is_row else "null"
        raise ValueError(f'{where}: "{named[0]}" is {state}; give it a value, or remove the line')
    if len(keys) > 1:
        raise ValueError(f'{where}: needs either "prompt" or "messages", and has {listed(keys)}; keep one')
    content = record.pop(keys[0])
    if isinstance(content, list):
        content = list(map(_with_plain_role, content))
    fields = {key: value for key, value in record.items() if not (is_row and key in named)}
    return Prompt(content, fields, where)


def _with_plain_role(message: object) -> object:
    """A chat template would take "User" for some other role."""
    if isinstance(message, Mapping) and isinstance(role := message.get("role"), str):
        return {**message, "role": role.strip().lower()}
    return message
