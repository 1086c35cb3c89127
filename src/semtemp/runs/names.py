"""The names of fields, as people type them."""

import re
import reprlib
import unicodedata
from collections.abc import Iterable
from itertools import islice

MOST_LISTED = 30


def plain_name(name: str) -> str:
    """What is left of a name without its case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_\-\u200b\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


def listed(names: Iterable[str]) -> str:
    """Names for a message."""
    shown = [reprlib.repr(name) for name in islice(names, MOST_LISTED + 1)]
    return ", ".join(shown[:MOST_LISTED]) + (" and more" if len(shown) > MOST_LISTED else "") or "none"
