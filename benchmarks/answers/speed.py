"""Seconds to group 16 answers, beside the seconds to generate them. The two take turns."""

import time
from collections.abc import Iterator

from benchmarks.answers.questions import BREVITY
from benchmarks.timing import describe_machine, print_table
from semtemp import Sampler
from semtemp.answers.asking import DEFAULT_ANSWER_TOKENS, DEFAULT_CANDIDATES
from semtemp.answers.drawing import draw
from semtemp.answers.judges import Judges
from semtemp.backends import DEFAULT_MODEL, open_model
from semtemp.core.decoding import Decoding
from semtemp.core.prompts import Prompt
from semtemp.engine.requests import requests_for
from semtemp.engine.running import Engine
from semtemp.sentences import group

QUESTIONS = (
    "Who wrote Dracula?" + BREVITY,
    "How many moons does Mars have?" + BREVITY,
    "Can penguins fly?" + BREVITY,
    "Why is the sky blue?" + BREVITY,
    "Where was Mozart born?",
)


def compare() -> Iterator[list[object]]:
    model, sampler, judges = Engine(open_model(DEFAULT_MODEL)), Sampler(temperature=0.7), Judges()

    def generate(question: str, max_tokens: int) -> list[str]:
        requests = requests_for([Prompt(question)], DEFAULT_CANDIDATES, 0)
        return [one.text for _, one in draw(model, requests, sampler, Decoding(max_tokens=max_tokens))]

    # Loading the four models is not timed.
    generate("Hi", 1)
    judges.embed(["Hi"])
    judges.entail([("Hi", "Hi")])
    judges.read("Hi?", ["Hi"])
    for question in QUESTIONS:
        start = time.perf_counter()
        texts = generate(question, DEFAULT_ANSWER_TOKENS)
        middle = time.perf_counter()
        group(texts, question)
        generating, grouping = middle - start, time.perf_counter() - middle
        yield [question, generating, grouping, grouping / generating]


if __name__ == "__main__":
    headings = ["question", "generating", "grouping", "ratio (target: at most 1)"]
    print_table(f"Seconds, on {describe_machine()}", headings, compare())
