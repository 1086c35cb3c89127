"""The files that hold prompts."""

import json
import reprlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from semtemp._util.files import MAX_LINE_LENGTH, StrPath, read_lines
from semtemp.core.prompts import Prompt

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
MAX_NESTING = 100


def read_prompts(path: StrPath) -> Iterator[Prompt]:
    """Stream a text file with a prompt a line, or JSON Lines with `prompt` or `messages`."""
    where = None
    for where, item in read_items(path):
        yield Prompt(item, where=where) if isinstance(item, str) else _prompt_from(item, where)
    if where is None:
        raise ValueError(f"{path} holds no prompts")


def read_items(path: StrPath) -> Iterator[tuple[str, str | dict[str, Any]]]:
    """Each line's place, for messages, and its text or its JSON object.

    A file is JSON Lines if its name says so, or if its first line starts as a JSON object does.
    Text loses the spaces at the end of a line: nobody sees them, and they change what a model predicts.
    """
    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        raise ValueError(f"{path} is a table; save its texts one a line, or as JSON Lines")
    is_json = Path(path).suffix.lower() in JSON_SUFFIXES
    for seen, (number, line) in enumerate(read_lines(path)):
        is_json = is_json or (not seen and "".join(line[:100].split()).startswith(('{"', '[{"')))
        where = f"{path}, line {number}"
        yield where, parse_object(line, where) if is_json else line.rstrip()


def parse_object(line: str, where: str) -> dict[str, Any]:
    """One line of JSON Lines."""
    too_deep = ValueError(f"{where}: nested more than {MAX_NESTING} levels deep; flatten it")
    try:
        record = json.loads(line)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        cause = f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise ValueError(f"{where}: not valid JSON ({cause}); write one whole object a line") from None
    if not isinstance(record, dict):
        raise ValueError(f"{where}: got {reprlib.repr(record)}; write one JSON object a line")
    level: list[Any] = [record]
    for _ in range(MAX_NESTING):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [child for group in children for child in group if isinstance(child, dict | list)]):
            return record
    raise too_deep


def _prompt_from(record: dict[str, Any], where: str) -> Prompt:
    keys = [
        key for key in record if key.strip().lower() in ("prompt", "messages") and record[key] is not None
    ]
    if len(keys) != 1:
        raise ValueError(
            f'{where}: needs either "prompt" or "messages", and has {reprlib.repr(list(record))}'
        )
    content = record.pop(keys[0])
    if _are_messages(content):  # a template would take "User" for some other role
        content = [message | {"role": message["role"].strip().lower()} for message in content]
    return Prompt(content, record, where)


def _are_messages(value: object) -> bool:
    def is_message(item: object) -> bool:
        return isinstance(item, Mapping) and all(isinstance(item.get(k), str) for k in ("role", "content"))

    return isinstance(value, list | tuple) and len(value) > 0 and all(map(is_message, value))


def count_prompts(path: StrPath) -> int | None:
    """A file's count of prompts, for a progress bar. None for a pipe: it can be read only once."""
    if not Path(path).is_file():
        return None
    with Path(path).open("rb") as file:
        return sum(1 for line in iter(lambda: file.readline(MAX_LINE_LENGTH), b"") if line.strip())
