"""The texts that samples should be like."""

import reprlib
from pathlib import Path
from typing import Any

from semtemp._util.files import even_sample, is_unicode
from semtemp.runs.prompts import read_items

MIN_TEXTS = 8
MOST_TEXTS = 10_000


def read_reference(path: Path) -> list[str]:
    """An even sample of a file's lines, or of the "text" of its JSON Lines, in random order."""
    kept = even_sample((_text(item, where) for where, item in read_items(path)), MOST_TEXTS)
    if len(kept) < MIN_TEXTS:
        raise ValueError(
            f"{path} holds {len(kept)} texts; a reference needs at least {MIN_TEXTS}, one a line"
        )
    return kept


def _text(item: str | dict[str, Any], where: str) -> str:
    text = item if isinstance(item, str) else {key.strip().lower(): item[key] for key in item}.get("text")
    if not isinstance(text, str) or not is_unicode(text):
        raise ValueError(f'{where}: needs a "text", got {reprlib.repr(item)}')
    return text
