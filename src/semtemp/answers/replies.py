"""The part of a reply that can hold its final answer."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

from semtemp.answers import english
from semtemp.answers.markup import plain
from semtemp.answers.phrases import phrases_of
from semtemp.answers.questions import Question
from semtemp.answers.words import Word, clauses_of, words_of

_FACTORIAL = re.compile(r"\d!$")
_COUNTING = frozenset({"way", "factorial", "permutation", "arrangement", "arranged", "ordering"})


@dataclass(frozen=True)
class Reply:
    text: str  # plain
    words: list[Word]  # all that follow its last "the answer is", but for the clauses that decline
    is_stated: bool  # whether it has such a phrase
    declines: bool

    @property
    def asserted(self) -> list[Word]:
        """Its own view, if it has one; or else what it denies."""
        own = [word for word in self.words if not word.is_aside]
        affirmed = [word for word in own if not word.is_denied]
        return next(filter(_says_something, (affirmed, own)), self.words)


def reply_to(question: Question, written: str) -> Reply:
    text = plain(written)
    if _FACTORIAL.search(text) and (text[:-1].isdigit() or question.forms & _COUNTING):
        text += "."  # or the sign would be taken for the sentence's end
    clauses = clauses_of(words_of(text))
    words = [word for some in clauses if not _declines(some, question) for word in some]
    declines = len(words) < sum(map(len, clauses))
    if declines:  # advice is no answer
        advice = {
            a.sentence
            for a, b in pairwise(words)
            if a.form in ("please", "recommend", "suggest") or (a.form == "you" and b.form != "that")
        }
        words = [word for word in words if word.sentence not in advice]
    for at in range(len(words) - 1, 0, -1):
        rest = words[at:]
        if len(rest) == 1 and rest[0].form == "a":
            rest = [replace(rest[0], kind="letter")]
        if _states(words[max(0, at - 3) : at], rest[0]) and _says_something(rest):
            return Reply(text, _conclusion(rest, question) or rest, True, declines)
    return Reply(text, _conclusion(words, question) or words, False, declines)


def _conclusion(words: list[Word], question: Question) -> list[Word]:
    """A lone count or letter at the end, as in "Insects have 6. So 8"; after "actually", any fact."""
    markers = english.CORRECTIONS | english.CONCLUSIONS
    starts = [
        at
        for at, (a, b) in enumerate(pairwise(words), 1)
        if a.sentence != b.sentence or (a.clause != b.clause and b.form in markers)
    ]
    last = words[starts[-1] :] if starts else []
    news = [word for word in last if word.form not in question.forms | markers or word.kind == "letter"]
    if question.wants_letter and last and last[0].form in english.CORRECTIONS:
        news = [word for word in news if word.kind == "letter"]
    if len(phrases := phrases_of(news)) != 1 or (word := phrases[0][0]).is_denied or word.is_aside:
        return []
    leading = {one.form for one in last if one.start < word.start}
    is_lone = word.kind == "letter" if question.wants_letter else word.amount and "many" in question.forms
    is_next = "\n" in last[0].gap or leading & {"and", "or"} or question.kind == "calculation"
    corrects = word.is_fact and last[0].clause != word.clause and leading & english.CORRECTIONS
    return last[last.index(word) :] if corrects or (is_lone and not is_next) else []


def _says_something(words: list[Word]) -> bool:
    return any(word.is_content for word in words) or [word.form for word in words[-1:]] == ["no"]


def _states(before: list[Word], word: Word) -> bool:
    forms = [one.form for one in before]
    is_label = forms[-1] == "answer" and ":" in word.gap
    has_phrase = is_label or any(tuple(forms[-len(one) :]) == one for one in english.STATING)
    return has_phrase and not before[-1].is_aside and (word.is_denied or not before[-1].is_denied)


def _declines(clause: list[Word], question: Question) -> bool:
    forms = {word.form for word in clause if word.kind != "name"}
    if clause[0].form == "as" and {"ai", "assistant", "model"} & {word.form for word in clause}:
        return True
    own, cannot = forms - question.forms, forms & english.SPEAKER and not forms & {"think", "believe"}
    if (
        clause[0].sentence > 1 and not forms & english.SPEAKER and len(clause) > 4
    ):  # it tells of something else
        return False
    return bool(own & english.DECLINING or (clause[0].is_denied and (own & english.KNOWING or cannot)))
