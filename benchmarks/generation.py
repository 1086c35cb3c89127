"""Our decoding loop with two temperatures, beside transformers' `generate` with plain temperature."""

from collections.abc import Iterator
from functools import partial

import semtemp
from benchmarks.inputs import REAL_MODEL
from benchmarks.sampling import TEMPERATURES
from benchmarks.timing import print_table, side_by_side
from semtemp.backends import DEFAULT_MODEL, open_model

NEW_TOKENS = 32


def compare(name: str) -> Iterator[list[object]]:
    backend = open_model(name)
    model = semtemp.Model(backend)
    sampler = semtemp.Sampler(model.partition(), **TEMPERATURES)
    backend.end_tokens = frozenset()  # both sides make the same number of tokens
    tokenizer = backend.tokenizer.backend
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"

    def ours(prompts: list[str]) -> None:
        list(model.generate_many(prompts, sampler, max_tokens=NEW_TOKENS, chat=False))

    def theirs(prompts: list[str]) -> None:
        tokens = tokenizer(prompts, padding=True, return_tensors="pt").to(backend.device)
        plain = {"do_sample": True, "temperature": 0.7, "top_k": 0, "eos_token_id": None}
        tokenizer.batch_decode(backend.module.generate(**tokens, **plain, max_new_tokens=NEW_TOKENS))

    for batch in 1, 16:
        prompts = [f"Chapter {number}. Once upon a time" for number in range(batch)]
        seconds = side_by_side({side: partial(side, prompts) for side in (ours, theirs)}, rounds=5)
        speeds = [round(batch * NEW_TOKENS / seconds[side]) for side in (ours, theirs)]
        yield [name, batch, *speeds, seconds[theirs] / seconds[ours]]


if __name__ == "__main__":
    headings = ["model", "batch", "semtemp", "transformers", "ratio (target: at least 1)"]
    print_table(
        "Tokens a second", headings, (row for name in (DEFAULT_MODEL, REAL_MODEL) for row in compare(name))
    )
