"""The words around a short answer can turn it into another, as in "a loss of $7" and "a profit of $7"."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from semtemp.answers.finals import Final
from semtemp.answers.judges import Judges
from semtemp.answers.questions import Question
from semtemp.answers.replies import Reply

REACH = 3  # in words, to each side of the answer
SHORT_REPLY = 8  # in words. In a longer one, the words around a name only describe it.
MAX_CONTEXTS = 6  # of one answer; the rarer ones are not judged
MIN_CONTRADICTION = 0.9


def told_apart(
    finals: Sequence[Final | None], replies: Sequence[Reply], question: Question, judges: Judges
) -> list[Final | None]:
    """Equal answers whose contexts contradict each other become fuller forms of the bare answer."""
    contexts: defaultdict[Final, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for at, (final, reply) in enumerate(zip(finals, replies, strict=True)):
        if final and (context := _context(final, reply, question)):
            contexts[final][context].append(at)
    texts = {
        one: {context: context.replace("\0", one.text) for context in [*some][:MAX_CONTEXTS]}
        for one, some in contexts.items()
    }
    pairs = [pair for some in texts.values() for pair in combinations(some.values(), 2)]
    clashes = _contradicting([(b, a) for a, b in _contradicting(pairs, judges)], judges)
    rivals = {
        text: {a if b == text else b for a, b in clashes if text in (a, b)} for p in clashes for text in p
    }
    found = list(finals)
    for final, some in texts.items():
        sides: list[list[str]] = []
        for context, text in some.items():
            if text in rivals:
                if not (side := next((one for one in sides if rivals[text].isdisjoint(one)), [])):
                    sides.append(side)
                side.append(text)
                vaguer = {**final.vaguer, final.key: ""}
                for at in contexts[final][context]:
                    found[at] = Final(
                        (*final.key, side[0]), side[0], "exact", vaguer, is_denied=final.is_denied
                    )
    return found


def _contradicting(pairs: list[tuple[str, str]], judges: Judges) -> list[tuple[str, str]]:
    chances = judges.entail([(f"{a}.", f"{b}.") for a, b in pairs])[:, 1]
    return [pair for pair, chance in zip(pairs, chances, strict=True) if chance > MIN_CONTRADICTION]


def _context(final: Final, reply: Reply, question: Question) -> str:
    """The answer with the news next to it, if it has any. A value is blanked, as it has many spellings."""
    start, end = final.span
    words = reply.words
    if not (inside := [at for at, word in enumerate(words) if start <= word.start < end]):
        return ""
    is_value = all(words[at].amount and not words[at].is_year for at in inside)
    if not is_value and len(words) > SHORT_REPLY:
        return ""
    for step, edge in (-1, inside[0]), (1, inside[-1]):
        for at in range(edge + step, edge + step * (REACH + 1), step):
            if not 0 <= at < len(words) or words[at].is_year:
                break
            word = words[at]
            if word.clause != words[edge].clause or (is_value and word.kind == "name" and at != edge + step):
                break
            if word.is_content and (question.offers_choice or word.form not in question.forms):
                start, end = min(start, word.start), max(end, word.end)
    if not is_value:
        return reply.text[start:end].lower()
    before, after = reply.text[start : final.span[0]].lower(), reply.text[final.span[1] : end]
    return f"{before}\0{after}" if before or after else ""
