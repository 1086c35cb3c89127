"""Learn the built-in categories again. A stopped run goes on where it was, and more rounds add to the old."""

import argparse
from pathlib import Path

import semtemp
from semtemp._util.files import cache_folder, check_writable, replacing
from semtemp.api.model import engine_of
from semtemp.core import builtin
from semtemp.partitioning.likeness import meanings_of
from tools.table.evidence import Witness, joined, pooled
from tools.table.grouping import Recipe, fitted
from tools.table.rounds import CONTEXTS_PER_ROUND, measure_round
from tools.table.writing import as_json, categories_from

# EleutherAI/pythia-160m is left out, to report on.
MODELS = ["distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
ROUNDS = 2
EDITION = 1


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.table", description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="for each model")
    parser.add_argument("--contexts", type=int, default=CONTEXTS_PER_ROUND, help="in each round")
    parser.add_argument("--work", type=Path, default=cache_folder() / "table", help="keeps the measurements")
    parser.add_argument("--output", type=Path, default=Path(builtin.__file__).with_name(builtin.TABLE_FILE))
    given = parser.parse_args(arguments)
    if given.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {given.rounds}")
    check_writable(given.output)

    evidence = pooled([_witness(name, given.rounds, given.contexts, given.work) for name in given.models])
    rounds = [joined(own) for own in evidence.rounds]
    categories = categories_from(evidence, *fitted(evidence.meanings, joined(rounds)), Recipe())
    contexts = {name: len(own.tried) for name, own in zip(given.models, rounds, strict=True)}
    with replacing(given.output) as file:
        file.write(as_json(categories, EDITION, contexts))
    texts = sum(len(category["tokens"]) for category in categories)
    print(f"Wrote {given.output}: {texts:,} texts in {len(categories):,} categories")


def _witness(name: str, rounds: int, contexts: int, work: Path) -> Witness:
    model = engine_of(semtemp.load(name))
    found = [measure_round(model, number, work, contexts) for number in range(rounds)]
    return Witness(model.tokenizer.token_bytes, meanings_of(model.backend.input_embeddings(), 0), found)


if __name__ == "__main__":
    main()
