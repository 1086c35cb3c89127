"""Questions with known answers, and the marking of a reply, which shares no code with the grouping."""

import json
import random
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

BREVITY = " Answer in one short sentence."  # it derails the small models' arithmetic, so only facts get it


@dataclass(frozen=True)
class Question:
    prompt: str
    answers: tuple[str, ...]
    is_sum: bool

    def is_right(self, reply: str) -> bool:
        """A fact's answer must appear as whole words. A sum's must be the last number in the reply."""
        if self.is_sum:
            return tuple(re.findall(r"-?\d+(?:\.\d+)?", reply.replace(",", ""))[-1:]) == self.answers
        return any(holds(reply, answer) for answer in self.answers)


def holds(reply: str, answer: str) -> bool:
    return f" {_plain(answer)} " in f" {_plain(reply)} "


def facts(path: Path, count: int) -> list[Question]:
    """From NQ-open's dev.jsonl. A larger count begins with the questions of a smaller one."""
    lines = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    random.Random(0).shuffle(lines)
    return [
        Question(f"{line['question'].capitalize()}?{BREVITY}", tuple(line["answer"]), False)
        for line in lines[:count]
    ]


def sums(count: int) -> list[Question]:
    generator, found = random.Random(0), dict[str, int]()
    while len(found) < count:
        a, b, c = generator.randint(11, 99), generator.randint(11, 99), generator.randint(3, 9)
        kinds = {f"{a} + {b}": a + b, f"{a} * {c}": a * c, f"{a + b} - {b}": a}
        text = list(kinds)[len(found) % 3]
        if str(kinds[text]) not in text.split():  # or repeating the question could count as right
            found[text] = kinds[text]
    return [Question(f"What is {text}?", (str(value),), True) for text, value in found.items()]


def _plain(text: str) -> str:
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c)
    )
    return " ".join(word for word in re.findall(r"\w+", letters) if word not in ("a", "an", "the"))
