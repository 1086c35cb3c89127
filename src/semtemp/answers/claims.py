"""What each reply says in answer to the question, without its side remarks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from semtemp._util.arrays import Floats, Integers
from semtemp.answers.judges import Judges
from semtemp.answers.questions import AUXILIARY, Question
from semtemp.answers.refusals import refusals
from semtemp.answers.words import Word, normalise, unit_at, words_of

MAX_ANSWER_TOKENS = 12
MIN_YES, MIN_NO = 0.9, 0.5  # the entailment model is quick to take a reply on the topic for a yes
_SCENES = ("in", "on", "at", "if", "when", "as", "by", "for", "to", "after", "before", "during", "according")
_YES = r"\W*(yes|yeah|yep|true|correct|absolutely|certainly|definitely|indeed|of course)\b(?! not)"
_NO = r"\W*((no|nope|false|incorrect|never)\b(?! \w)|((absolutely|certainly|definitely|of course) )?not\b)"
_RESULT = re.compile(
    r"(=|\b(is|equals?|be|gets?|gives?|makes?|answer:))( [a-z]+){0,3}?[\s\"*$:+]*$", re.IGNORECASE
)
_OPERATOR = re.compile(r"\s*([-+*/=\u00d7\u00f7]\s*[\d(]|=|(x|plus|minus|times|divided|multiplied)\b)")
_RANGE = re.compile(r"(\W?[a-z]+)?( to |[-\u2013])\$?")  # what stands between its two ends
_ONLY_WONDERS = re.compile(r"(?i)\b(whether|(determine|check|see|know|find out) if)\b")


@dataclass(frozen=True, order=True)
class Claim:
    """Equal claims are one meaning. One without `terms` is linked to no other."""

    key: str
    negated: bool = False
    text: str = field(default="", compare=False)  # what the models compare
    terms: frozenset[str] = field(default=frozenset(), compare=False)
    names: frozenset[str] = field(default=frozenset(), compare=False)
    numbers: frozenset[str] = field(default=frozenset(), compare=False)
    gist: str = field(default="", compare=False)  # of a whole statement: the text without its side remarks


def claims_of(texts: Sequence[str], question: Question, judges: Judges) -> list[Claim]:
    claims = dict.fromkeys(refusals(texts, question, judges.embed), Claim("declines"))
    rest = [text for text in texts if text not in claims]
    if question.kind == "yes or no":
        claims |= _verdicts(rest, question, judges)
    elif question.kind == "open":
        claims |= {text: _statement(text, question) for text in rest}
    else:
        claims |= _short_answers(rest, question, judges)
    return [claims.get(text) or Claim(f"text {normalise(text)}") for text in texts]


def _verdict(text: str) -> str | None:
    """ "yes" or "no", if the text starts with one in some form."""
    start = re.sub(r"^(well|actually|ah|oh|(the|my)( \w+)? answer( to \w+ question)? is)", "", text.lower())
    return "no" if re.match(_NO, start) else "yes" if re.match(_YES, start) else None


def _verdicts(texts: Sequence[str], question: Question, judges: Judges) -> dict[str, Claim]:
    """A reply that says neither yes nor no is asked whether it entails what the question proposes."""
    verdicts = {text: Claim(verdict) for text in texts if (verdict := _verdict(text))}
    topic = {word.form for word in words_of(question.text) if word.is_content}
    words = {text: words_of(text) for text in texts if text not in verdicts and not text.endswith("?")}
    rest = []
    for text, some in words.items():
        # The first clause that speaks of the topic settles it, if it is a denial that says the question back.
        on_topic = [word for word in some if word.form in topic]
        clause = {word.form for word in some if on_topic and word.clause == on_topic[0].clause}
        if topic | {"not"} <= clause and not question.negated:
            verdicts[text] = Claim("no")
        elif on_topic and not _ONLY_WONDERS.search(text, 0, on_topic[0].end):
            rest.append(text)
    proposal = re.sub(rf"(?i)^{AUXILIARY}\s+", "", question.text).rstrip("?") + "."
    for text, (yes, no) in zip(rest, judges.entail([(text, proposal) for text in rest]), strict=True):
        opening = {word.form for word in words[text] if word.clause == words[text][0].clause}
        if yes > MIN_YES or no > MIN_NO:
            verdicts[text] = Claim("yes" if yes > no else "no")
        elif topic <= opening:  # it says the question back
            verdicts[text] = Claim("no" if "not" in opening else "yes")
    return verdicts


def _statement(text: str, question: Question) -> Claim:
    words, verdict = words_of(text), _verdict(text)
    news = [word for word in words if word.is_content and word.form not in question.forms]
    lead = [word for word in words if news and word.clause <= news[0].clause]
    # What follows a first clause with a name or a number is a side remark, unless that only sets the scene.
    has_gist = any(word.kind in ("name", "number") for word in lead) and lead[0].form not in _SCENES
    return Claim(
        f"text {normalise(text)}",
        verdict == "no" or any(word.kind == "negation" and word.clause == lead[-1].clause for word in lead),
        text,
        frozenset(word.form for word in news) | {word.form for word in words[:1] if verdict},
        frozenset(word.form for word in news if word.kind in ("name", "opener")),
        frozenset(word.form for word in news if word.kind == "number"),
        text[: lead[-1].end] + "." if has_gist else text,
    )


def _short_answers(texts: Sequence[str], question: Question, judges: Judges) -> dict[str, Claim]:
    """The reader is asked only where a reply has several places that could hold the answer."""
    words = {text: words_of(text) for text in texts}
    places = {text: _places(text, words[text], question) for text in texts}
    unclear = [text for text in texts if not _is_one_place(places[text])]
    for text, reading in zip(unclear, judges.read(question.text, unclear), strict=True):
        places[text] = _best_place(places[text], *reading)
        if question.kind in ("number", "year") or question.options:
            places[text] = places[text][:1]
    if question.kind == "number":
        places = {text: _with_range(text, some, words[text]) for text, some in places.items()}
    return {text: _answer(text, places[text], words[text], question) for text in texts if places[text]}


def _places(text: str, words: list[Word], question: Question) -> list[Word]:
    """The words that could be part of the answer."""
    content = [word for word in words if word.is_content]
    news = [word for word in content if word.form not in question.forms]
    numbers = [word for word in content if word.kind == "number"]
    new_numbers = [word for word in numbers if word in news]
    results = [
        word
        for word in numbers
        if _RESULT.search(text[max(0, word.start - 40) : word.start]) and not _OPERATOR.match(text, word.end)
    ]
    if question.kind == "sum":
        is_bare = len(numbers) == 1 and len(content) <= 2
        return results[-1:] or (numbers if is_bare else new_numbers[:1] if new_numbers == numbers[:1] else [])
    if question.kind == "year":
        return [word for word in new_numbers if re.fullmatch(r"\d{3,4}", word.form)] or new_numbers[-1:]
    if question.kind == "number":
        if re.search(r"(?i)=|\banswer( is|:)", text) and results:  # a calculation ends with its result
            return results[-1:]
        return new_numbers or numbers[-1:] or (news if len(content) <= 3 else [])
    denied = {word.clause for word in words if word.kind == "negation" and not question.negated}
    if question.kind == "choice":
        named = [word for word in content if word.form in question.options]
        named = [word for word in named if word.clause not in denied] or named
        return [word for word in named if word.clause == named[0].clause] or content
    if re.match(r"\(?[A-Z]\)", text):  # an option's letter
        return words[:1]
    if not news:  # "The capital of Singapore is Singapore"
        return [word for word in words[-1:] if word.kind in ("name", "opener")]
    asserted = [word for word in news if word.clause not in denied]
    return asserted if any(word.kind in ("name", "number") for word in asserted) else news


def _with_range(text: str, place: list[Word], words: list[Word]) -> list[Word]:
    """Both ends of "20 to 30 miles", of which `place` is one."""
    ends = pairwise(word for word in words if word.kind == "number")
    ranges = ([a, b] for a, b in ends if {a, b} & set(place) and _RANGE.fullmatch(text, a.end, b.start))
    return next(ranges, place)


def _is_one_place(places: list[Word]) -> bool:
    kinds = {word.kind for word in places}
    is_alike = kinds <= {"name", "opener"} and len(places) <= 3
    together = all(a.clause == b.clause and b.start - a.end <= 2 for a, b in pairwise(places))
    return len(places) <= 1 or (is_alike and together)


def _best_place(places: list[Word], offsets: Integers, starts: Floats, ends: Floats) -> list[Word]:
    """The words of the reader's likeliest span, among the spans that hold one of `places`."""
    holds = np.array([any(w.start < end and start < w.end for w in places) for start, end in offsets], bool)
    if not holds.any():
        return []
    first, last = np.indices((len(holds), len(holds)))
    before = np.concatenate([[0], np.cumsum(holds)])
    allowed = (before[last + 1] > before[first]) & (last - first < MAX_ANSWER_TOKENS)
    start, end = divmod(int(np.where(allowed, starts[:, None] + ends, -np.inf).argmax()), len(holds))
    return [word for word in places if word.start < offsets[end, 1] and offsets[start, 0] < word.end]


def _answer(text: str, place: list[Word], words: list[Word], question: Question) -> Claim:
    clauses = {word.clause for word in place}
    negated = not question.negated and any(w.kind == "negation" and w.clause == min(clauses) for w in words)
    if any(word.kind == "name" for word in place):  # "the novelist Bram Stoker" is Bram Stoker
        runs = [run for run in _capitalised_runs(words) if set(run) & set(place)]
        named = [word for run in runs if len(run) > 1 or run[0].kind == "name" for word in run]
        place = sorted([*named, *(word for word in place if word.kind == "number")], key=lambda w: w.start)
    elif place[0].kind == "opener":  # "Mexico City", but not "Blue whales"
        place = [*next(run for run in _capitalised_runs(words) if place[0] in run), *place[1:]]
    terms = frozenset(word.form for word in place)
    kinds = {word.kind for word in place}
    is_named = "name" in kinds or kinds == {"opener", "number"}  # as in "June 5"
    names = frozenset(word.form for word in place if is_named and word.kind != "number")
    if question.kind == "number" and (unit := unit_at(text, place[-1].end)):
        terms, names = terms | {unit}, names | {unit}  # two units tell answers apart as two names do
    return Claim(
        "answer " + " ".join(sorted(terms)),
        negated,
        text[place[0].start : max(word.end for word in place)],
        terms,
        names,
        frozenset(word.form for word in place if word.kind == "number"),
    )


def _capitalised_runs(words: list[Word]) -> list[list[Word]]:
    runs: list[list[Word]] = []
    for word in words:
        if word.kind in ("name", "opener"):
            if runs and runs[-1][-1].clause == word.clause and word.start - runs[-1][-1].end <= 2:
                runs[-1].append(word)
            else:
                runs.append([word])
    return runs
