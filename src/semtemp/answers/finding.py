"""Each reply's final answer, without its reasoning and its side remarks."""

from collections.abc import Collection, Sequence

from semtemp.answers import english
from semtemp.answers.calculations import result
from semtemp.answers.contexts import told_apart
from semtemp.answers.finals import Final, forms_of, short_answer
from semtemp.answers.judges import Judges
from semtemp.answers.markup import normalise
from semtemp.answers.phrases import is_fact, listed, phrases_of
from semtemp.answers.questions import Question
from semtemp.answers.reading import read
from semtemp.answers.replies import Reply, reply_to
from semtemp.answers.verdicts import NO, YES, chosen_letter, implied_verdicts, verdict
from semtemp.answers.words import Word, clauses_of

DECLINES = Final((None,), "I don't know")
MIN_LIKENESS = 0.55  # the cosine of a reply with one of the refusals


def finals_of(
    texts: Sequence[str],
    question: Question,
    judges: Judges,
    cut_off: Collection[str] = (),
    are_apart: bool = False,
) -> list[Final | None]:
    """None where a reply has no answer. The models are asked only about the replies that need them.

    Where the reader is in doubt, the other replies settle it, unless they `are_apart`.
    """
    replies = [reply_to(question, text) for text in texts]
    found = [_evident(one, question, text in cut_off) for text, one in zip(texts, replies, strict=True)]
    if unsure := [at for at, one in enumerate(replies) if not found[at] and _may_decline(one, question)]:
        vectors = judges.embed([*english.REFUSALS, *(replies[at].text for at in unsure)])
        likeness = vectors[-len(unsure) :] @ vectors[: -len(unsure)].T
        for at, nearest in zip(unsure, likeness.max(axis=1), strict=True):
            found[at] = DECLINES if nearest >= MIN_LIKENESS else None
    rest = [one for one, final in zip(replies, found, strict=True) if not final]
    others: list[Final | None]
    if question.kind == "yes or no":
        others = implied_verdicts(rest, question, judges)
    elif question.kind in ("phrase", "number"):
        others = read(rest, question, judges, are_apart)
    elif question.kind in ("explanation", "unknown"):
        others = [_statement(one, question) for one in rest]
    else:  # such as "undefined" for a calculation
        others = [_alone(one, question) for one in rest]
    found = [final or others.pop(0) for final in found]
    return found if are_apart else told_apart(found, replies, question, judges)


def accepted_final(answer: str, question: Question) -> Final:
    """Of a text that is nothing but an answer."""
    reply = reply_to(question, answer)
    if found := _evident(reply, question, False) or _alone(reply, question):
        return found
    if phrases := phrases_of(reply.asserted):
        within = len(phrases) == 2 and phrases[1][0].gap == ", " and all(map(is_fact, phrases))
        return short_answer(
            reply.text, phrases[:1] if within else phrases, question, phrases[1] if within else None
        )
    return Final((normalise(answer),), answer)


def _news(words: list[Word], question: Question) -> list[Word]:
    return [word for word in words if word.is_content and word.form not in question.forms]


def _evident(reply: Reply, question: Question, is_cut_off: bool) -> Final | None:
    """An answer that no model is needed for."""
    news = _news(reply.asserted, question)
    is_verdict = question.kind == "yes or no" or all(word.form in english.YES | english.NO for word in news)
    if is_verdict and (said := verdict(reply.words)):
        return said
    if letter := chosen_letter(reply, question):
        return letter
    goes_on = any(word.form in ("but", "however") for word in reply.words) and news
    if reply.declines and not (goes_on or 0 < len(news) <= 2 or any(word.is_fact for word in news)):
        return DECLINES
    shows_work = any(word.amount and "=" in word.gap for word in reply.words)
    if question.kind == "calculation" or (shows_work and question.kind in ("number", "unknown", "phrase")):
        return result(reply, question, is_cut_off)
    return None


def _may_decline(reply: Reply, question: Question) -> bool:
    hints = english.SPEAKER | english.KNOWING | {"say", "tell"}
    has_facts = any(word.is_fact for word in _news(reply.words, question))
    return not has_facts and any(word.form in hints for word in reply.words)


def _alone(reply: Reply, question: Question) -> Final | None:
    """The reply's only phrase, if that is new and no option was asked for."""
    phrases = phrases_of(reply.asserted)
    is_answer = len(phrases) == 1 and _news(phrases[0], question) and not question.options
    return short_answer(reply.text, phrases, question) if is_answer else None


def _statement(reply: Reply, question: Question) -> Final | None:
    """An explanation is its first sentence with news. Any other reply ends with its first name or value."""
    words = reply.words if question.kind == "explanation" else reply.asserted
    news = _news(words, question)
    if not news or (news[0].form in english.YES and verdict(reply.words) != YES):
        return Final((normalise(reply.text),), reply.text)
    gist = [word for word in words if word.sentence == news[0].sentence]
    phrases = phrases_of(gist)
    opening = listed(phrases, 0, gist)
    if question.kind == "unknown":
        end = max(next(filter(_makes_a_point, clauses_of(gist)), gist)[-1].end, opening[-1][-1].end)
        phrases = phrases_of(gist := [word for word in gist if word.end <= end])
    if is_fact(phrases[0]) and phrases == opening:
        return short_answer(reply.text, phrases, question)
    # A first word's capital is a name's only where a name is wanted.
    named = [
        one for one in phrases if any(w.is_fact for w in one) or (is_fact(one) and question.kind == "unknown")
    ]
    shorts = [short_answer(reply.text, listed(phrases, phrases.index(one), gist), question) for one in named]
    has_one_value = sum(bool(one[0].amount) for one in named) < 2
    return Final(
        tuple(form for phrase in phrases for form in forms_of(phrase)),
        reply.text[gist[0].start : gist[-1].end],
        "statement",
        {key: name for one in shorts if has_one_value for key, name in {**one.vaguer, one.key: ""}.items()},
        frozenset(key for one in shorts for key in one.facts or [one.key]),
        any(word.is_denied for word in gist) or verdict(reply.words) == NO,
    )


def _makes_a_point(clause: list[Word]) -> bool:
    """It has a name or a value, and doesn't only set the scene, as "On Monday" does."""
    has_verb = any(word.form in english.AUXILIARIES for word in clause)
    return any(word.is_fact for word in clause) and (clause[0].is_content or has_verb)
