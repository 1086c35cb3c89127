"""Different main characters' names in 100 stories, with and without `vary="names"`."""

import re
from pathlib import Path

import semtemp
from benchmarks.records.checkpoints import kept, quantised, with_interval
from benchmarks.records.lists import Lists
from benchmarks.timing import print_table

STORIES = 100
TUNING = "Tell a story for children about a girl and her dog.", 12  # with the tokens of each story
HELD_OUT = [
    (f"Write a short story about {whom}.", 40)
    for whom in ("a young inventor", "an old sailor", "a brave knight", "a shy teacher", "a lost astronaut")
]
OPENING = "Once upon a time, there was a"
SETTINGS = [
    {"temperature": 1},
    {"temperature": 1, "top_p": 0.9},
    {"temperature": 1.3, "min_p": 0.02},
    {"temperature": 2, "min_p": 0.1},
]


def scores(lists: Lists, texts: list[str]) -> dict[str, float]:
    """The main name is the first that follows "named" or "called".

    It is unlisted if the census lacks it, and drifts if another first name follows but it never comes again.
    """
    names, unlisted, drifting = [], 0, 0
    for text in texts:
        if found := re.search(r"\b(?:named|called) ([A-Z]\w*)\W", text):
            later = re.findall(r"(?<=[a-z,] )[A-Z]\w+(?=\W)", text[found.end() :])
            names.append(key := lists.identity("first_name", found[1]))
            unlisted += key is None
            others = any(lists.identity("first_name", one) for one in later)
            drifting += others and found[1] not in text[found.end() :]
    shares = {"unlisted": unlisted / len(names), "drifting": drifting / len(names)}
    return {"different": len(set(names) - {None}), "named": len(names) / len(texts), **shares}


def trial(
    name: str, lists: Lists, folder: Path, task: tuple[str, int], settings: dict, vary: str | None
) -> dict[str, float]:
    def make() -> list[str]:
        chat = [{"role": "user", "content": task[0]}, {"role": "assistant", "content": OPENING}]
        options = {"n": STORIES, "max_tokens": task[1], "vary": vary, "seed": 1, "batch_size": 50}
        found = quantised(name).generate_many([chat], semtemp.Sampler(**settings), **options)
        return [one.text for one in found]

    return scores(lists, kept(folder, (name, task, settings, vary), make))


def tune(name: str, lists: Lists, folder: Path) -> dict:
    return max(SETTINGS, key=lambda one: trial(name, lists, folder, TUNING, one, None)["different"])


def report(name: str, lists: Lists, folder: Path, best: dict, rounds: int) -> None:
    tasks = HELD_OUT[: rounds + 1]
    found = {vary: [trial(name, lists, folder, one, best, vary) for one in tasks] for vary in (None, "names")}
    rival = [one["different"] for one in found[None]]
    rows = [
        [
            vary or "nothing",
            with_interval([one["different"] for one in runs]),
            with_interval([one["different"] for one in runs], rival, ".2f"),
            *(with_interval([one[k] for one in runs], form=".0%") for k in ("named", "unlisted", "drifting")),
        ]
        for vary, runs in found.items()
    ]
    headings = ["varied", "different listed names", "ratio", "with a name", "unlisted", "drifting"]
    print_table(f"{name}, stories at {best}", headings, rows)
