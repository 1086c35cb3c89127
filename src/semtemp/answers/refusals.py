"""The ways of saying "I don't know"."""

import re
from collections.abc import Callable, Sequence

from semtemp._util.arrays import Floats
from semtemp.answers.questions import Question
from semtemp.answers.words import words_of

_DECLINES = re.compile(
    r"\b(i|we|my( \w+){1,2})( \w+)? (do(es)? not|do(es)?n'?t|cannot|can'?t|[cw]ould not|[cw]ouldn't|won't)"
    r"( \w+){0,3}? (know|recall|remember|have|say|tell|answer|help|assist|provide|access|determine|find|give"
    r"|predict|see|contain|include|offer|share)\b|\bi can neither\b"
    r"|\b(i'm|i am|we're|we are)( \w+)? (unable|unsure|uncertain|unaware|not( \w+)? "
    r"(able|sure|certain|aware|familiar|capable|equipped|designed|programmed|available|trained))"
    r"|\bno (idea|clue|way (of knowing|to know))|(not|n't) (got )?(a clue|the (faintest|slightest|foggiest))"
    r"|\b(dunno|idk|beats me|who knows)\b|^\W*(not sure|unsure|unknown|unclear|don't know)\b"
    r"|\b(impossible|hard|difficult|not possible)( for me)? to (say|tell|know|determine|answer|predict|give)"
    r"|\b(not enough|insufficient|have no)( \w+)? (information|access|knowledge)|\bbeyond my knowledge"
    r"|not something i (know|can)\b|\bmy knowledge( base)? is limited"
    r"|\b(is|remains) (unknown|not known)\W*$"
    r"|^(i'm|i am) sorry\b.*\bbut as an? "  # a refusal's start, though the rest is cut off
)
_GUESSES = re.compile(
    r"\b(probably|likely|maybe|perhaps|possibly|i (think|believe)|(my|i'd|i would) (guess|say)"
    r"|it (might|may|could) be|(but|however,?) (it's|it is|it was|the answer is))\b"
    r"(?! (you|i|we|if|not|possible|best|important|helpful)\b)"
)
# Its names, such as its maker's, answer nothing.
_ABOUT_ITSELF = re.compile(
    r"\b((as an? [^,.;]{0,40})?(ai|chatbot|language model|assistant)"
    r"|(i was|i am|i'm) (trained|made))\b[^,.;]*"
)
_OPENS_WITH_ANSWER = re.compile(r"\W*(?!sorry|well|hm|oh|ah|alas|hello|hi\b|no,? i\b)\w+(?<!ly)[,.!] ")
# For phrasings that the patterns lack.
EXAMPLES = (
    "I don't know.",
    "I have no idea.",
    "I'm not sure.",
    "Sorry, I can't answer that question.",
    "I don't have that information.",
    "I can't remember.",
    "I forget.",
)
MIN_SIMILARITY = 0.55


def refusals(texts: Sequence[str], question: Question, embed: Callable[[Sequence[str]], Floats]) -> set[str]:
    """The texts that decline to answer. One that doubts, and guesses all the same, has answered."""
    found, unsure = set(), []
    for text in texts:
        lower = "".join(letter.lower()[0] for letter in text).replace("\u2019", "'")  # of the same length
        aside = [range(*one.span()) for one in _ABOUT_ITSELF.finditer(lower)]
        facts = [
            word.start
            for word in words_of(text)
            if word.kind in ("name", "number") and word.form not in question.forms
            if not any(word.start in span for span in aside)
        ]
        if declined := _DECLINES.search(lower):
            answered = (facts and facts[0] < declined.start()) or _OPENS_WITH_ANSWER.match(
                lower[: declined.start()]
            )
            if not answered and not _GUESSES.search(lower, declined.end()):
                found.add(text)
        elif not facts and re.search(r"\b(i|me|my|mine|sorry|know|knows|information)\b", lower):
            unsure.append(text)
    if unsure := [text for text in unsure if not _GUESSES.search(text.lower())]:
        vectors = embed([*EXAMPLES, *unsure])
        nearest = (vectors[len(EXAMPLES) :] @ vectors[: len(EXAMPLES)].T).max(axis=1)
        found.update(text for text, cosine in zip(unsure, nearest, strict=True) if cosine >= MIN_SIMILARITY)
    return found
