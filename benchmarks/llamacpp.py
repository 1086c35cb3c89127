"""One draw on the CPU, beside llama.cpp's own sampler chain. `make bench-llamacpp` runs it."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import llama_cpp
import numpy as np
import torch
from transformers import AutoTokenizer

from benchmarks import inputs
from benchmarks.sampling import TEMPERATURES, TOP_P, USUAL_CATEGORIES, USUAL_WIDTH
from benchmarks.timing import describe_machine, print_table, side_by_side
from semtemp import Sampler
from semtemp.core.settings import Settings
from tests.llama_samplers import Chain, load_vocabulary

CASES = {"none": {}, "top-p": {"top_p": TOP_P}, "min-p": {"min_p": 0.05}, "top-k": {"top_k": 40}}
HISTORY_TOKENS = 8000
# XTC always acts, since the median of a time that has two values would say little.
STAGES = {"repetition_penalty": 1.1, "frequency_penalty": 0.1, "dry_multiplier": 0.8, "xtc_probability": 1}
FILTERS = {"none": {}, "min-p": {"min_p": 0.05}, "all three": {"top_k": 40, "top_p": 0.95, "min_p": 0.05}}


def microseconds(ours: Callable[[], object], chain: Chain, row: np.ndarray, rounds: int) -> list[object]:
    """Ours, theirs and the ratio. Refilling the chain's candidates is not counted."""
    chain.hold(row)
    if chain.run().selected < 0:
        raise RuntimeError("llama.cpp drew no token")
    seconds = side_by_side({"ours": ours, "refill": chain.refill, "theirs": chain.run}, rounds)
    own, theirs = seconds["ours"], seconds["theirs"] - seconds["refill"]
    return [round(own * 1e6), round(theirs * 1e6), theirs / own]


def compare() -> Iterator[list[object]]:
    partition = inputs.partition(USUAL_CATEGORIES, USUAL_WIDTH)
    for kind in "random", "real":
        row = inputs.logits(kind, 1, USUAL_WIDTH)[0].numpy()
        for name, filters in CASES.items():
            sampler = Sampler(partition, **TEMPERATURES, **filters, truncate="before")  # llama.cpp's order
            chain = Chain(Settings(temperature=0.7, **filters), None, USUAL_WIDTH, [], draws=True)
            yield [kind, name, *microseconds(partial(sampler.sample, row), chain, row, 60)]


def compare_with_history(folder: Path, rounds: int = 20) -> Iterator[list[object]]:
    tokenizer = AutoTokenizer.from_pretrained(inputs.REAL_MODEL, model_max_length=10**6)
    prose = " ".join(" ".join(topics.values()).split())  # Python's own manual
    text = tokenizer.encode(inputs.TEXT)[:-1]  # the row is the model's after these
    histories = {
        "prose": tokenizer.encode(prose) + text,
        "a loop": tokenizer.encode(" " + inputs.TEXT) * 200 + text,
    }
    for width in len(tokenizer), USUAL_WIDTH:
        vocabulary = load_vocabulary(folder / f"{width}.gguf", tokenizer, width)
        row = inputs.logits("real", 1, width)[0].numpy()
        for kind, tokens in histories.items():
            history = np.array(tokens[-HISTORY_TOKENS:])
            for name, filters in FILTERS.items():
                sampler = Sampler(temperature=0.7, **STAGES, **filters, truncate="before")
                ours = partial(sampler.for_tokenizer(tokenizer).sample, row, history=history)
                chain = Chain(sampler.settings, vocabulary, width, history.tolist(), draws=True)
                yield [f"{width:,}", kind, name, *microseconds(ours, chain, row, rounds)]


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(f"{describe_machine()}, llama-cpp-python {llama_cpp.__version__}")
    headings = ["logits", "filter", "semantic draw, µs", "llama.cpp's plain draw, µs", "ratio"]
    print_table(
        f"One row of {USUAL_WIDTH:,} in {USUAL_CATEGORIES} categories, on one thread", headings, compare()
    )
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            f"Penalties, DRY and XTC after {HISTORY_TOKENS:,} tokens",
            ["vocabulary", "history", "filters", "semtemp, µs", "llama.cpp, µs", "ratio"],
            compare_with_history(Path(folder)),
        )
