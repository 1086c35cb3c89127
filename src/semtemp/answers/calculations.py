"""The result of a calculation, among the numbers of its steps."""

from itertools import pairwise

from semtemp.answers.finals import Final, key_of, short_answer
from semtemp.answers.phrases import Phrase, listed, phrases_of
from semtemp.answers.questions import Question
from semtemp.answers.replies import Reply
from semtemp.answers.words import Word


def result(reply: Reply, question: Question, is_cut_off: bool) -> Final | None:
    """The value that is stated, or that stands alone at the start, or else the last."""
    words = [word for word in reply.asserted if word.amount or word.kind not in ("name", "opener", "month")]
    phrases = phrases_of(words)
    steps = {a.start for a, b in pairwise(words) if "=" in b.gap}
    values = [
        one
        for one in phrases
        if one[0].amount and one[-1].start not in steps and not _is_asked(one[0], question)
    ]
    news = [one for one in values if one[0].form not in question.forms]
    if not values:
        return None
    # What follows the question's own formula, as in "6 * 7 is 42. To see why, ...", is stated too.
    echoes = [
        b for a, b in pairwise(phrases) if _is_asked(a[0], question) and b in values and _equates(reply, a, b)
    ]
    if reply.is_stated or [word for word in reply.words if word.sentence == 1] == values[0]:
        found = values[:1]
    elif is_cut_off:  # it came to a result only if it has no other
        found = echoes or (news if len({one[0].form for one in news}) == 1 else [])
    else:
        last = [one for one in values if one[0].sentence == values[-1][0].sentence]
        found = (
            echoes
            or [one for one in last if one in news or "=" in one[0].gap]
            or news
            or values[-1:] * (len(values) == 1)
        )
    if not found:
        return None
    roots = [one for one in values if one[0].sentence == found[-1][0].sentence and _variable(words, one)]
    if found[-1] in roots and len(roots) > 1:  # "x = 2 or x = 3"
        key = tuple(sorted((_variable(words, one), str(key_of([one], question))) for one in roots))
        return Final(key, reply.text[roots[0][0].start : roots[-1][-1].end])
    return short_answer(reply.text, listed(phrases, phrases.index(found[-1]), words), question)


def _is_asked(word: Word, question: Question) -> bool:
    return bool(word.amount and word.amount.is_formula and word.form in question.forms)


def _equates(reply: Reply, formula: Phrase, value: Phrase) -> bool:
    between = reply.text[formula[-1].end : value[0].start].strip(' ":*\n')
    return between in ("=", "is", "equals", "is equal to") and not (
        value[0].amount and value[0].amount.is_formula
    )


def _variable(words: list[Word], value: Phrase) -> str:
    before = words[max(0, words.index(value[0]) - 1)]
    return before.form if "=" in value[0].gap and len(before.form) == 1 and not before.amount else ""
