"""Which final answers say the same, and the groups that follow."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations, product

import numpy as np

from semtemp.answers.finals import Final
from semtemp.answers.judges import Judges

NEIGHBOURS = 1  # the entailment model sees each answer with only this many of the nearest others
MIN_SIMILARITY = 0.6
MIN_ENTAILMENT = 0.5
MIN_PERSON = 0.12
MIN_LEAD = 0.75
MAX_RIVALS, MAX_CONTRADICTION = 6, 0.5


def leaders(support: Mapping[Final, int], question: str, judges: Judges) -> dict[Final, Final]:
    """For each distinct answer, the one that stands for its group. `support` has the commonest first."""
    finals = list(support)
    groups = {final: [final] for final in finals}

    def join(one: Final, other: Final) -> None:
        members = sorted({*groups[one], *groups[other]}, key=finals.index)
        groups.update(dict.fromkeys(members, members))

    for one, other in _paraphrases(finals, question, judges):
        if all(a == b or _may_agree(a, b) for a in groups[one] for b in groups[other]):
            join(one, other)
    fuller = fuller_forms(finals, finals, judges)
    for vague in sorted(fuller, key=lambda final: -len(final.key)):
        heads = [*dict.fromkeys(groups[one][0] for one in fuller[vague] if vague not in groups[one])]
        if _are_compatible(heads, judges):
            chosen = heads
        else:  # "Adams" could stand for several answers, and joins only one that is far ahead
            votes = {one: sum(support[member] for member in groups[one]) for one in heads}
            chosen = [one for one in heads if votes[one] >= MIN_LEAD * sum(votes.values())]
        for one in chosen:
            join(vague, one)
    return {final: members[0] for final, members in groups.items()}


def _are_compatible(finals: Sequence[Final], judges: Judges) -> bool:
    """As "professional ice hockey" and "ice hockey games" are, and red and white blood cells are not."""
    pairs = list(combinations(finals, 2))
    if len(finals) > MAX_RIVALS or not all(a.kind != "name" and _may_agree(a, b) for a, b in pairs):
        return False
    words = [(f"{a.text}.", f"{b.text}.") for a, b in pairs if a.kind != "statement"]
    return bool((judges.entail(words)[:, 1] < MAX_CONTRADICTION).all())


def fuller_forms(vague: Sequence[Final], full: Sequence[Final], judges: Judges) -> dict[Final, list[Final]]:
    """Jane Austen is a fuller form of Austen, but West Virginia is none of Virginia, as she is a person."""
    pairs = [
        (a, b) for a in vague for b in full if a.key in b.vaguer and a.is_denied == b.is_denied and a != b
    ]
    names = sorted({b.vaguer[a.key] for a, b in pairs} - {""})
    chances = judges.entail([(f"It is {name}.", "It is a person.") for name in names])[:, 0]
    persons = {"", *(name for name, chance in zip(names, chances, strict=True) if chance > MIN_PERSON)}
    found = defaultdict(list)
    for a, b in pairs:
        if b.vaguer[a.key] in persons:
            found[a].append(b)
    return found


def _may_agree(a: Final, b: Final) -> bool:
    """Whether a model's opinion may join the two."""
    if "exact" in (a.kind, b.kind) or a.is_denied != b.is_denied:
        return False
    if a.kind == b.kind == "name":  # models take like names for one, so they judge only "USA" and its kind
        return a.text.isupper() != b.text.isupper() and not {*a.key} & {*b.key}
    if "statement" in (a.kind, b.kind):
        return a.kind == b.kind and not (a.facts - b.facts and b.facts - a.facts)
    # Nor can they tell "chloride" from "chlorate".
    differing = product(map(str, {*a.key} - {*b.key}), list(map(str, {*b.key} - {*a.key})))
    return a.facts == b.facts and not any(x[:5] == y[:5] and x not in y and y not in x for x, y in differing)


def _paraphrases(finals: Sequence[Final], question: str, judges: Judges) -> list[tuple[Final, Final]]:
    is_open = np.array([[a != b and _may_agree(a, b) for b in finals] for a in finals], bool)
    if not (rows := np.flatnonzero(is_open.any(axis=-1))).size:
        return []
    vectors = judges.embed([finals[row].text for row in rows.tolist()])
    cosines = np.where(is_open[np.ix_(rows, rows)], vectors @ vectors.T, -1)
    nearest = np.argsort(-cosines, axis=1, kind="stable")[:, :NEIGHBOURS]
    near = {
        (min(i, j), max(i, j))
        for i, some in enumerate(nearest)
        for j in some
        if cosines[i, j] >= MIN_SIMILARITY
    }
    pairs = [(finals[rows[i]], finals[rows[j]]) for i, j in sorted(near)]

    def said(final: Final) -> str:
        return f"{final.text}." if final.kind == "statement" else f"{question} {final.text}."

    both = judges.entail([(said(a), said(b)) for pair in pairs for a, b in (pair, pair[::-1])])[:, 0]
    # Two statements seldom entail each other's details, so one way is enough for those.
    return [
        pair
        for pair, ways in zip(pairs, both.reshape(-1, 2), strict=True)
        if (ways.max() if pair[0].kind == "statement" else ways.min()) > MIN_ENTAILMENT
    ]
