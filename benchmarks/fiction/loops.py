"""How often stories loop, and what else a sampler changes in them."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from scipy.stats import binomtest

from benchmarks.fiction.stories import Story
from benchmarks.timing import print_table
from semtemp._util.intervals import percentiles, resampled_means
from semtemp.core.lexicon import Lexicon

# A text loops if a run of so many words, or of so many tokens, stands in it three times.
LOOP_WORDS, LOOP_TOKENS, LOOP_TIMES = 8, 12, 3
Stories = Sequence[Story]  # one for each prompt


def runs(items: Sequence[Hashable], length: int) -> Counter[tuple[Hashable, ...]]:
    return Counter(tuple(items[at : at + length]) for at in range(len(items) - length + 1))


def words_of(story: Story) -> list[str]:
    return re.findall(r"\w+", story.text.lower())


def loops(story: Story) -> bool:
    """Tokens are counted too, for a loop of line breaks or of punctuation."""
    counts = runs(words_of(story), LOOP_WORDS) + runs(story.tokens, LOOP_TOKENS)
    return max(counts.values(), default=0) >= LOOP_TIMES


def print_loops(title: str, results: Mapping[str, Stories], lexicon: Lexicon) -> None:
    """The first of `results` is the unpenalised one. Prompts are resampled, alike for all the settings."""
    marks = [lexicon.of_kinds([kind]) for kind in ("punctuation", "line-breaks")]

    def counts(story: Story) -> list[float]:
        fours = runs(words_of(story), 4)
        kinds = [mark[story.tokens].sum() for mark in marks]
        length = len(story.tokens)
        return [
            length,
            fours.total(),
            fours.total() - len(fours),
            story.loss * length,
            *kinds,
            story.has_ended,
        ]

    def rates(stories: Stories) -> np.ndarray:
        tokens, fours, repeated, *others, ended = resampled_means(np.transpose(list(map(counts, stories))))
        return np.array([repeated / fours, *(one / tokens for one in others), ended])

    def row(name: str, stories: Stories) -> list[object]:
        looping = list(map(loops, stories))
        low, high = binomtest(sum(looping), len(looping)).proportion_ci()
        own = rates(stories)
        cells = [f"{sum(looping)} of {len(looping)}: {np.mean(looping):.1%} ({low:.1%}, {high:.1%})"]
        cells += [with_interval(own[0], ".1%"), with_interval(own[1], ".2f")]
        cells += [
            f"{one[0]:.1%}; {with_interval(one / base, '.2f')}"
            for one, base in zip(own[2:4], usual[2:4], strict=True)
        ]
        cells += [f"{own[4, 0]:.0%}; {with_interval(own[4] - usual[4], '+.0%')}"]
        return [name, *cells]

    usual = rates(next(iter(results.values())))
    headings = [
        "settings",
        "texts that loop",
        "repeated 4-grams",
        "loss",
        "punctuation",
        "line breaks",
        "ended",
    ]
    print_table(title, headings, (row(name, stories) for name, stories in results.items()))


def with_interval(resampled: np.ndarray, form: str) -> str:
    found = percentiles(resampled)
    return f"{found.value:{form}} ({found.low:{form}}, {found.high:{form}})"
