"""Drawing the samples that a sweep's store lacks."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from semtemp._util.progress import progress
from semtemp.analysis.sweep.store import Store, key_of
from semtemp.analysis.sweep.trials import Trial
from semtemp.core.partition import Partition
from semtemp.core.settings import Settings
from semtemp.engine.loop import Decoding
from semtemp.engine.requests import Completion, Request


@dataclass(frozen=True, slots=True)
class Sample:
    """`entropy` and `distortion` are means over some of the steps, where the engine shows its logits."""

    text: str
    tokens: int
    entropy: float | None = None
    distortion: float | None = None


@dataclass(frozen=True)
class Job:
    candidate: int  # its place in the grid
    request: Request


class Engine(Protocol):
    """A model that is ready to draw under each candidate of a grid."""

    model_name: str
    has_chat_template: bool
    partitions: list[Partition | None]  # each candidate's, where it is at hand
    # For each candidate, all that its samples depend on apart from the prompt, the seed and the decoding.
    identities: list[dict[str, Any]]

    def draw(
        self, jobs: Sequence[Job], decoding: Decoding
    ) -> Iterator[tuple[Job, Completion, dict[str, float]]]:
        """Each job as it finishes, with what was measured on the way."""


def identity_of(settings: Settings, partition_digest: str | None, **model: Any) -> dict[str, Any]:
    return {**model, "partition": partition_digest, **settings.as_json()}


def draw_samples(
    engine: Engine, trials: Sequence[Trial], decoding: Decoding, store: Store
) -> list[list[list[Sample]]]:
    """[candidate][trial][sample], from the store where it has them."""
    chat = engine.has_chat_template if decoding.chat is None else decoding.chat
    shared = {"max_tokens": decoding.max_tokens, "stop": decoding.stop, "chat": chat}
    runs = [identity | shared for identity in engine.identities]
    run_keys = [key_of(run) for run in runs]

    def key(job: Job) -> str:
        return f"{run_keys[job.candidate]}-{job.request.seed:x}"  # a seed is a hash of its prompt too

    # Neighbours have one prompt and one seed, so that a batch can share their common beginnings.
    requests = [request for trial in trials for request in trial.requests]
    jobs = {key(job): job for request in requests for job in (Job(c, request) for c in range(len(runs)))}
    samples = {name: _sample(value) for name, value in store.get("samples", jobs).items()}
    if missing := [job for name, job in jobs.items() if name not in samples]:
        with progress("Sampling", len(jobs), len(samples)) as tracker:
            for job, completion, measured in engine.draw(missing, decoding):
                fields = {name: getattr(completion, name) for name in ("text", "token_ids", "finish_reason")}
                line = {"prompt": completion.prompt, **fields, **measured, "run": runs[job.candidate]}
                store.put("samples", {key(job): (value := json.dumps(line))})
                samples[key(job)] = _sample(value)
                tracker.advance()
    return [
        [[samples[key(Job(candidate, request))] for request in trial.requests] for trial in trials]
        for candidate in range(len(runs))
    ]


def _sample(value: str) -> Sample:
    line = json.loads(value)
    return Sample(line["text"], len(line["token_ids"]), line.get("entropy"), line.get("distortion"))
