"""Prints the seconds for 64 samples that stop after 8 to 256 tokens. It runs on any release of semtemp."""

import time

import numpy as np

import semtemp

SAMPLES, END_OF_TURN, SPACE = 64, 2, 216  # tokens of the default model


class Ending(semtemp.Sampler):
    """Ends each sample at its own length, and no sooner. A sample is known by its generator."""

    def __init__(self):
        super().__init__()
        self._lengths = iter(np.random.default_rng(0).permutation(np.linspace(8, 256, SAMPLES).round()))
        self._left = {}

    def sample(self, logits, generator=None):
        tokens = super().sample(logits, generator)
        tokens[tokens == END_OF_TURN] = SPACE
        for row, own in enumerate(generator):
            self._left[own] = (self._left.get(own) or next(self._lengths)) - 1
            if not self._left[own]:
                tokens[row] = END_OF_TURN
        return tokens


if __name__ == "__main__":
    model = semtemp.load()
    model.generate("Hi", max_tokens=2)
    prompts = [f"Write story number {number}." for number in range(SAMPLES)]
    start = time.perf_counter()
    samples = list(model.generate_many(prompts, Ending(), max_tokens=256, seed=0, batch_size=16))
    seconds = time.perf_counter() - start
    if sum(len(sample.token_ids) for sample in samples) != SAMPLES * (8 + 256) // 2:
        raise SystemExit("the samples did not end where they were meant to")
    print(seconds)
