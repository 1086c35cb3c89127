"""On the tuning questions: which drawing temperature and which grouping give the most right answers?"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.answers.accuracy import N
from benchmarks.answers.intervals import interval
from benchmarks.answers.pools import FOLDER, drawn
from benchmarks.answers.questions import questions
from benchmarks.timing import print_table
from semtemp.backends import DEFAULT_MODEL
from semtemp.sentences import choose

METHODS = ("answer", "entailment")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where the candidates are kept")
    arguments, asked = parser.parse_args(), questions("tuning")

    def row(temperature: float) -> list[object]:
        pools = drawn(arguments.folder, "tuning", arguments.model, [q.prompt for q in asked], temperature, N)
        pairs = list(zip(asked, pools, strict=True))
        rights = [[np.mean([q.is_right(one.text) for one in pool]) for q, pool in pairs]]
        groups = []
        for method in METHODS:
            answers = [
                choose(pool, q.prompt, category_temperature=0, method=method, seed=0) for q, pool in pairs
            ]
            rights.append(
                [
                    sum(one.probability * q.is_right(one.text) for one in answer.meanings[0].wordings)
                    for q, answer in zip(asked, answers, strict=True)
                ]
            )
            groups.append(f"{np.mean([len(answer.meanings) for answer in answers]):.1f}")
        return [
            f"{temperature:g}",
            *(interval(np.mean, 100 * np.array(some), ".0f") for some in rights),
            *groups,
        ]

    headings = ["drawn at", "one draw", *METHODS, *(f"groups by {method}" for method in METHODS)]
    print_table(f"Right answers in %, of {len(asked)} questions", headings, map(row, (0.4, 0.7, 1)))


if __name__ == "__main__":
    main()
