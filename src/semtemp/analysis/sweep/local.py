"""A local model as a sweep's engine."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from semtemp._util.arrays import Array, to_numpy
from semtemp.analysis.sweep.drawing import Job, identity_of
from semtemp.analysis.sweep.grid import BUILT_IN, Candidate
from semtemp.backends.devices import choose_device, choose_float_type
from semtemp.backends.protocol import LanguageModel
from semtemp.backends.sharing import sharing_prefixes
from semtemp.core.partition import Partition, check_fit
from semtemp.core.settings import or_default
from semtemp.engine.loop import Decoding, decode
from semtemp.engine.requests import Completion, Request, finished
from semtemp.partitioning.cache import cached
from semtemp.sampling.sampler import Sampler

# Entropy and distortion cost more than a draw, so they are taken at every fourth step, from a random one.
MEASURE_EVERY = 4


class LocalEngine:
    def __init__(self, model: LanguageModel, grid: Sequence[Candidate], precision: str | None = None) -> None:
        self.model, self.model_name = model, model.name
        self.has_chat_template = model.tokenizer.has_chat_template
        load = cache(partial(_partition, model))
        self.samplers = [_sampler(one, load(one.partition) if one.partition else None) for one in grid]
        # Distortion is a matter of meanings, so it is measured on the first partition that has some.
        semantic = (s.partition for s, one in zip(self.samplers, grid, strict=True) if one.kind == "semantic")
        self._meanings = next(semantic, None)
        weights = {
            "weights": model.weights_digest(),
            "vocabulary": model.tokenizer.fingerprint,
            "dtype": precision,
        }
        self.partitions = [sampler.partition for sampler in self.samplers]
        self.identities = [
            identity_of(sampler.settings, sampler.partition.digest if sampler.partition else None, **weights)
            for sampler in self.samplers
        ]

    def draw(
        self, jobs: Sequence[Job], decoding: Decoding
    ) -> Iterator[tuple[Job, Completion, dict[str, float]]]:
        mixture = _Mixture([self.samplers[job.candidate] for job in jobs], self._meanings)
        requests = (dataclasses.replace(job.request, sample_index=place) for place, job in enumerate(jobs))
        for done in finished(
            decode(sharing_prefixes(self.model), requests, mixture, decoding, mixture.watch)
        ):
            yield jobs[done.sample_index], done, mixture.measured(done.sample_index)


def precision_of(dtype: str | None, device: str | None) -> str | None:
    """What these choices make of a model's numbers, for the keys of its results; None for float32."""
    float_type = str(choose_float_type(dtype, choose_device(device)) or "as stored").removeprefix("torch.")
    return None if float_type == "float32" else float_type


def distortion(logits: Array, partition: Partition, temperature: float) -> float:
    """`explain`'s distortion of one row, through the fast kernel."""
    plain, pooled = _compared(partition, temperature)
    moved = np.exp(plain.log_probs(row := to_numpy(logits, np.float32))) - np.exp(pooled.log_probs(row))
    return float(np.abs(np.bincount(_dense_labels(partition), moved)).sum() / 2)


@cache
def _compared(partition: Partition, temperature: float) -> tuple[Sampler, Sampler]:
    return Sampler(partition, temperature=temperature), Sampler(partition, category_temperature=temperature)


@cache
def _dense_labels(partition: Partition) -> Array:
    return np.unique(partition.labels, return_inverse=True)[1]


class _Mixture(Sampler):
    """Draws each row with the sampler that its request's `sample_index` names."""

    def __init__(self, samplers: list[Sampler], meanings: Partition | None) -> None:
        super().__init__()
        self._samplers, self._meanings = samplers, meanings
        self._steps: dict[int, int] = defaultdict(int)
        self._measures: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def watch(self, requests: list[Request], logits: Array) -> None:
        self._rows_samplers = [self._samplers[request.sample_index] for request in requests]
        for request, sampler, row in zip(requests, self._rows_samplers, logits, strict=True):
            self._steps[request.sample_index] += 1
            if (self._steps[request.sample_index] + request.seed) % MEASURE_EVERY:
                continue
            measures, log_probs = self._measures[request.sample_index], sampler.log_probs(row).clamp(min=-80)
            measures["entropy"].append(float(-log_probs.exp() @ log_probs))
            if self._meanings and sampler.partition is None:
                temperature = or_default(sampler.settings.temperature)
                measures["distortion"].append(distortion(row, self._meanings, temperature))

    def sample(self, logits: Array, generator: Any = None) -> Array:
        tokens = logits.new_empty(len(logits)).long()
        for sampler in dict.fromkeys(self._rows_samplers):
            rows = [row for row, own in enumerate(self._rows_samplers) if own is sampler]
            tokens[rows] = sampler.sample(logits[rows], [generator[row] for row in rows])
        return tokens

    def measured(self, place: int) -> dict[str, float]:
        del self._steps[place]
        return {name: float(np.mean(values)) for name, values in self._measures.pop(place, {}).items()}


def _partition(model: LanguageModel, name: str) -> Partition:
    if name in BUILT_IN:
        return cached(model, name, **BUILT_IN[name])
    if not Path(name).exists():
        raise ValueError(f"the grid's partition {name!r} is neither a file nor one of {', '.join(BUILT_IN)}")
    partition = Partition.load(name)
    check_fit(partition, model.tokenizer.width, model.name, model.tokenizer.fingerprint)
    return partition


def _sampler(candidate: Candidate, partition: Partition | None) -> Sampler:
    settings = candidate.settings.given()
    if partition and "overrides" in settings:  # a name can come to mean another category, and a label cannot
        try:
            settings["overrides"] = {partition.find(key): t for key, t in settings["overrides"].items()}
        except ValueError as error:
            raise ValueError(f"[{candidate.family}]: {error}") from None
    return Sampler(_shuffled(partition) if partition and candidate.shuffled else partition, **settings)


@cache
def _shuffled(partition: Partition) -> Partition:
    """Categories of the same sizes, with tokens dealt out at random."""
    labels, present = partition.labels.copy(), np.delete(np.arange(len(partition)), partition.excluded)
    labels[present] = np.random.default_rng(0).permutation(labels[present])
    return Partition(labels, excluded=partition.excluded)
