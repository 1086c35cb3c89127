"""What kind of answer a question wants."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, pairwise
from operator import attrgetter
from string import ascii_lowercase
from typing import Literal, TypeAlias

from semtemp.answers import english
from semtemp.answers.markup import plain
from semtemp.answers.phrases import phrases_of
from semtemp.answers.words import Word, words_of

# "unknown" is the kind of a question that is missing, or in another language than English.
Kind: TypeAlias = Literal["calculation", "number", "choice", "yes or no", "phrase", "explanation", "unknown"]

MAX_LENGTH, MAX_PROMPT_LENGTH = 500, 2000
_OPTION = re.compile(r"(?<!\S)\(?([A-Ja-j])[).:] ")
_STARTERS = english.QUESTION_WORDS | english.EXPLAINING | english.CALCULATING | {"name"}


@dataclass(frozen=True)
class Question:
    text: str  # the sentence that asks, without the passage or the instructions around it
    kind: Kind
    forms: frozenset[str]  # its words, which are no news in an answer
    is_negated: bool
    offers_choice: bool  # as in "Mars or Venus?"
    options: Mapping[str, str] = field(default_factory=dict)  # of a multiple choice, by their letters

    @property
    def wants_letter(self) -> bool:
        return bool(self.options) or "option" in self.forms

    @property
    def wants_year(self) -> bool:
        return bool(re.search(r"(?i)\b(what|which) year\b(?! and)", self.text))


@lru_cache(maxsize=64)
def analyse(prompt: str | None) -> Question:
    stem, options = _options(plain((prompt or "")[-MAX_PROMPT_LENGTH:]))
    told = words_of(stem)
    sentences = [list(some) for _, some in groupby(told, attrgetter("sentence"))]
    asking = [some for some in sentences if "?" in stem[some[-1].end : some[-1].end + 3]]
    asking = asking or [some for some in sentences if some[0].form in _STARTERS]
    words = asking[-1] if asking else told
    text = stem[words[0].start : words[-1].end + 1][-MAX_LENGTH:].strip() if words else ""
    offers = any(a.form == "or" and b.kind != "negation" and b.form != "false" for a, b in pairwise(words))
    kind = "choice" if options else _kind(words, told, offers)
    given = [*words, *(word for word in told if word.amount and kind == "calculation")]
    is_negated = any(word.kind == "negation" for word in words[1:-1])
    return Question(text, kind, frozenset(word.form for word in given), is_negated, offers, options)


def _options(prompt: str) -> tuple[str, dict[str, str]]:
    """The prompt up to its last list of lettered options, and those."""
    found: list[re.Match[str]] = []
    for mark in _OPTION.finditer(prompt):
        if (letter := mark[1].lower()) in ("a", ascii_lowercase[len(found)]):
            found = [mark] if letter == "a" else [*found, mark]
    if len(found) < 2:
        return prompt, {}
    ends = [*(mark.start() for mark in found[1:]), len(prompt)]
    texts = (prompt[one.end() : end].strip().partition("\n")[0] for one, end in zip(found, ends, strict=True))
    return prompt[: found[0].start()].strip(), dict(zip(ascii_lowercase, texts, strict=False))


def _kind(words: list[Word], told: list[Word], offers_choice: bool) -> Kind:
    forms = [word.form for word in words]
    asks = english.QUESTION_WORDS & {*forms}
    if (
        not forms
        or len(english.FOREIGN & {word.form for word in words if word.kind == "plain"}) > 1 + len(forms) // 12
    ):
        return "unknown"
    said = {word.form for word in told if word.kind != "name"}
    if {"yes", "no"} <= said or {"true", "false"} <= said or (_opens_with_verb(words) and not offers_choice):
        return "yes or no"
    if forms[0] in english.EXPLAINING or forms[:2] in (["what", "happen"], ["what", "cause"]):
        return "explanation"
    amounts = [word.amount for word in told if word.amount and not word.is_year]
    is_bare = all(word.amount or not word.is_content or word.form == "time" for word in words)
    is_arithmetic = is_bare or english.CALCULATING & {*forms} or any(one.is_formula for one in amounts)
    has_names = any(word.kind == "name" for word in words) or asks & {"who", "whom", "where", "which"}
    if is_arithmetic and any(word.amount for word in told) and not has_names:
        return "calculation"
    nouns = next(iter(phrases_of(words)), [])
    measures = any(one == "how" and other in english.MEASURES for one, other in pairwise(forms))
    if measures or (asks and nouns and nouns[-1].form in english.QUANTITIES):
        return "calculation" if len(amounts) > 1 else "number"
    if forms[0] == "how" and "known" not in forms:
        return "explanation"
    if asks == {"when"} == {forms[0]}:
        return "number"
    return "phrase" if english.COMMONEST & {*forms} else "unknown"


def _opens_with_verb(words: list[Word]) -> bool:
    """But not "Can you name ...?", nor "Will Smith starred in which film?"."""
    forms = [word.form for word in words]
    wants_more = bool({"what", "which", "who", "whom", "name", "tell", "give"} & {*forms})
    is_request = forms[1:2] == ["you"] and (wants_more or bool(english.QUESTION_WORDS & {*forms}))
    is_name = forms[0] in ("will", "may") and wants_more
    return forms[0] in english.AUXILIARIES | {"not"} and not is_request and not is_name
