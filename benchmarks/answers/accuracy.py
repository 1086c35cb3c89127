"""Right answers of `ask`, beside greedy decoding, one draw and exact-match voting.

The ways that choose get the same candidates. Each one's accuracy is the expectation over its choice, so that
only the drawing adds noise.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.answers.intervals import interval
from benchmarks.answers.pools import FOLDER, drawn
from benchmarks.answers.questions import Question, facts, sums
from benchmarks.timing import print_table
from semtemp._util.progress import progress
from semtemp.backends import DEFAULT_MODEL
from semtemp.sentences import Answer, Candidate, choose

DRAW_TEMPERATURE = 0.7
GREEDY, ONE, VOTING, OURS, CONFIDENCE = range(5)


def chance_right(question: Question, answer: Answer) -> float:
    wordings = (one for meaning in answer.meanings for one in meaning.wordings)
    return sum(one.probability * question.is_right(one.text) for one in wordings)


def measure(question: Question, greedy: Candidate, pool: list[Candidate]) -> list[float]:
    """Both votes settle a tie by likelihood, and answer with their winner's likeliest wording."""
    cold = {"category_temperature": 0, "token_temperature": 0, "seed": 0}
    voting, ours = (choose(pool, question.prompt, method=method, **cold) for method in ("text", "answer"))
    single = np.mean([question.is_right(one.text) for one in pool])
    rights = (
        question.is_right(greedy.text),
        single,
        chance_right(question, voting),
        chance_right(question, ours),
    )
    return [*rights, ours.confidence]


def auroc(rows: np.ndarray) -> float:
    """How well the confidence foretells a right answer."""
    right, score = rows[:, OURS] > 0.5, rows[:, CONFIDENCE]
    if right.all() or not right.any():
        return 0.5
    return mannwhitneyu(score[right], score[~right]).statistic / (right.sum() * (~right).sum())


def table(arguments: argparse.Namespace) -> Iterator[list[object]]:
    for model in arguments.models:
        for name, asked in ("nq", facts(arguments.file, arguments.facts)), ("sums", sums(arguments.sums)):
            prompts = [one.prompt for one in asked]
            greedy = drawn(arguments.folder, name, model, prompts, 0, 1)
            pools = drawn(arguments.folder, name, model, prompts, DRAW_TEMPERATURE, arguments.n)
            measured = []
            with progress("Choosing", len(asked)) as tracker:
                for question, [first], pool in zip(asked, greedy, pools, strict=True):
                    measured.append(measure(question, first, pool))
                    tracker.advance()
            rows = 100 * np.array(measured)
            yield [
                Path(model).name,
                f"{len(asked)} {name}",
                *(interval(np.mean, rows[:, way], ".0f") for way in (GREEDY, ONE, VOTING, OURS)),
                *(interval(np.mean, rows[:, OURS] - rows[:, way], "+.0f") for way in (GREEDY, VOTING)),
                interval(auroc, rows / 100),
                f"{np.mean([one.cut_off for pool in pools for one in pool]):.0%}",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="NQ-open's dev.jsonl")
    parser.add_argument("--models", nargs="+", default=[DEFAULT_MODEL])
    parser.add_argument("--facts", type=int, default=100, help="how many of its questions")
    parser.add_argument("--sums", type=int, default=100)
    parser.add_argument("-n", type=int, default=8, help="candidates of each question")
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where the candidates are kept")
    ways = ["greedy", "one draw", "exact-match voting", "ask", "ask over greedy", "ask over voting"]
    headings = ["model", "questions", *ways, "AUROC of the confidence", "cut off"]
    print_table("Right answers in %, with 95% intervals", headings, table(parser.parse_args()))


if __name__ == "__main__":
    main()
