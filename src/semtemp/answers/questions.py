"""What kind of answer an English question wants."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

from semtemp.answers.words import Word, words_of

Kind: TypeAlias = Literal["sum", "year", "number", "choice", "yes or no", "phrase", "open"]

MAX_LENGTH = 500
AUXILIARY = (
    r"(?:is|are|was|were|am|do|does|did|can|could|will|would|should|has|have|had|must)(?:n['\u2019]t)?"
)
_WH = r"\b(what|which|who|whom|whose|when|where|why|how)\b"
_ORDER = r"^(name|give|tell|state|calculate|compute|solve|explain|describe|write|list)\b"
_QUANTITY = (
    "(number|percentage|temperature|age|speed|height|length|distance|weight|population|price|root|sum)"
)
# The first that matches decides.
_KINDS: list[tuple[Kind, str]] = [
    ("open", r"^(why|explain|describe|write|list|tell me about)\b|^what (happens|causes)\b"),
    ("choice", rf"^({AUXILIARY}|which|who|what)\b.* or (?!not\b|no\b)|\bof (these|the following)\b"),
    ("yes or no", rf"^{AUXILIARY}\b(?! you (tell|name|say|give|explain|know))"),
    ("sum", r"\d\s*([+*\u00d7\u00f7^]|\s[-/x]\s|plus|minus|times|(divided|multiplied) by|% of)\s*\(?\d"),
    ("year", r"\b(what|which) year\b"),
    ("number", r"\bhow (many|much|old|far|tall|high|long|deep|wide|fast|heavy|hot|cold)\b"),
    ("number", rf"\bwhat ((is|was) the (\w+ )?{_QUANTITY} of|{_QUANTITY})\b"),
    ("open", r"\b(why|how)\b"),
    ("phrase", rf"{_WH}|^name\b"),
]


@dataclass(frozen=True)
class Question:
    text: str  # the sentence that asks, without the passage or the instructions around it
    kind: Kind
    forms: frozenset[str]  # its words, which are no news in an answer
    negated: bool
    options: frozenset[str]  # of a choice: the words on either side of "or"


def analyse(prompt: str | None) -> Question:
    sentences = re.split(r"(?<=\w\w[.!:])\s+(?=[A-Z])|(?<=\?)\s+|\n+", (prompt or "").strip())
    asking = [one for one in sentences if one.endswith("?")]
    asking = asking or [one for one in sentences if re.search(f"^{_WH}|{_ORDER}", one.lower())]
    text = (asking or sentences)[-1][-MAX_LENGTH:].strip()
    kind: Kind = next((kind for kind, pattern in _KINDS if re.search(pattern, text.lower())), "open")
    words = words_of(text)
    negated = any(word.kind == "negation" for word in words)
    options = frozenset(_options(words) if kind == "choice" else ())
    return Question(text, kind, frozenset(word.form for word in words), negated, options)


def _options(words: list[Word]) -> set[str]:
    """Of "red, green or blue", all three."""
    if (at := next((word.start for word in words if word.form == "or"), None)) is None:
        return set()
    before = [word for word in words if word.is_content and word.start < at]
    after = [word for word in words if word.is_content and word.start > at]
    listed = [
        word for word, following in pairwise(before) if before[0].clause < word.clause < following.clause
    ]
    return {word.form for word in (*listed, *before[-1:], *after[:1])}
