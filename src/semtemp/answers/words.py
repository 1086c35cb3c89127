"""A text's words, with what tells answers apart: names, values, letters and denial."""

import re
import unicodedata
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from typing import Literal, TypeAlias

from semtemp.answers import english
from semtemp.answers.amounts import Amount, amount_at, in_digits

# An "opener" starts a sentence, so its capital does not say whether it is a name.
Kind: TypeAlias = Literal["name", "opener", "letter", "value", "month", "plain", "filler", "negation"]

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese: each character counts as a word
_WORD = re.compile(
    rf"""[{_UNSPACED}]
    | (?:[A-Z]\.){{2,}}+ (?![ ][A-Z][a-z])                                # U.S., but not J.K. Rowling
    | [^\W\d_{_UNSPACED}] (?:[^\W_{_UNSPACED}] | [\u0300-\u036f\u0900-\u0963])*
      (?:'[a-zA-Z]+)* (?:\+\+ | \# | (?<=[A-Z]) (?:\+ | -(?!\w)))?       # isn't, C++, O-
    """,
    re.VERBOSE,
)
_SENTENCE_END = re.compile(r"[.!?][\"')]*\s|[\n\u3002]")
_CLAUSE_END = re.compile(r"[,;:()\[\]\u2014\u3001]|\s[-\u2013]\s")
_STEP = re.compile(r"(?m)^[ #]*(?:\d\d?[.)] (?=.*\n)|Step \d+)|(?<=\n)[ #]*\d\d?[.)] ")
_SPEAKING = re.compile(r"i|I('| (think|believe|guess|suppose|am|would|do|can|have|know))")
_PLURAL = re.compile(r"(?<=\w\w)ies$|(?:(?<=\w[cs]h|\wss|\w\wx)|(?<=\w\w\wo))es$|(?<=\w\w[^su])s$")
_VERB = re.compile(r"(?!series|species|lens)[a-z]+[^aisu']s[.,]?")
_SUPPOSING = re.compile(r"\s*If \w+( \w+)? were ")
_MONTHS = {name: month for month in english.MONTHS for name in (month, month[:3])} | {"sept": "september"}


@dataclass(frozen=True)
class Word:
    form: str  # without case, accents and plural; a number is in digits
    kind: Kind
    start: int
    end: int
    amount: Amount | None = None
    gap: str = ""  # the text between it and the word before
    sentence: int = 0
    clause: int = 0
    is_denied: bool = False
    is_aside: bool = False  # it stands in brackets, in a reason, or in someone else's view

    @property
    def is_content(self) -> bool:
        return self.kind not in ("filler", "negation")

    @property
    def is_capitalised(self) -> bool:
        return self.kind in ("name", "opener", "letter")

    @property
    def is_year(self) -> bool:
        return (
            self.amount is not None
            and len(self.form) == self.end - self.start == 4
            and "1" < self.form < "21"
        )

    @property
    def is_fact(self) -> bool:
        return self.kind in ("name", "letter", "value", "month")


def words_of(text: str) -> list[Word]:
    """`text` is plain text. The numbers of a list's items are no words."""
    text = _STEP.sub(lambda step: " " * len(step[0]), text)
    words: list[Word] = []
    at = sentence = clause = 0
    while at < len(text):
        before = words[-1] if words else None
        if text[at].isspace() or not (word := _word_at(text, at, before)):
            at += 1
            continue
        at, gap = word.end, text[before.end if before else 0 : word.start]
        opens = not before or (bool(_SENTENCE_END.search(gap)) and not _is_shortened(words, gap, word))
        if not word.amount:
            word = _classified(text, word, opens or ":" in gap)
        if (
            word.form == "i"
            and gap == " "
            and before
            and before.is_capitalised
            and not _SPEAKING.match(text, word.start)
        ):
            word = replace(word, form="1", kind="name")  # Elizabeth I
        contrasts = (
            word.form == "not" and before and (before.is_fact or before.form == "and")
        )  # "B and not A"
        sentence += opens
        clause += bool(opens or contrasts or _CLAUSE_END.search(gap) or word.form in english.CONJUNCTIONS)
        words.append(replace(word, gap=gap, sentence=sentence, clause=clause))
    return [word for some in clauses_of(_with_months(words)) for word in _with_stance(text, some)]


def clauses_of(words: list[Word]) -> list[list[Word]]:
    return [list(some) for _, some in groupby(words, attrgetter("clause"))]


def _word_at(text: str, at: int, before: Word | None) -> Word | None:
    subtracts = before and before.amount and not text[before.end : at].strip(" ") and text[at] in "m-\u2013"
    if not subtracts and (found := amount_at(text, at)):
        return Word(found[0].written, "value", at, found[1], found[0])
    if not (written := _WORD.match(text, at)):
        return None
    letters = unicodedata.normalize("NFKD", written[0].casefold().replace(".", ""))
    form, _, clitic = "".join(one for one in letters if not "\u0300" <= one <= "\u036f").partition("'")
    if clitic not in ("", "s", "d", "m", "ll", "re", "ve"):
        form = "not" if clitic == "t" else form + clitic
    return Word(form, "plain", at, written.end())


def _classified(text: str, word: Word, opens: bool) -> Word:
    written, form = text[word.start : word.end], word.form
    is_lower = not written[0].isupper() or (opens and not written[1:].isupper()) or form in ("i", "the")
    if len(written) == 1 and "A" <= written <= "Z" and written != "I":
        following = text[word.end : word.end + 20].split(" ")
        is_article = written == "A" and opens and not following[0] and following[1:2] != []
        is_article = is_article and following[1].strip(".,") not in english.FILLERS | {"seems", "-", "="}
        is_article = is_article and not _VERB.fullmatch(following[1])  # "A fits"
        return replace(word, kind="filler" if is_article else "letter")
    if form in english.NEGATIONS and (is_lower or written.isupper()):
        return replace(word, form="no" if form == "no" else "not", kind="negation")
    if form in english.FILLERS and is_lower and written != "May":
        return replace(word, kind="filler")
    if written.isupper() and form in english.ROMAN:
        return replace(word, form=str(english.ROMAN.index(form) + 1), kind="name")
    if (digits := in_digits(form)) != form:
        form = digits.rstrip("stndrh")
    else:
        form = english.SHORTENED.get(form) or _PLURAL.sub(lambda end: "y" * (end[0] == "ies"), form)
    return replace(
        word, form=form, kind="plain" if not written[0].isupper() else "opener" if is_lower else "name"
    )


def _is_shortened(words: list[Word], gap: str, following: Word) -> bool:
    """Whether a full stop ends no sentence. A single letter may be an initial, or an option."""
    last = words[-1]
    if gap.rstrip(" ") != ".":
        return False
    if last.kind != "letter":
        is_numbering = last.form == "no" and last.kind == "name" and bool(following.amount)  # "a No. 1 hit"
        return is_numbering or last.form in english.ABBREVIATIONS
    in_name = len(following.form) == 1 or (len(words) > 1 and words[-2].is_capitalised)
    return in_name and following.form not in english.FILLERS


def _with_months(words: list[Word]) -> list[Word]:
    return [
        replace(word, form=_MONTHS[word.form], kind="month")
        if word.form in _MONTHS
        and word.is_content
        and any(one.amount for one in words[max(0, at - 2) : at + 2])
        else word
        for at, word in enumerate(words)
    ]


def _with_stance(text: str, clause: list[Word]) -> list[Word]:
    forms, before = {word.form for word in clause if word.kind != "name"}, text[: clause[0].start]
    is_bracketed = before.rfind("(") > before.rfind(")") and not (
        len(clause) == 1 and len(clause[0].form) == 1
    )
    is_aside = (
        clause[0].form in english.ASIDES
        or is_bracketed
        or bool(forms & english.DISOWNING and len(clause) > 1)
        or bool(forms & english.OTHERS and forms & english.OPINIONS)
        or bool(
            _SUPPOSING.match(_SENTENCE_END.split(text[max(0, clause[0].start - 200) : clause[-1].end])[-1])
        )
    )
    # "Not only" denies nothing.
    is_denied = any(word.kind == "negation" and not text.startswith(" only", word.end) for word in clause)
    # What follows the "or" of "is called a loop or a self-loop" is only another name.
    naming = next((word.start for word in clause if word.form in english.NAMING), len(text))
    other = next((word.start for word in clause if word.form == "or" and word.start > naming), len(text))
    return [replace(word, is_denied=is_denied, is_aside=is_aside or word.start >= other) for word in clause]
