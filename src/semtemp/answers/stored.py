"""Candidates that the user already has, in a file."""

import hashlib
import json
import reprlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from semtemp._util.files import StrPath
from semtemp.answers.candidates import Candidate
from semtemp.answers.grouping import MAX_TEXTS
from semtemp.core.prompts import Prompt
from semtemp.engine.requests import Request
from semtemp.runs.items import read_items
from semtemp.runs.results import SOURCE_SETTING, Record

FORMAT_VERSION = 1  # that of the results of `generate`, which are candidates too
MAX_FILE_BYTES = 1 << 30
_OF_QUESTION = ("prompt", "question", "messages", "prompt_index", "candidates")
_OF_CANDIDATE = ("text", "log_prob", "draw_log_prob", "finish_reason", "token_ids", "sample_index", "semtemp")
_NOT_TEXT = ("messages", "candidates", "log_prob", "draw_log_prob", "token_ids", "semtemp")  # in a table
_SPELLINGS = {name.replace("_", ""): name for name in (*_OF_QUESTION, *_OF_CANDIDATE)}


@dataclass
class Pool:
    prompt: Prompt
    candidates: list[Candidate] = field(default_factory=list)
    digest: str = ""  # of the file, up to this question's last line


@dataclass
class Pools:
    """Each question's candidates, in the order of the questions' first lines."""

    pools: list[Pool]
    lengths: dict[str, int]  # the digest of each start of the file, and how many items that has

    def check(self, request: Request, stored: Record) -> None:
        """Refuse an answer unless it came from a start of this file that has all its question's candidates.

        Earlier releases stored the digest of the whole file, which is such a start too.
        """
        pool = self.pools[request.prompt_index]
        if self.lengths.get(str(stored["semtemp"].get(SOURCE_SETTING)), 0) < self.lengths[pool.digest]:
            raise ValueError(
                f"{pool.prompt.where}: the candidates differ from those that its stored answer was chosen "
                "from; add new questions only at the end, or name another output file"
            )


def read_pools(path: StrPath, question: str | None) -> Pools:
    """An item with `candidates` is a whole question. Items with `text` are pooled by their question.

    `question` is for the items that have none.
    """
    too_large = ValueError(f"{path} is over {MAX_FILE_BYTES >> 30} GiB; split it by question")
    if Path(path).is_file() and Path(path).stat().st_size > MAX_FILE_BYTES:
        raise too_large
    pools: dict[object, Pool] = {}
    lengths: dict[str, int] = {}
    key: object
    digest, size = hashlib.sha256(), 0
    items = read_items(path, columns=("text", "candidates"), json_columns=_NOT_TEXT, otherwise="jsonl")
    for number, (where, value, _, line) in enumerate(items, start=1):
        if (size := size + len(line := line or json.dumps(value))) > MAX_FILE_BYTES:
            raise too_large
        digest.update(line.encode() + b"\n")
        record = _spelled(value, where) if isinstance(value, dict) else {"text": value}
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
        pool.digest = digest.hexdigest()[:16]
        lengths[pool.digest] = number
        pool.candidates += [_candidate(entry, where) for entry in entries]
        if len(pool.candidates) > MAX_TEXTS:
            raise ValueError(f"{where}: over {MAX_TEXTS:,} candidates for one question; give fewer")
    if not pools:
        raise ValueError(f"{path} holds no candidates")
    return Pools(list(pools.values()), lengths)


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
