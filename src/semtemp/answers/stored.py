"""Candidates that the user already has, as JSON Lines."""

import hashlib
import reprlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from semtemp._util.files import StrPath, read_lines
from semtemp.answers.candidates import Candidate
from semtemp.answers.grouping import MAX_TEXTS
from semtemp.core.prompts import Prompt
from semtemp.runs.prompts import parse_object

FORMAT_VERSION = 1  # that of the results of `generate`, which are candidates too
MAX_FILE_BYTES = 1 << 30
_OF_QUESTION = ("prompt", "question", "messages", "prompt_index", "candidates")
_OF_CANDIDATE = ("text", "log_prob", "draw_log_prob", "finish_reason", "token_ids", "sample_index", "semtemp")
_SPELLINGS = {name.replace("_", ""): name for name in (*_OF_QUESTION, *_OF_CANDIDATE)}


@dataclass
class Pool:
    prompt: Prompt
    candidates: list[Candidate] = field(default_factory=list)


def read_pools(path: StrPath, question: str | None) -> tuple[list[Pool], str]:
    """Each question's candidates, and a digest of the file. `question` is for the lines that have none.

    A line with `candidates` is a whole question. Lines with `text` are pooled by their question.
    """
    too_large = ValueError(f"{path} is over {MAX_FILE_BYTES >> 30} GiB; split it by question")
    if Path(path).is_file() and Path(path).stat().st_size > MAX_FILE_BYTES:
        raise too_large
    pools: dict[object, Pool] = {}
    key: object
    digest, size = hashlib.sha256(), 0
    for number, line in read_lines(path):
        if (size := size + len(line)) > MAX_FILE_BYTES:
            raise too_large
        digest.update(line.encode() + b"\n")
        where = f"{path}, line {number}"
        record = _spelled(parse_object(line, where), where)
        if isinstance(run := record.get("semtemp"), dict) and run.get("version") != FORMAT_VERSION:
            raise ValueError(f"{where}: format version {run.get('version')!r} needs a newer semtemp")
        prompt = _prompt(record, question, where)
        if "candidates" in record:
            key, entries = number, record["candidates"]
            if not isinstance(entries, list) or not entries:
                raise ValueError(
                    f'{where}: "candidates" must be a list of answers, got {reprlib.repr(entries)}'
                )
        else:
            key, entries = (prompt.digest, str(record.get("prompt_index"))), [record]
        pool = pools.setdefault(key, Pool(prompt))
        shared = {
            name: value for name, value in pool.prompt.fields.items() if prompt.fields.get(name) == value
        }
        pool.prompt = replace(pool.prompt, fields=shared)
        pool.candidates += [_candidate(entry, where) for entry in entries]
        if len(pool.candidates) > MAX_TEXTS:
            raise ValueError(f"{where}: over {MAX_TEXTS:,} candidates for one question; give fewer")
    if not pools:
        raise ValueError(f"{path} holds no candidates")
    return list(pools.values()), digest.hexdigest()[:16]


def _spelled(record: dict[str, Any], where: str) -> dict[str, Any]:
    """The record with our keys in our spelling, whatever their case, spaces and underscores."""
    result: dict[str, Any] = {}
    for key, value in record.items():
        name = _SPELLINGS.get("".join(filter(str.isalnum, key.lower())), key)
        if name in result:
            raise ValueError(f"{where}: has {name!r} twice; keep one")
        result[name] = value
    return result


def _prompt(record: dict[str, Any], question: str | None, where: str) -> Prompt:
    others = {name: value for name, value in record.items() if name not in (*_OF_QUESTION, *_OF_CANDIDATE)}
    own = next((record[name] for name in ("messages", "prompt", "question") if record.get(name)), None)
    prompt = Prompt(own or question or "", others, where)
    if question is not None and prompt.text.strip() != question.strip():
        raise ValueError(f"{where}: has its own question, {reprlib.repr(prompt.text)}; leave out QUESTION")
    return replace(prompt, content=prompt.content.strip()) if isinstance(prompt.content, str) else prompt


def _candidate(entry: object, where: str) -> Candidate:
    record: dict[str, Any] = _spelled(entry, where) if isinstance(entry, dict) else {"text": entry}
    if "text" not in record:
        raise ValueError(f'{where}: needs "text" or "candidates", and has {reprlib.repr(list(record))}')
    text, tokens = record["text"], record.get("token_ids")
    try:
        return Candidate(
            "" if text is None else str(text) if type(text) in (int, float) else text,
            record.get("log_prob"),
            record.get("draw_log_prob"),
            cut_off=str(record.get("finish_reason")).strip().lower() == "length",
            tokens=len(tokens) if isinstance(tokens, list) else None,
        )
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
