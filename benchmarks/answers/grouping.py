"""How each way to group agrees with people's verdicts in EVOUNA (Wang et al. 2023, wangcunxiang/QA-Eval).

A question has five systems' answers, each judged right or wrong. Two right answers nearly always mean the
same, and a right and a wrong one never should. The questions at even places in the file are for tuning.
"""

import argparse
import json
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks.answers.intervals import interval
from benchmarks.timing import print_table
from semtemp._util.progress import progress
from semtemp.sentences import group

SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")
Judged = tuple[str, list[str], list[bool]]  # a question, its answers, and whether each is right


def judged(path: Path, split: str) -> list[Judged]:
    """The questions that have at least two answers with a verdict, one of them right."""
    found = []
    for line in json.loads(path.read_text(encoding="utf-8"))[split == "test" :: 2]:
        pairs = [(line[f"answer_{name}"], line[f"judge_{name}"]) for name in SYSTEMS]
        pairs = [(str(text), verdict) for text, verdict in pairs if text and isinstance(verdict, bool)]
        if not line["improper"] and len(pairs) > 1 and any(verdict for _, verdict in pairs):
            found.append((line["question"], [text for text, _ in pairs], [verdict for _, verdict in pairs]))
    return found


def pair_counts(verdicts: list[bool], labels: np.ndarray) -> np.ndarray:
    """[2, 2]: of pairs of two right answers, and of a right and a wrong one: the well grouped, and all."""
    counts = np.zeros((2, 2), int)
    for i, j in combinations(range(len(labels)), 2):
        if verdicts[i] or verdicts[j]:
            is_mixed = verdicts[i] != verdicts[j]
            counts[int(is_mixed)] += (labels[i] != labels[j]) == is_mixed, 1
    return counts


def shares(counts: np.ndarray) -> np.ndarray:
    good, every = counts.sum(axis=0).T
    return good / every


def row(method: str, questions: list[Judged]) -> list[object]:
    counts = []
    with progress(f"Grouping by {method}", len(questions)) as tracker:
        for question, texts, verdicts in questions:
            counts.append(pair_counts(verdicts, group(texts, question, method=method).labels))
            tracker.advance()
    parts = (lambda some: shares(some)[0], lambda some: shares(some)[1], lambda some: shares(some).mean())
    return [method, *(interval(part, np.array(counts)) for part in parts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="EVOUNA's NQ.json or TQ.json")
    parser.add_argument("--split", choices=("tuning", "test"), default="test")
    parser.add_argument("--questions", type=int, help="only the first so many")
    parser.add_argument("--methods", nargs="+", default=["answer", "embedding", "entailment", "text"])
    arguments = parser.parse_args()
    questions = judged(arguments.file, arguments.split)[: arguments.questions]
    headings = ["method", "two right answers joined", "a right and a wrong one apart", "mean"]
    print_table(f"{len(questions)} questions", headings, (row(one, questions) for one in arguments.methods))


if __name__ == "__main__":
    main()
