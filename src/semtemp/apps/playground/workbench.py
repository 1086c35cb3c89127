"""What all browser tabs share: the model, its partitions, and results, each kept under its inputs."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from semtemp._util.arrays import Array
from semtemp.analysis.explain import next_logits
from semtemp.answers.asking import DEFAULT_ANSWER_TOKENS
from semtemp.answers.candidates import Candidate
from semtemp.answers.choosing import Choosing
from semtemp.answers.drawing import draw
from semtemp.answers.grouping import Grouping
from semtemp.api.model import engine_of, load, partition_for
from semtemp.apps.playground.jobs import Job, NotReadyError, Worker
from semtemp.core.decoding import Decoding
from semtemp.core.partition import Partition
from semtemp.core.prompts import Prompt
from semtemp.core.settings import Settings
from semtemp.engine.requests import requests_for
from semtemp.engine.running import Engine
from semtemp.partitioning.cache import cached
from semtemp.partitioning.methods import DEFAULT_METHOD, LEARNED, METHODS
from semtemp.partitioning.scoring import Score, score
from semtemp.sampling.sampler import Sampler

T = TypeVar("T")

FILE = "file"  # the name of the user's own partition
MAX_CHARACTERS = 4000
PROMPTS_KEPT = 64
SCORED_CONTEXTS = 256


@dataclass(frozen=True)
class Pool:
    """What `Choosing.answer` chooses from."""

    candidates: list[Candidate]
    labels: list[int]
    seed: int


class Workbench:
    """Methods that need unfinished work raise NotReadyError. `options` are those of `load`."""

    def __init__(self, model_name: str, partition_file: Path | None = None, **options: Any) -> None:
        self.model_name, self.partition_file = model_name, partition_file
        self.options = {name: value for name, value in options.items() if value}
        self._own = Partition.load(partition_file) if partition_file else None
        self.default_partition = FILE if partition_file else DEFAULT_METHOD
        self.partition_names = [FILE] * bool(partition_file) + [name for name in METHODS if name != "groups"]
        self.worker = Worker()
        self._jobs: dict[Hashable, Job[Any]] = {}
        self._jobs_lock = threading.Lock()
        self._logits = lru_cache(PROMPTS_KEPT)(self._read)

    def start(self) -> None:
        """Load the model, and wait for that. Its first partition follows in the background."""
        self._model_job().future.result()
        self._partition_job(self.default_partition)

    def model(self) -> Engine:
        return self._model_job().result()

    def check_name(self, name: str) -> str:
        if name not in self.partition_names:
            raise ValueError(f"partition must be one of {', '.join(self.partition_names)}, got {name!r}")
        return name

    def partition(self, name: str) -> Partition:
        self.model()
        return self._result(self._partition_job(self.check_name(name)))

    def scores(self) -> list[Score]:
        """Of the partitions that are built, and of their random controls."""
        model, named = self.model(), self._built()
        named = named or [(self.default_partition, self.partition(self.default_partition))]
        description = f"Scoring {', '.join(name for name, _ in named)}"
        work = partial(score, model, named, contexts=SCORED_CONTEXTS)
        return self._result(self._job(description, description, work))

    def answers(self, question: str, seed: int, count: int, settings: Settings) -> Pool:
        """Those that `Model.ask` draws from this seed, grouped by meaning."""
        model = self.model()

        def work() -> Pool:
            [asked] = requests_for([Prompt(question, where="the question")], 1, seed)
            sampler, decoding = Sampler(**settings.given()), Decoding(max_tokens=DEFAULT_ANSWER_TOKENS)
            drawn = draw(model, requests_for([asked.prompt], count, asked.seed), sampler, decoding)
            candidates = [one for _, one in sorted(drawn, key=lambda pair: pair[0].sample_index)]
            choosing = Choosing(grouping=Grouping(device=self.options.get("device")))
            return Pool(candidates, choosing.labels(candidates, question), asked.seed)

        description = f"Drawing {count} answers and grouping them by meaning"
        return self._result(self._job((question, seed, count, settings), description, work))

    def logits(self, prompt: str, chat: bool) -> Array:
        """Of the next token. The model runs only for a prompt that it hasn't read lately."""
        return self._logits(prompt, chat)

    def _built(self) -> list[tuple[str, Partition]]:
        futures = ((name, job.future) for name in self.partition_names if (job := self._jobs.get(name)))
        return [
            (name, future.result()) for name, future in futures if future.done() and not future.exception()
        ]

    def _read(self, prompt: str, chat: bool) -> Array:
        return next_logits(self.model(), Prompt(prompt), chat)

    def _model_job(self) -> Job[Engine]:
        return self._job("model", f"Loading {self.model_name}", self._load)

    def _load(self) -> Engine:
        loaded = load(self.model_name, **self.options)
        if self._own is not None:
            self._own = partition_for(loaded, self._own)
        model = engine_of(loaded)
        # Weights, token texts and kernels are made on first use, which two threads must not race for.
        next_logits(model, Prompt("a"), chat=False)
        _ = model.tokenizer.vocabulary
        return model

    def _partition_job(self, name: str) -> Job[Partition]:
        def build() -> Partition:
            return self._own if self._own is not None and name == FILE else cached(self.model(), name)

        slow = f". That takes minutes, once; {DEFAULT_METHOD} works meanwhile" if name == LEARNED else ""
        return self._job(name, f"Preparing the {name} partition{slow}", build)

    def _job(self, key: Hashable, description: str, work: Callable[[], T]) -> Job[T]:
        with self._jobs_lock:
            if key not in self._jobs:
                self._jobs[key] = self.worker.submit(description, work)
            return self._jobs[key]

    def _result(self, job: Job[T]) -> T:
        try:
            return job.result()
        except NotReadyError:
            raise
        except Exception:  # it is reported this once, and tried again when it is next wanted
            with self._jobs_lock:
                self._jobs = {key: other for key, other in self._jobs.items() if other is not job}
            raise


def check_length(name: str, text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"{name} has {len(text):,} characters, and the playground takes {MAX_CHARACTERS:,}; shorten it"
        )
    return text
