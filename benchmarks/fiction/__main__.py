"""The measurements behind the preset `fiction` and the default of `protect`.

python -m benchmarks.fiction model.gguf tuning held-out protection
"""

import argparse
from dataclasses import replace
from functools import partial
from typing import Any

import semtemp
from benchmarks.fiction.loops import print_loops
from benchmarks.fiction.protection import print_protection
from benchmarks.fiction.stories import UNPENALISED, stories
from benchmarks.study.stories import OTHER_SUBJECTS, SUBJECTS
from semtemp._util.files import cache_folder
from semtemp.api.model import engine_of
from semtemp.core.presets import PRESETS
from semtemp.engine.ruling import lexicon_of

CANDIDATES: dict[str, dict[str, Any]] = {
    "unpenalised": {},
    "DRY 0.8": {"dry_multiplier": 0.8},
    "DRY 0.8, no breakers": {"dry_multiplier": 0.8, "dry_sequence_breakers": []},
    "repetition 1.1": {"repetition_penalty": 1.1},
}
PROTECTION_SUBJECTS = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("parts", nargs="+", choices=["tuning", "held-out", "protection"])
    arguments = parser.parse_args()
    engine = engine_of(semtemp.load(arguments.model))
    cache_folder().mkdir(parents=True, exist_ok=True)
    write, lexicon = (
        partial(stories, engine, store=cache_folder() / "fiction.jsonl"),
        lexicon_of(engine.backend),
    )
    if "tuning" in arguments.parts:
        tried = {name: write(replace(UNPENALISED, **own), SUBJECTS, 1) for name, own in CANDIDATES.items()}
        print_loops("Tuning prompts", tried, lexicon)
    if "held-out" in arguments.parts:
        tested = {
            "unpenalised": write(UNPENALISED, OTHER_SUBJECTS, 1),
            "fiction": write(PRESETS["fiction"].settings, OTHER_SUBJECTS, 2),
        }
        print_loops("Held-out prompts", tested, lexicon)
    if "protection" in arguments.parts:
        print_protection(
            engine, [one for [one] in write(UNPENALISED, OTHER_SUBJECTS[:PROTECTION_SUBJECTS], 1)]
        )


if __name__ == "__main__":
    main()
