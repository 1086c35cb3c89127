"""Drawing the samples that a sweep's store lacks."""

import datetime
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from semtemp._util.progress import progress
from semtemp.analysis.sweep.store import Store, key_of
from semtemp.analysis.sweep.trials import Trial
from semtemp.analysis.sweep.usage import Usage
from semtemp.core.decoding import Decoding
from semtemp.core.reasoning import CUT_OFF_IN_FLAGS
from semtemp.core.settings import Settings
from semtemp.engine.requests import Request
from semtemp.engine.steps import Completion


@dataclass(frozen=True, slots=True)
class Sample:
    """`entropy` and `distortion` are means over some of the steps, where the engine shows its logits."""

    text: str
    tokens: int
    entropy: float | None = None
    distortion: float | None = None
    is_cut_in_reasoning: bool = False


@dataclass(frozen=True)
class Task:
    candidate: int  # its place in the grid
    request: Request


class Drawer(Protocol):
    """A model that is ready to draw under each candidate of a grid."""

    model_name: str
    has_chat_template: bool
    prints_date: bool
    # For each candidate, all that its samples depend on apart from the prompt, the seed and the decoding.
    identities: list[dict[str, Any]]

    def usage(self, candidate: int, folder: Path) -> Usage:
        """How to sample as the candidate does. Files that this needs are saved in `folder`."""

    def draw(
        self, tasks: Sequence[Task], decoding: Decoding
    ) -> Iterator[tuple[Task, Completion, dict[str, float]]]:
        """Each task as it finishes, with what was measured on the way."""


def identity_of(settings: Settings, partition_digest: str | None, **model: Any) -> dict[str, Any]:
    return {**model, "partition": partition_digest, **settings.as_json()}


def draw_samples(
    drawer: Drawer, trials: Sequence[Trial], decoding: Decoding, store: Store
) -> list[list[list[Sample]]]:
    """[candidate][trial][sample], from the store where it has them."""
    runs = [identity | decoding.recorded(drawer.has_chat_template) for identity in drawer.identities]
    if drawer.prints_date and decoding.date is None:  # a sweep that is resumed tomorrow keeps its day
        store.put("samples", {"date": json.dumps({"date": datetime.date.today().isoformat()})})
        decoding = replace(decoding, **json.loads(store.get("samples", ["date"])["date"]))
    run_keys = [key_of(run) for run in runs]

    def key(task: Task) -> str:
        return f"{run_keys[task.candidate]}-{task.request.seed:x}"  # a seed is a hash of its prompt too

    # Neighbours have one prompt and one seed, so that a batch can share their common beginnings.
    requests = [request for trial in trials for request in trial.requests]
    tasks = {key(task): task for request in requests for task in (Task(c, request) for c in range(len(runs)))}
    samples = {name: _sample(value) for name, value in store.get("samples", tasks).items()}
    if missing := [task for name, task in tasks.items() if name not in samples]:
        with progress("Sampling", len(tasks), len(samples)) as tracker:
            for task, completion, measured in drawer.draw(missing, decoding):
                fields = {name: getattr(completion, name) for name in ("text", "token_ids", "finish_reason")}
                fields |= {"reasoning": completion.reasoning} if completion.reasoning else {}
                line = {"prompt": completion.prompt, **fields, **measured, "run": runs[task.candidate]}
                store.put("samples", {key(task): (value := json.dumps(line))})
                samples[key(task)] = _sample(value)
                tracker.advance()
    if cut := sum(one.is_cut_in_reasoning for one in samples.values()):
        message = f"of {len(samples):,} samples, {CUT_OFF_IN_FLAGS}"
        if cut == len(samples):
            raise ValueError(f"there is nothing to compare: in all {message}")
        print(f"In {cut:,} {message}.", file=sys.stderr)
    return [
        [[samples[key(Task(candidate, request))] for request in trial.requests] for trial in trials]
        for candidate in range(len(runs))
    ]


def _sample(value: str) -> Sample:
    line = json.loads(value)
    is_cut = "reasoning" in line and not line["text"] and line["finish_reason"] == "length"
    return Sample(line["text"], len(line["token_ids"]), line.get("entropy"), line.get("distortion"), is_cut)
