"""Which phrase of a reply answers the question, by the reader."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import chain, pairwise

from semtemp.answers import english
from semtemp.answers.encoders import Span
from semtemp.answers.finals import Final, Key, key_of, short_answer
from semtemp.answers.judges import Judges
from semtemp.answers.phrases import Phrase, is_fact, listed, phrases_of
from semtemp.answers.questions import Question
from semtemp.answers.replies import Reply

# The other replies can make a phrase the answer if it has this share of the likeliest one's chance.
MIN_CHANCE, MIN_CHANCE_OF_RIVAL = 0.003, 0.1  # the second, where the likeliest is another name or value
MIN_VARIANT = 0.05  # of another span for the same answer, as a share of that answer's chance
LATER_SENTENCE = 0.1  # a sentence's weight beside the one before it, since replies tend to answer first
OWN_WEIGHT = 0.1  # the support of a phrase that no other reply has
_BARE = frozenset({"many", "when", "year", "date", "who"})  # such a question has no use for a unit


def read(replies: list[Reply], question: Question, judges: Judges, are_apart: bool) -> list[Final | None]:
    """The reader gives each phrase a chance, and where it is in doubt, the other replies tip the balance."""
    places = [_Places(one, question) for one in replies]
    unclear = [one for one in places if len(one.open) > 1 and not one.whole]
    spans = dict(zip(unclear, judges.read(question.text, [one.text for one in unclear]), strict=True))
    chances = [one.chances(spans.get(one, [])) for one in places]
    total = _support(chances)

    def best(some: dict[Final, float]) -> Final | None:
        likeliest, own = max(some, key=some.__getitem__, default=None), _support([some])
        if not likeliest or are_apart or question.offers_choice:
            return likeliest

        def score(one: Final) -> float:
            is_rival = {*likeliest.key}.isdisjoint(one.key) and likeliest.kind != "words"
            is_rival |= {*one.key} < {*likeliest.key} and bool(one.facts)  # Zeus is not the son of Zeus
            is_likely = some[one] >= some[likeliest] * (MIN_CHANCE_OF_RIVAL if is_rival else MIN_CHANCE)
            return is_likely * math.sqrt(some[one]) * (total[one.key] - own[one.key] + OWN_WEIGHT)

        return max(some, key=score)

    return [best(some) for some in chances]


def _support(chances: list[dict[Final, float]]) -> dict[Key, float]:
    """How many of the replies are expected to give each answer, or a fuller form of it."""
    found: defaultdict[Key, float] = defaultdict(float)
    for some in chances:
        for final, chance in some.items():
            for key in {final.key, *final.vaguer}:
                found[key] += chance
    return found


class _Places:
    """The phrases of one reply. Those at the places in `open` could be its answer."""

    def __init__(self, reply: Reply, question: Question) -> None:
        self.text, self._question = reply.text, question
        words = reply.words if question.is_negated else reply.asserted
        first = next((word.sentence for word in words if word.is_content), 0)
        self._words = [word for word in words if word.sentence == first or not reply.is_stated]
        self._phrases = phrases = phrases_of(self._words)
        self.open = [
            at
            for at, phrase in enumerate(phrases)
            if any(word.form not in question.forms for word in phrase)
            or (question.offers_choice and is_fact(phrase))
        ]
        if not self.open and question.offers_choice:
            self.open = list(range(len(phrases)))
        elif not self.open and phrases:
            # "The capital of Singapore is Singapore", but not the question said back
            keys = [key_of([phrase], question) for phrase in phrases]
            self.open = [len(phrases) - 1] if len(phrases) == 1 or keys[-1] in keys[:-1] else []
        named = {a.start for a, b in pairwise(self._words) if "=" in b.gap}  # the F of "F = ma"
        self.open = [at for at in self.open if phrases[at][-1].start not in named]
        if question.kind == "number":
            self.open = [at for at in self.open if any(word.amount for word in phrases[at])] or self.open
        if self.open[:1] == [0] and self._stands_first():
            self.open = [0]
        self.whole = self._whole() if len(self.open) == len(phrases) > 1 else None

    def _whole(self) -> Final | None:
        """A reply that is nothing but a title or one noun phrase needs no reader."""
        first, *rest = self._phrases
        between = {part for at in range(len(rest)) for part in self._gap(at).lower().split()}
        is_named = (
            all(one[0].is_capitalised for one in self._phrases) and first[0].sentence == rest[-1][0].sentence
        )
        if is_named and between <= english.TITLE_WORDS | {":", "a"}:
            return short_answer(self.text, [first], self._question, [*chain(*rest)])  # "Avengers: Endgame"
        # "Blue whales", "Lincoln's wife" and "the son of Zeus"
        is_owner = self.text.endswith("'s", 0, first[-1].end)
        is_compound = not between and (first[-1].kind == "opener" or is_owner)
        is_kin = between == {"of"} and not is_fact(first) and not rest[0][0].amount
        if len(rest) == 1 and first[0].clause == rest[0][0].clause and (is_compound or is_kin):
            return short_answer(self.text, self._phrases, self._question)
        return None

    def _stands_first(self) -> bool:
        """As in "Lima. It lies on the coast", and in " blue, and ...", which goes on with the prompt."""
        first, following = self._phrases[0], self._phrases[1:2]
        if not following or self.text[: first[0].start].strip().lower() not in ("", "a", "an", "the"):
            return False
        after = self.text[first[-1].end : first[-1].end + 1]
        return after == "." or (after == "," and first[0].kind == "plain")

    def chances(self, spans: list[Span]) -> dict[Final, float]:
        """Each answer also has, as vaguer forms, the other spans that the reader offers for it."""
        if self.whole:
            return {self.whole: 1}
        found: defaultdict[Final, float] = defaultdict(float)
        variants: defaultdict[Final, defaultdict[Key, float]] = defaultdict(lambda: defaultdict(float))
        for start, end, chance in spans:
            held = [[word for word in one if start < word.end and word.start < end] for one in self._phrases]
            if inside := [at for at in self.open if held[at]]:
                final = self._answer(inside)
                later = held[inside[0]][0].sentence - self._phrases[self.open[0]][0].sentence
                weight = chance * LATER_SENTENCE**later
                found[final] += weight
                if self._may_stand_for(final, part := [one for one in held if one]):
                    variants[final][key_of(part, self._question)] += weight
        if not found and self.open:
            return {
                self._answer(([at for at in self.open if is_fact(self._phrases[at])] or self.open)[:1]): 1
            }

        def with_variants(final: Final) -> Final:
            keys = (key for key, chance in variants[final].items() if chance >= MIN_VARIANT * found[final])
            return replace(final, vaguer={**final.vaguer, **dict.fromkeys(keys, "")})

        return {with_variants(final): chance / sum(found.values()) for final, chance in found.items()}

    def _may_stand_for(self, final: Final, part: list[Phrase]) -> bool:
        """It may differ in words that describe, but in no value, no item of a list and no part of a name."""
        (first, last), start, end = final.span, part[0][0].start, part[-1][-1].end
        differing = [one for one in self._words if (start <= one.start < end) != (first <= one.start < last)]
        cuts_name = any(one not in self._phrases and one[0].is_capitalised for one in part)
        is_cut = "-" in (part[0][0].gap, self.text[end : end + 1]) or self.text.endswith("'s", 0, end)
        is_list = final.text.count(",") > 1 or any(word.form in ("and", "or") for word in differing)
        return not (cuts_name or is_cut or is_list or any(word.amount for word in differing))

    def _answer(self, inside: list[int]) -> Final:
        """The first name or value among these phrases that stands by itself; or else all of them."""
        phrases, question = self._phrases, self._question
        is_named = any(word.kind == "name" for at in inside for word in phrases[at])
        for at in () if is_named else (inside[0] - 1, inside[0]):
            if self._counts(at):
                return short_answer(self.text, [phrases[at], phrases[at + 1][:1]], question)
        facts = [at for at in inside if is_fact(phrases[at]) and not self._is_part(at, inside)]
        if not facts:
            first, last = (listed(phrases, inside[side], self._words)[side] for side in (0, -1))
            return short_answer(self.text, phrases[phrases.index(first) : phrases.index(last) + 1], question)
        some = listed(phrases, facts[0], self._words)
        return short_answer(self.text, some, question, self._rest(facts[0], inside) if len(some) == 1 else [])

    def _gap(self, at: int) -> str:
        """The text between a phrase and the next."""
        is_inner = 0 <= at < len(self._phrases) - 1
        return self.text[self._phrases[at][-1].end : self._phrases[at + 1][0].start] if is_inner else ""

    def _counts(self, at: int) -> bool:
        """As in "5 apples", and in "500 rubles", whose unit pint lacks."""
        if self._gap(at) != " " or _BARE & self._question.forms:
            return False
        value, noun = self._phrases[at][0], self._phrases[at + 1][0]
        is_bare = value.amount is not None and value.amount.unit is None and not value.is_year
        return is_bare and noun.kind == "plain" and noun.form not in self._question.forms

    def _is_part(self, at: int, inside: list[int]) -> bool:
        """As in "Greek playwright" and "son of Zeus"."""
        plain = [one for one in inside if not is_fact(self._phrases[one]) and self._question.kind != "number"]
        return (at + 1 in plain and self._gap(at) == " ") or (at - 1 in plain and self._gap(at - 1) == " of ")

    def _rest(self, at: int, inside: list[int]) -> Phrase:
        """The names that go on with one, as in "Portland, Oregon", "Gone with the Wind" or a subtitle."""
        rest: Phrase = []
        for here in range(at + 1, len(self._phrases) if self._question.kind != "number" else 0):
            phrase, following = self._phrases[here], self._phrases[here + 1 : here + 2]
            if self._gap(here - 1) in (": ", ": A ", ": The ") and phrase[0].is_capitalised and not rest:
                return phrase
            if self._gap(here - 1) == ", " and not rest and self._phrases[at][-1].is_capitalised:
                ends_clause = not following or following[0][0].clause != phrase[0].clause
                is_new = phrase[0].kind == "name" and phrase[0].form not in self._question.forms
                return phrase if ends_clause and is_new else []
            if (
                here not in inside
                or phrase[0].kind != "name"
                or phrase[0].clause != self._phrases[at][0].clause
            ):
                break
            rest += phrase
        return rest
