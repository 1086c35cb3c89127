"""Which claims say the same, and the groups that follow."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from semtemp.answers.claims import Claim
from semtemp.answers.judges import Judges
from semtemp.answers.words import words_of

NEIGHBOURS = 2  # the entailment model sees each claim with only this many of the nearest others
MIN_SIMILARITY = 0.6
MIN_ENTAILMENT = 0.5
PARAPHRASE, MAX_DOUBT = 0.85, 0.1  # statements with this cosine agree, unless contradiction is this likely
# West Virginia is not a longer way to say Virginia.
_DISTINGUISHING = re.compile(
    r"(north|south|east|west)(ern)?|new|central|equatorial|papua|jr|[ivx]{2,4}|non|anti"
)


def group_claims(claims: Sequence[Claim], question: str, judges: Judges) -> list[int]:
    """A label for each of the distinct `claims`, of which the commonest come first."""
    linked, barred, differ = np.zeros((3, len(claims), len(claims)), bool)
    for i, j in combinations(range(len(claims)), 2):
        barred[i, j] = barred[j, i] = _conflict(claims[i], claims[j])
        differ[i, j] = differ[j, i] = _differ(claims[i], claims[j])
        linked[i, j] = linked[j, i] = _contains(claims[i], claims[j]) or _contains(claims[j], claims[i])
    for i in range(len(claims)):  # "1901" is no way to say one of several days in that year
        longer = np.flatnonzero(
            [linked[i, j] and claims[i].terms < claims[j].terms for j in range(len(claims))]
        )
        if (barred | differ)[np.ix_(longer, longer)].any() and longer[0] < i:
            barred[i, longer] = barred[longer, i] = True
    pairs = _near_pairs(claims, ~(linked | barred), judges)
    asked = [_entailment(claims[i], claims[j], question) for pair in pairs for i, j in (pair, pair[::-1])]
    for ((i, j), cosine), both in zip(pairs.items(), judges.entail(asked).reshape(-1, 2, 2), strict=True):
        entails, contradicts = both.T
        if claims[i].gist:  # two explanations seldom entail each other's details
            agree = entails.max() > MIN_ENTAILMENT or (cosine > PARAPHRASE and contradicts.max() < MAX_DOUBT)
        else:
            agree = entails.min() > MIN_ENTAILMENT
        linked[i, j] = linked[j, i] = agree
        barred[i, j] = barred[j, i] = not linked[i, j] and contradicts.min() > MIN_ENTAILMENT
    return _join(linked, barred | (differ & ~linked))


def _join(linked: NDArray[np.bool_], barred: NDArray[np.bool_]) -> list[int]:
    """Follow the links in order, but never so that a group holds a barred pair."""
    labels = np.arange(len(linked))
    for i, j in np.argwhere(np.tril(linked)):
        ours, theirs = labels == labels[i], labels == labels[j]
        if labels[i] != labels[j] and not barred[np.ix_(ours, theirs)].any():
            labels[ours] = labels[j]
    return [int(label) for label in labels]


def _conflict(a: Claim, b: Claim) -> bool:
    """Whether no model's opinion may join the two."""
    if not (a.terms and b.terms) or a.negated != b.negated:
        return True
    if a.numbers - b.numbers and b.numbers - a.numbers:
        return True
    if a.numbers and b.numbers and _differ(a, b):  # in their months, or their units
        return True
    if a.gist:
        return _differ(a, b) or any(map(_DISTINGUISHING.fullmatch, (a.names | b.names) - (a.terms & b.terms)))
    return any(map(_DISTINGUISHING.fullmatch, a.terms ^ b.terms))


def _differ(a: Claim, b: Claim) -> bool:
    """Whether each has a name that the other lacks, unless both add it to one full name."""
    return (bool(a.gist) or len(a.names & b.names) < 2) and bool(a.names - b.terms and b.names - a.terms)


def _contains(long: Claim, short: Claim) -> bool:
    if not short.terms <= long.terms:
        return False
    if long.gist:  # a whole statement is only taken to contain a few bare words
        return len(short.text.split()) <= 3 and short.terms <= {word.form for word in words_of(long.gist)}
    return not re.search(r" (and|or|to) |\d[-\u2013]\d", long.text) and bool(
        short.numbers or short.names or not long.numbers
    )


def _near_pairs(
    claims: Sequence[Claim], undecided: NDArray[np.bool_], judges: Judges
) -> dict[tuple[int, int], float]:
    """Each with its cosine."""
    np.fill_diagonal(undecided, False)
    if not (rows := np.flatnonzero(undecided.any(axis=1))).size:
        return {}
    vectors = judges.embed([claims[row].text for row in rows.tolist()])
    cosines = np.where(undecided[np.ix_(rows, rows)], vectors @ vectors.T, -1)
    nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :NEIGHBOURS]
    near = ((i, j) for i, some in enumerate(nearest) for j in some if cosines[i, j] >= MIN_SIMILARITY)
    ordered = sorted({(min(pair), max(pair)) for pair in near})
    return {(int(rows[i]), int(rows[j])): float(cosines[i, j]) for i, j in ordered}


def _entailment(premise: Claim, hypothesis: Claim, question: str) -> tuple[str, str]:
    if premise.gist:
        return premise.text, hypothesis.gist
    return f"{question} {premise.text}.", f"{question} {hypothesis.text}."
