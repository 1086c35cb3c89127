"""A final answer, in the form in which it is compared."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal, TypeAlias

from semtemp.answers import english
from semtemp.answers.phrases import Phrase, is_fact
from semtemp.answers.questions import Question

Key: TypeAlias = tuple[Hashable, ...]


@dataclass(frozen=True)
class Final:
    """Equal ones are one meaning. A model may join others too, unless they are exact."""

    key: Key
    text: str = field(compare=False)
    kind: Literal["exact", "name", "words", "statement"] = field(default="exact", compare=False)
    # Less precise ways to say it, such as a date's year. One with a name holds only if that is a person's.
    vaguer: Mapping[Key, str] = field(default_factory=dict, compare=False)
    facts: frozenset[Key] = field(default=frozenset(), compare=False)  # its names and values
    is_denied: bool = False


def forms_of(phrase: Phrase, with_unit: bool = True) -> list[str]:
    forms = [word.amount.worth(with_unit) if word.amount else word.form for word in phrase]
    return forms[1:] if len(forms) > 1 and forms[0] in english.TITLES else forms


def key_of(phrases: list[Phrase], with_unit: bool = True) -> Key:
    """Order counts among values and in a longer list, but not in a name, a date or a pair."""
    forms = [form for phrase in phrases for form in forms_of(phrase, with_unit)]
    is_ordered = len(phrases) > 2 or all(word.amount for phrase in phrases for word in phrase)
    return tuple(forms if is_ordered else sorted(forms))


def short_answer(text: str, phrases: list[Phrase], question: Question, within: Phrase | None = None) -> Final:
    """`within` is the Oregon of "Portland, Oregon"."""
    whole = [*phrases, within] if within else phrases
    is_denied = whole[0][0].is_denied and not question.is_negated
    written = "not " * is_denied + text[whole[0][0].start : whole[-1][-1].end]
    facts = frozenset(key_of([one]) for one in whole if any(word.is_fact for word in one))
    vaguer: dict[Key, str] = {}
    if not all(map(is_fact, whole)):
        news = [[word for word in one if word.is_fact or word.form not in question.forms] for one in whole]
        key = key_of([one for one in news if one] or whole)
        if (
            len(whole) == 2 and is_fact(whole[0]) and (len(whole[0]) > 1 or whole[0][0].amount)
        ):  # "St Pancras station"
            vaguer[key_of(whole[:1])] = ""
        if len(whole) > 1 and text[whole[0][-1].end : whole[1][0].start].startswith((" of ", " in ")):
            vaguer[key_of([news[0] or whole[0]])] = ""  # "the nucleus of a cell"
        is_exact = any(one[0].amount for one in whole)
        return Final(key, written, "exact" if is_exact else "words", vaguer, facts, is_denied)
    words = [word for one in whole for word in one]
    if all(word.amount for word in words):
        is_share = any(str(word.amount and word.amount.unit) == "percent" for word in words)
        if not is_share or {"percent", "percentage"} & question.forms:  # 5% is not 5
            vaguer[key_of(whole, with_unit=False)] = ""
    elif len(phrases) == 1:
        first = text[phrases[0][0].start : phrases[0][-1].end]
        vaguer = _vaguer(phrases[0], first, question) | {key_of(phrases): ""}
    is_name = len(phrases) == 1 and all(word.kind in ("name", "opener") for word in words)
    return Final(key_of(whole), written, "name" if is_name else "exact", vaguer, facts, is_denied)


def _vaguer(phrase: Phrase, written: str, question: Question) -> dict[Key, str]:
    """Of a date or a name."""
    forms = forms_of(phrase)
    found: dict[tuple[str, ...], str] = {}
    if any(word.kind == "month" for word in phrase):
        found |= {(word.form,): "" for word in phrase if word.is_year}
        found |= {some: "" for some in combinations(forms, 2) if {*some} & {*english.MONTHS}}
    elif all(len(form) > 1 and form.isalpha() for form in forms[-1:]):
        ends = [at for at in range(1, len(forms)) if phrase[at - len(forms)].gap != "-"]
        found |= {tuple(forms[at:]): written for at in ends}  # a surname
        found |= {tuple(forms[:1]): written for at in ends[:1] if at == 1}  # Napoleon
        found[forms[0], *(form[0] for form in forms[1:-1]), forms[-1]] = written  # with initials
        for at in range(2, len(forms)):  # "Röntgen of Germany"
            if phrase[at - len(forms)].start - phrase[at - len(forms) - 1].end > len(" of"):
                found[tuple(forms[:at])] = ""
    else:  # Henry VIII is no Henry
        found |= {tuple(forms[at:]): written for at in range(1, len(forms) - 1)}
    # The Pacific Ocean is the Pacific, and season 4 is 4 if a season is asked for.
    found[tuple(form for form in forms if form not in english.FEATURES | question.forms - {"city"})] = ""
    return {tuple(sorted(key)): name for key, name in found.items()}
