"""A final answer, in the form in which it is compared."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, groupby
from typing import Literal, TypeAlias

from semtemp.answers import english
from semtemp.answers.amounts import DECADE
from semtemp.answers.phrases import Phrase, is_fact
from semtemp.answers.questions import Question

Key: TypeAlias = tuple[Hashable, ...]
Kind: TypeAlias = Literal["exact", "name", "words", "statement"]


@dataclass(frozen=True)
class Final:
    """Equal ones are one meaning. A model may join others too, unless they are exact."""

    key: Key
    text: str = field(compare=False)
    kind: Kind = field(default="exact", compare=False)
    # Less precise ways to say it, such as a date's year. One with a name holds only if that is a person's.
    vaguer: Mapping[Key, str] = field(default_factory=dict, compare=False)
    facts: frozenset[Key] = field(default=frozenset(), compare=False)  # its names and values
    is_denied: bool = False
    span: tuple[int, int] = field(default=(0, 0), compare=False)  # its characters in the reply


def forms_of(phrase: Phrase, with_unit: bool = True) -> list[str]:
    """Without a title in front, and with initials as one word."""
    forms = [word.amount.worth(with_unit) if word.amount else word.form for word in phrase]
    runs = groupby(forms, lambda form: len(form) == 1 and form.isalpha())
    forms = [form for are_letters, some in runs for form in (["".join(some)] if are_letters else some)]
    forms = [form for form in forms if form not in english.TITLE_WORDS] or forms
    return forms[1:] if len(forms) > 1 and forms[0] in english.TITLES else forms


def key_of(phrases: list[Phrase], question: Question, with_unit: bool = True) -> Key:
    """Order counts among values, and in a list that was to be put in order."""
    forms = [form for phrase in phrases for form in forms_of(phrase, with_unit)]
    if all(word.amount for phrase in phrases for word in phrase):
        return tuple(forms)
    return tuple(forms) if len(phrases) > 1 and question.forms & english.ORDERING else _news(forms, question)


def _news(forms: Sequence[str], question: Question) -> Key:
    """King Richard is Richard if a king is asked for, but Mexico City is never Mexico."""
    known = set() if question.offers_choice else question.forms - {"city"}
    return tuple(sorted([form for form in forms if form not in known or not form.isalpha()] or forms))


def short_answer(text: str, phrases: list[Phrase], question: Question, within: Phrase | None = None) -> Final:
    """`within` is the Oregon of "Portland, Oregon"."""
    if len(phrases) == 1 and question.wants_year and any(word.kind == "month" for word in phrases[0]):
        phrases = [[word for word in phrases[0] if word.is_year] or phrases[0]]
    whole = [*phrases, within] if within else phrases
    words = [word for one in whole for word in one]
    is_denied = words[0].is_denied and not question.is_negated
    span = words[0].start, words[-1].end
    kind: Kind = "exact"
    vaguer: dict[Key, str] = {}
    if not all(map(is_fact, whole)):
        is_ordered = len(whole) > 1 and question.forms & english.ORDERING
        kind = "exact" if is_ordered or any(one[0].amount for one in whole) else "words"
        vaguer = {key_of([one], question): "" for one in _cores(text, whole)}
    elif all(word.amount for word in words):
        units = {str(word.amount and word.amount.unit) for word in words}
        if not units & {"percent", DECADE} or {"percent", "percentage"} & question.forms:  # 5% is not 5
            vaguer[key_of(whole, question, with_unit=False)] = ""
    elif len(phrases) == 1:
        kind = "name" if all(word.is_capitalised for word in words) and words[-1].kind != "letter" else kind
        vaguer = {_news(forms, question): name for forms, name in _vaguer(text, phrases[0]).items() if forms}
        vaguer[key_of(phrases, question)] = ""
    facts = frozenset(key_of([one], question) for one in whole if any(word.is_fact for word in one))
    written = "not " * is_denied + text[slice(*span)]
    return Final(key_of(whole, question), written, kind, vaguer, facts, is_denied, span)


def _cores(text: str, phrases: list[Phrase]) -> list[Phrase]:
    """The one that stands for all in "St Pancras station", "the nucleus of a cell" or "the city of Lima"."""
    if len(phrases) < 2:
        return []
    first, second = phrases[:2]
    if len(phrases) == 2 and first[-1].form in english.PLACES and is_fact(second):
        return [second]
    is_named = len(phrases) == 2 and is_fact(first) and (len(first) > 1 or first[0].amount)
    is_placed = text[first[-1].end : second[0].start].startswith((" of ", " in "))
    return [first] if (is_named or is_placed) and not text.endswith("'s", 0, first[-1].end) else []


def _vaguer(text: str, phrase: Phrase) -> dict[tuple[str, ...], str]:
    """Of a date or a name."""
    forms, written = forms_of(phrase), text[phrase[0].start : phrase[-1].end]
    found: dict[tuple[str, ...], str] = {}
    if any(word.kind == "month" for word in phrase):
        found |= {(word.form,): "" for word in phrase if word.is_year}
        return found | {some: "" for some in combinations(forms, 2) if {*some} & {*english.MONTHS}}
    is_numbered = len(forms[-1]) == 1 or not forms[-1].isalpha()  # Henry VIII is no Henry
    for at in range(1, len(phrase)):
        start, end = tuple(forms_of(phrase[:at])), tuple(forms_of(phrase[at:]))
        gap = text[phrase[at - 1].end : phrase[at].start]
        if text.endswith("'s", 0, phrase[at - 1].end):  # "Herman Melville's Moby-Dick"
            found[end] = text[phrase[0].start : phrase[at - 1].end - 2] if at > 1 else written
        elif gap != "-" and len(end) > is_numbered:  # a surname
            found[end] = written
        if at > 1 and gap.startswith(" of "):  # "Röntgen of Germany"
            found[start] = ""
        elif at == 1 and gap != "-" and not is_numbered and start[0] not in english.TITLES:  # Napoleon
            found[start] = written
    if len(forms) > 1 and not is_numbered:
        initials = "".join(form[0] for form in forms)
        found |= {(forms[0], initials[1:-1], forms[-1]): written, (initials[:-1], forms[-1]): written}
        found[initials,] = ""
    if " of " not in written:  # the Pacific Ocean is the Pacific
        found[tuple(form for form in forms if form not in english.FEATURES)] = ""
    return found
