"""What the built-in categories cost: for a wide vocabulary, and in a first command with empty caches."""

import json
import os
import tempfile
import time
from pathlib import Path

from tokenizers import Tokenizer, models

from benchmarks.processes import cost
from benchmarks.timing import describe_machine, print_table
from semtemp import Partition
from semtemp.core.builtin import table

WIDTH = 262_144
SPACE_MARKS = {"byte-level BPE": "Ġ", "SentencePiece": "▁"}
TOKENS = 40  # few, so that the start-up counts for much
COMMAND = ["generate", "Once upon a time", "--max-tokens", TOKENS, "--seed", 1]
SAMPLERS = [["--temperature", 1], ["--category-temperature", 0.5, "--token-temperature", 1]]
ROUNDS = 2


def main() -> None:
    print(describe_machine())
    rows = [[kind, *for_tokenizer_seconds(mark)] for kind, mark in SPACE_MARKS.items()]
    print_table(f"{WIDTH:,} tokens", ["vocabulary", "get_vocab, seconds", "for_tokenizer, seconds"], rows)
    rounds = [[first_command_seconds(flags) for flags in SAMPLERS] for _ in range(ROUNDS)]
    plain, semantic = map(min, zip(*rounds, strict=True))
    headings = ["--temperature 1, seconds", "two temperatures, seconds", "ratio"]
    print_table("The first command", headings, [[plain, semantic, semantic / plain]])


def for_tokenizer_seconds(space_mark: str) -> list[float]:
    """Processor time, with the reading of the table. Made-up words follow the table's own texts."""
    entries = [text.replace(" ", space_mark) for text in table().rows]
    entries += [f"{space_mark}word{token}" for token in range(len(entries), WIDTH)]
    tokenizer = Tokenizer(models.BPE({entry: token for token, entry in enumerate(entries)}, []))
    table.cache_clear()
    seconds = []
    for call in Tokenizer.get_vocab, Partition.for_tokenizer:
        start = time.process_time()
        call(tokenizer)
        seconds.append(time.process_time() - start)
    return seconds


def first_command_seconds(flags: list[object]) -> float:
    with tempfile.TemporaryDirectory() as empty:
        os.environ |= {"SEMTEMP_CACHE": empty, "NUMBA_CACHE_DIR": empty}
        start, output = time.perf_counter(), Path(empty) / "text.jsonl"
        cost(*COMMAND, *flags, "--output", output)
        seconds = time.perf_counter() - start
        if len(json.loads(output.read_text(encoding="utf-8"))["token_ids"]) != TOKENS:
            raise SystemExit("a text ended early, so the times do not compare; choose another seed")
        return seconds


if __name__ == "__main__":
    main()
