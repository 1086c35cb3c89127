"""What hot names cost: the chance of a new first name where a story was about to repeat one.

Stories are drawn at a plain temperature. At each later mention of a name, every regime's chance of a name
that the story has not had is computed exactly, from the same logits.
"""

import argparse

import numpy as np

import semtemp
from benchmarks.answers.intervals import interval
from benchmarks.study import stories
from benchmarks.timing import print_table
from semtemp._util.arrays import to_numpy
from semtemp.api.model import engine_of
from semtemp.backends import DEFAULT_MODEL
from semtemp.core.decoding import Decoding
from semtemp.core.prompts import Prompt
from semtemp.engine.requests import requests_for

SAMPLES, TOKENS = 4, 80


def regimes(model: semtemp.Model) -> dict[str, semtemp.Sampler]:
    return {
        "temperature 0.7": semtemp.Sampler(temperature=0.7),
        "temperature 1": semtemp.Sampler(temperature=1),
        "varied-names, token temperature 1": model.preset("varied-names", token_temperature=1),
        "varied-names": model.preset("varied-names"),
        "varied-names, token temperature 2": model.preset("varied-names", token_temperature=2),
    }


def later_mentions(name: str) -> list[tuple[int, list[float]]]:
    """Each one's prompt, and its chance of a new name under each regime."""
    engine = engine_of(model := semtemp.load(name))
    samplers, partition = list(regimes(model).values()), model.partition("names")
    names = {int(token) for label in partition.names.values() for token in partition.members(label)}
    prompts = [Prompt(line["prompt"]) for line in stories.prompts(engine.tokenizer.has_chat_template)]
    seen: dict[tuple[int, int], set[int]] = {}
    found = []

    decoding = Decoding(max_tokens=TOKENS, batch_size=64)
    for step in engine.steps(requests_for(prompts, SAMPLES, 0), samplers[0], decoding):
        known = seen.setdefault((step.request.prompt_index, step.request.sample_index), set())
        if step.id in known:
            row, new = to_numpy(step.logits, np.float32), list(names - known)
            chances = [float(np.exp(sampler.log_probs(row)[new]).sum()) for sampler in samplers]
            found.append((step.request.prompt_index, chances))
        known |= {step.id} & names
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    name = parser.parse_args().model
    labels = list(regimes(semtemp.load(name)))
    sums = np.zeros((len(stories.SUBJECTS), len(labels) + 1))  # by prompt: each regime's, then the count
    for prompt, chances in later_mentions(name):
        sums[prompt] += [*chances, 1]
    rows = (
        [label, interval(lambda some: 100 * some[:, 0].sum() / some[:, 1].sum(), sums[:, [at, -1]], ".1f")]
        for at, label in enumerate(labels)
    )
    print_table(f"{name}, {sums[:, -1].sum():.0f} later mentions", ["regime", "a new name, %"], rows)


if __name__ == "__main__":
    main()
