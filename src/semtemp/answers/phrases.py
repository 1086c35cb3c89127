"""The phrases of a reply that could be its answer. No answer is a part of a name, a value or a list."""

from typing import TypeAlias

from semtemp.answers import english
from semtemp.answers.words import Word

Phrase: TypeAlias = list[Word]

_BEARINGS = [[f"{side}ern"] for side in ("north", "south", "east", "west")]
_DASHES = ("", "-", "\u2013")


def phrases_of(words: list[Word]) -> list[Phrase]:
    """Whole names, dates, values and runs of other words."""
    found: list[Phrase] = []
    between: list[Word] = []
    for word in words:
        if not word.is_content:
            between.append(word)
            continue
        if found and _goes_on(found[-1], between, word):
            found[-1].append(word)
        else:
            found.append([word])
        between = []
    return found


def is_fact(phrase: Phrase) -> bool:
    return any(word.is_fact or word.is_capitalised for word in phrase)


def _goes_on(phrase: Phrase, between: list[Word], word: Word) -> bool:
    last, gap = phrase[-1], "".join(one.gap for one in (*between, word)).strip(" ")
    forms, kinds = {one.form for one in between}, {one.kind for one in (*phrase, word)}
    if word.sentence != last.sentence:
        return False
    if kinds == {"month", "value"}:
        return gap in (*_DASHES, ",", ".") and forms <= {"of", "the"} and len(phrase) < 4
    if last.is_capitalised and word.is_capitalised:
        is_title = '"' in phrase[0].gap and '"' not in gap
        return is_title or (gap in (*_DASHES, ".", "'") and forms <= english.PARTICLES)
    if last.is_capitalised and word.gap == "-" and not between:  # Kim Jong-un
        return True
    if [one.form for one in phrase] in _BEARINGS and word.kind == "name" and word.gap == " " and not between:
        return True  # northern Italy
    # "5 ft 11 in", "1939-1945", "Apollo 11" and "carbon dioxide"
    is_numbered = last.is_capitalised and word.amount and word.amount.unit is None
    return bool(kinds in ({"value"}, {"plain"}) or is_numbered) and not between and gap in _DASHES


def listed(phrases: list[Phrase], first: int, words: list[Word]) -> list[Phrase]:
    """The phrase at `first`, and all others in a list with it, such as "red, green or blue"."""

    def link(at: int) -> str:
        return _link(phrases[at], phrases[at + 1], words) if 0 <= at < len(phrases) - 1 else ""

    start = end = first
    while link(end) == ",":
        end += 1
    if link(end) == "and" or (link(end) == ", and" and "," in (link(end - 1), link(first - 1))):
        end += 1
    elif not all(phrase[0].amount and len(phrase) == 1 for phrase in phrases[first : end + 1]):
        end = first  # of words, what follows a comma is a remark
    if end > first or link(first - 1) == "and" or (link(first - 2), link(first - 1)) == (",", ", and"):
        while link(start - 1):
            start -= 1
    return phrases[start : end + 1]


def _link(one: Phrase, other: Phrase, words: list[Word]) -> str:
    """What stands between two neighbours, if they could be in a list."""
    a, b = one[-1], other[0]
    is_alike = bool(a.amount) == bool(other[-1].amount) and (
        a.kind == "opener" or is_fact(one) == is_fact(other)
    )
    if not is_alike or (a.sentence, a.is_denied) != (b.sentence, b.is_denied):
        return ""
    forms = [w.form for w in words if a.end <= w.start < b.start and w.form not in ("a", "an", "the")]
    if forms in (["and"], ["or"]) or (forms == ["to"] and a.amount):
        return ", and" if any("," in w.gap for w in words if a.end < w.end <= b.end) else "and"
    return "" if forms else {",": ",", "&": "and", "/": "and"}.get(b.gap.strip(' "'), "")
