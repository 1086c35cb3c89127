"""The part of a reply that can hold its final answer."""

from dataclasses import dataclass, replace

from semtemp.answers import english
from semtemp.answers.markup import plain
from semtemp.answers.questions import Question
from semtemp.answers.words import Word, clauses_of, words_of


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
    clauses = clauses_of(words_of(text))
    words = [word for some in clauses if not _declines(some, question) for word in some]
    declines = len(words) < sum(map(len, clauses))
    if declines:  # advice is no answer
        advice = {word.sentence for word in words if word.form in ("please", "you", "recommend", "suggest")}
        words = [word for word in words if word.sentence not in advice]
    for at in range(len(words) - 1, 0, -1):
        rest = words[at:]
        if len(rest) == 1 and rest[0].form == "a":
            rest = [replace(rest[0], kind="letter")]
        if _states(words[max(0, at - 3) : at], rest[0]) and _says_something(rest):
            return Reply(text, rest, True, declines)
    return Reply(text, words, False, declines)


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
    return bool(own & english.DECLINING or (clause[0].is_denied and (own & english.KNOWING or cannot)))
