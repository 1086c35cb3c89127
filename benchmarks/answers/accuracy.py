"""Accuracy against variety of wording, for plain temperature, voting, minimum Bayes risk and ours.

Each way to choose runs twice on each question, on separate candidates. Its accuracy and variety are exact
expectations over its choice, so that only the drawing adds noise.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.answers.intervals import interval
from benchmarks.answers.pools import FOLDER, UNHURRIED, drawn
from benchmarks.answers.questions import Question, questions
from benchmarks.timing import describe_machine, print_table
from semtemp._util.plots import COLOURS, check_plot, figure
from semtemp._util.progress import progress
from semtemp.answers.asking import Asking
from semtemp.answers.choosing import Choosing
from semtemp.answers.embeddings import embed
from semtemp.answers.grouping import Grouping
from semtemp.answers.words import normalise
from semtemp.backends import DEFAULT_MODEL
from semtemp.sentences import Answer, Candidate

N = 16
DRAW_TEMPERATURE = 0.7  # the best on the tuning questions
PLAIN = {0: 1, 0.2: 6, 0.4: 6, DRAW_TEMPERATURE: 2 * N, 1: 6}  # draws at each temperature
LONG = f"temperature 0, up to {UNHURRIED.max_tokens} tokens"
HEADLINE = "ours, T2 1"
RIGHT, DIFFER, DISTANCE, TOKENS = range(4)

Chances = dict[str, float]  # of each text being the answer


def chances(answer: Answer) -> Chances:
    found: Chances = defaultdict(float)  # random groups can put one text in several meanings
    for wording in (one for meaning in answer.meanings for one in meaning.wordings):
        found[wording.text] += wording.probability
    return found or {"": 1}


def word_distance(a: str, b: str) -> float:
    first, second = set(normalise(a).split()), set(normalise(b).split())
    return len(first ^ second) / max(len(first | second), 1)


def measure(question: Question, runs: Sequence[Chances], tokens: float) -> list[float]:
    """The chance of a right answer, and how far the answers of two separate runs are apart."""
    right = np.mean([sum(p * question.is_right(text) for text, p in run.items()) for run in runs])
    apart = [
        sum(
            p * q * np.array([a != b, word_distance(a, b)])
            for a, p in one.items()
            for b, q in other.items()
            if p * q
        )
        for one, other in combinations(runs, 2)
    ]
    return [right, *np.mean(apart or [[0, 0]], axis=0), tokens]


def ways_to_choose(
    question: Question, drawn_pool: list[Candidate], generator: np.random.Generator
) -> tuple[dict[str, tuple[Chances, int]], list[float]]:
    """On one set of candidates: each way's chances with the tokens that it needed, and our confidences."""
    pool = [one for one in drawn_pool if one.text.strip()]
    labels, texts = Choosing().labels(pool, question.prompt), [one.text.strip() for one in pool]
    ways = {}
    for name, some in ("ours", labels), ("random groups", generator.permutation(labels)):
        ways |= {
            f"{name}, T2 {t:g}": chances(
                Choosing(category_temperature=0, token_temperature=t).answer(pool, some, 0)
            )
            for t in (0, 0.5, 0.7, 1)
        }
    ways["ours, T2 1, no log-probabilities"] = chances(
        Choosing(category_temperature=0, token_temperature=1).answer(
            [Candidate(one.text, cut_off=one.cut_off) for one in pool], labels, 0
        )
    )
    exact = Grouping(method="text").labels(texts, None)
    ways |= {
        f"exact-match voting, T1 {t:g}": chances(
            Choosing(category_temperature=t, token_temperature=1).answer(pool, exact, 0)
        )
        for t in (0, 0.25, 0.5)
    }
    vectors = embed(texts)
    distances = np.array([[word_distance(a, b) for a in texts] for b in texts])
    for name, risks in ("word overlap", distances), ("embeddings", -vectors @ vectors.T):
        ways[f"minimum Bayes risk, {name}"] = {texts[risks.sum(axis=1).argmin()]: 1.0}
    costed = {name: (way, sum(one.tokens for one in drawn_pool)) for name, way in ways.items()}
    early = Asking(Choosing(category_temperature=0, token_temperature=1), N).answer(
        question.prompt, lambda requests: [(one, drawn_pool[one.sample_index]) for one in requests], 0
    )
    costed["ours, T2 1, stopping early"] = chances(early), early.tokens
    return costed, confidences(
        question, pool, Choosing(category_temperature=0, token_temperature=0).answer(pool, labels, 0)
    )


def confidences(question: Question, pool: list[Candidate], answer: Answer) -> list[float]:
    """Whether the answer is right, and four scores that could foretell it."""
    chosen = next(one for one in pool if one.text.strip() == answer.text)
    likelihoods = chosen.log_prob, chosen.log_prob / chosen.tokens
    return [question.is_right(answer.text), answer.confidence, -answer.entropy, *likelihoods]


def gain(ours: str, variety: int, names: list[str]) -> Callable[[np.ndarray], float]:
    """Points of accuracy over plain temperature's curve, where that has the same variety."""

    def statistic(rows: np.ndarray) -> float:
        means = rows.mean(axis=0)
        curve, point = means[: len(PLAIN)], means[names.index(ours)]
        return 100 * (point[RIGHT] - np.interp(point[variety], curve[:, variety], curve[:, RIGHT]))

    return statistic


def report(table: dict[str, np.ndarray], kinds: np.ndarray) -> None:
    names, rows = list(table), np.stack(list(table.values()), axis=1)  # [questions, ways, measures]
    greedy = table["temperature 0"][:, RIGHT]
    print_table(
        "Accuracy and variety; gains are in points",
        [
            "way to choose",
            "right",
            "facts",
            "arithmetic",
            "texts differ",
            "word distance",
            "tokens",
            "gain over greedy",
            "gain at the same chance to differ (target: 10)",
            "gain at the same word distance",
        ],
        (
            [
                name,
                *(
                    f"{100 * one[some, RIGHT].mean():.1f}"
                    for some in (..., kinds == "facts", kinds == "arithmetic")
                ),
                one[:, DIFFER].mean(),
                one[:, DISTANCE].mean(),
                round(one[:, TOKENS].mean()),
                interval(np.mean, 100 * (one[:, RIGHT] - greedy), "+.1f"),
                *(
                    ""
                    if name.startswith("temperature")
                    else interval(gain(name, variety, names), rows, "+.1f")
                    for variety in (DIFFER, DISTANCE)
                ),
            ]
            for name, one in table.items()
        ),
    )
    subsets = {"all": ..., "facts": kinds == "facts", "arithmetic": kinds == "arithmetic"}
    others = [
        "temperature 0",
        LONG,
        "exact-match voting, T1 0",
        "minimum Bayes risk, word overlap",
        "minimum Bayes risk, embeddings",
    ]
    leads = [
        [
            name,
            *(
                interval(np.mean, 100 * (table[HEADLINE] - table[name])[some, RIGHT], "+.1f")
                for some in subsets.values()
            ),
        ]
        for name in others
    ]
    matched = (interval(gain(HEADLINE, DIFFER, names), rows[some], "+.1f") for some in subsets.values())
    print_table(
        f"The lead of {HEADLINE}", ["over", *subsets], [["the same chance to differ", *matched], *leads]
    )


def report_confidence(scores: np.ndarray) -> None:
    """`scores` is [questions, runs, 5], from `confidences`."""

    def auroc(column: int, rows: np.ndarray) -> float:
        right, score = rows[..., 0].ravel() > 0, rows[..., column].ravel()
        return mannwhitneyu(score[right], score[~right], method="asymptotic").statistic / (
            right.sum() * (~right).sum()
        )

    names = "confidence", "semantic entropy", "sequence likelihood", "likelihood per token"
    rows = [
        [
            name,
            interval(partial(auroc, at), scores),
            interval(lambda some, at=at: auroc(at, some) - auroc(3, some), scores, "+.2f"),
        ]
        for at, name in enumerate(names, start=1)
    ]
    print_table("Foretelling a right answer", ["score", "AUROC", "beyond sequence likelihood"], rows)
    sure = scores[..., 1] >= 0.5
    print(
        f"\nConfidence 0.5 or more: {sure.mean():.0%} of answers, {scores[sure, 0].mean():.0%} of them right."
    )


def plot(path: Path, table: dict[str, np.ndarray]) -> None:
    styles = {
        r"temperature [\d.]+": ("plain temperature, 0 to 1", COLOURS["temperature"], "o-"),
        r"ours, T2 [\d.]+": ("ours: T1 0, T2 0 to 1", COLOURS["semantic"], "o-"),
        "exact-match.*": ("exact-match voting: T1 0 to 0.5", "#009E73", "s-"),
        "minimum.*": ("minimum Bayes risk: words, embeddings", "#CC79A7", "D"),
        "random.*": ("control: random groups", COLOURS["model"], "^--"),
    }
    with figure(path, width=9) as drawing:
        panels = drawing.subplots(1, 2, sharey=True)
        titles = "chance that two runs' texts differ", "share of words that two runs don't share"
        for axes, variety, title in zip(panels, (DIFFER, DISTANCE), titles, strict=True):
            for pattern, (label, colour, form) in styles.items():
                some = np.array([one for name, one in table.items() if re.fullmatch(pattern, name)])
                means, errors = some.mean(axis=1), some[..., RIGHT].std(axis=1) / np.sqrt(some.shape[1])
                axes.errorbar(
                    means[:, variety],
                    100 * means[:, RIGHT],
                    100 * errors,
                    fmt=form,
                    color=colour,
                    label=label,
                    markersize=4,
                    elinewidth=0.5,
                )
            axes.set_xlabel(title)
        panels[0].set_ylabel("right answers, % (± one standard error)")
        panels[0].legend(frameon=False, fontsize=8, loc="lower left")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where the candidates are kept")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    check_plot(arguments.plot)
    asked = questions("test")
    draw = partial(drawn, arguments.folder, model=arguments.model, prompts=[one.prompt for one in asked])
    plain = {f"temperature {t:g}": draw("test", temperature=t, n=n) for t, n in PLAIN.items()}
    plain[LONG] = draw("test-long", temperature=0, n=1, decoding=UNHURRIED)
    table, scores, generator = defaultdict(list), [], np.random.default_rng(0)
    with progress("Choosing", len(asked)) as tracker:
        for index, question in enumerate(asked):
            for name, pools in plain.items():
                runs = [{one.text.strip(): 1.0} for one in pools[index]]
                table[name].append(measure(question, runs, np.mean([one.tokens for one in pools[index]])))
            both = plain[f"temperature {DRAW_TEMPERATURE:g}"][index]
            runs = [ways_to_choose(question, pool, generator) for pool in (both[:N], both[N:])]
            for name in runs[0][0]:
                found, costs = zip(*(ways[name] for ways, _ in runs), strict=True)
                table[name].append(measure(question, found, np.mean(costs)))
            scores.append([some for _, some in runs])
            tracker.advance()
    arrays = {name: np.array(rows) for name, rows in table.items()}
    print(f"{arguments.model}, {len(asked)} questions; {describe_machine()}")
    report(arrays, np.array([one.kind for one in asked]))
    report_confidence(np.array(scores, float))
    if arguments.plot:
        plot(arguments.plot, arrays)


if __name__ == "__main__":
    main()
