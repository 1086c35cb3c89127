"""One draw on the CPU, beside torch and transformers."""

import itertools
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import torch
from transformers import LogitsProcessorList, TemperatureLogitsWarper, TopPLogitsWarper

from benchmarks import inputs
from benchmarks.timing import describe_machine, print_table, side_by_side
from semtemp import Partition, Sampler

WIDTHS = (50_257, 151_936, 262_144)
CATEGORIES = (100, 300, 4096, "most alone", "one per token", "default")
USUAL_WIDTH, USUAL_CATEGORIES = 151_936, 300
# Neither is 1, which would let the kernel skip work.
TEMPERATURES = {"category_temperature": 0.5, "token_temperature": 0.8}
TOP_P = 0.9
RATIOS = {
    "draw / softmax": ("draw", "softmax"),
    "log_probs / softmax": ("log_probs", "softmax"),
    "transformers / draw": ("transformers", "draw"),
    "transformers / draw, with top-p": ("transformers top-p", "top-p"),
}


def peers(logits: torch.Tensor) -> dict[str, Callable[[], object]]:
    def draw(*warpers: object) -> Callable[[], object]:
        chain = LogitsProcessorList([TemperatureLogitsWarper(0.7), *warpers])
        return lambda: torch.multinomial(torch.softmax(chain(None, logits), -1), 1)  # as `generate` does

    softmax = partial(torch.softmax, logits, -1)
    return {"softmax": softmax, "transformers": draw(), "transformers top-p": draw(TopPLogitsWarper(TOP_P))}


def ours(logits: torch.Tensor, partition: Partition, **settings: object) -> dict[str, Callable[[], object]]:
    sampler = Sampler(partition, **TEMPERATURES, **settings)
    nucleus = Sampler(partition, top_p=TOP_P, **TEMPERATURES, **settings)
    calls = {"draw": sampler.sample, "log_probs": sampler.log_probs, "top-p": nucleus.sample}
    return {name: partial(call, logits) for name, call in calls.items()}


def compare(logits: torch.Tensor, cases: dict[object, dict], rounds: int) -> Iterator[list[object]]:
    """A row for each case: its name, the microseconds of a draw a row, and the ratios."""
    calls = {f"{case} {name}": call for case, group in cases.items() for name, call in group.items()}
    seconds = side_by_side(peers(logits) | calls, rounds)
    for case, group in cases.items():
        own = seconds | {name: seconds[f"{case} {name}"] for name in group}
        yield [case, round(own["draw"] / len(logits) * 1e6), *(own[a] / own[b] for a, b in RATIOS.values())]


def one_row() -> Iterator[list[object]]:
    for kind in "random", "real":
        logits = inputs.logits(kind, 1, USUAL_WIDTH)
        partition = inputs.partition(USUAL_CATEGORIES, USUAL_WIDTH)
        cases = {
            USUAL_CATEGORIES: ours(logits, partition),
            f"{USUAL_CATEGORIES}, two overrides": ours(logits, partition, overrides={1: 0, 2: 1.5}),
        }
        cases["most alone"] = ours(logits, inputs.partition("most alone", USUAL_WIDTH))
        if kind == "real":
            cases["default"] = ours(logits, inputs.partition("default", USUAL_WIDTH))
        yield from ([kind, *row] for row in compare(logits, cases, rounds=30))


def grid() -> Iterator[list[object]]:
    for width, batch, kind in itertools.product(WIDTHS, (1, 64), ("random", "real")):
        logits = inputs.logits(kind, batch, width)
        chosen = [categories for categories in CATEGORIES if kind == "real" or categories != "default"]
        cases = {categories: ours(logits, inputs.partition(categories, width)) for categories in chosen}
        yield from (
            [f"{width:,}", batch, kind, *row] for row in compare(logits, cases, 9 if batch == 1 else 3)
        )


def scaling() -> Iterator[list[object]]:
    sampler = Sampler(inputs.partition(USUAL_CATEGORIES, USUAL_WIDTH), **TEMPERATURES)
    logits = inputs.logits("random", 64, USUAL_WIDTH)

    def on_threads(threads: int) -> None:
        torch.set_num_threads(threads)  # the kernel follows torch's setting
        sampler.sample(logits)

    seconds = side_by_side(
        {threads: partial(on_threads, threads) for threads in (2, 1)}, rounds=40, burst=0.03
    )
    yield ["time of 64 rows, two threads / one", seconds[2] / seconds[1]]
    for dtype in "float32", "float16":
        few, many = (peak_bytes(partial(sampler.sample, logits[:n].numpy().astype(dtype))) for n in (1, 64))
        yield [
            f"working memory in {dtype}, 64 rows / one",
            f"{many // 1024} KiB / {few // 1024} KiB",
        ]


def peak_bytes(call: Callable[[], object]) -> int:
    """The most that NumPy and the kernel hold at once; both report to tracemalloc."""
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    inputs.partition("default", 1)  # built on all cores, before anything is timed
    print(describe_machine())
    torch.set_num_threads(1)
    columns = ["logits", "categories", "draw, µs a row", *RATIOS]
    print_table(f"One row of {USUAL_WIDTH:,} on one thread", columns, one_row())
    print_table("Threads and memory", ["measure", "result"], scaling())
    print_table("All sizes, on one thread", ["tokens", "batch", *columns], grid())


if __name__ == "__main__":
    main()
