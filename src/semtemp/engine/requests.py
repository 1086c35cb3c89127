"""What is asked of a model, with the random numbers that belong to it, and what comes back."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from semtemp._util.errors import check_integer
from semtemp.core.prompts import Messages, Prompt

MAX_SAMPLES = 10_000_000


@dataclass(frozen=True)
class Request:
    """One sample of one prompt."""

    prompt: Prompt
    prompt_index: int
    sample_index: int
    seed: int  # below 2**63


@dataclass(frozen=True)
class Completion:
    """A continuation.

    `token_ids` holds every token drawn, also an end token or those of a stop string, which `text` leaves
    out. `finish_reason` is "stop" after either of those, and otherwise "length".
    """

    text: str
    token_ids: list[int]
    finish_reason: Literal["stop", "length"]
    request: Request = field(repr=False, compare=False)

    @property
    def prompt(self) -> str | Messages:
        return self.request.prompt.content

    @property
    def prompt_index(self) -> int:
        return self.request.prompt_index

    @property
    def sample_index(self) -> int:
        return self.request.sample_index

    def __str__(self) -> str:
        return self.text


def fresh_seed() -> int:
    return secrets.randbits(48)  # exact in any JSON reader


def requests_for(prompts: Iterable[Prompt], n: int, seed: int) -> Iterator[Request]:
    """`n` requests a prompt, whose seeds depend on the prompt and not on where it stands among others."""
    n, seed = check_integer("n", n, 1, MAX_SAMPLES), check_integer("seed", seed, 0)
    occurrences: Counter[bytes] = Counter()
    for prompt_index, prompt in enumerate(prompts):
        digest = prompt.digest
        for sample_index in range(n):
            key = hashlib.sha256(digest + f"{seed} {occurrences[digest]} {sample_index}".encode()).digest()
            yield Request(prompt, prompt_index, sample_index, int.from_bytes(key[:8]) >> 1)
        occurrences[digest] += 1


def finished(events: Iterable[str | Completion]) -> Iterator[Completion]:
    """The completions among a decoder's events, without the streamed text."""
    return (event for event in events if isinstance(event, Completion))


def in_order(completions: Iterable[Completion], n: int) -> Iterator[Completion]:
    """Hold back each completion until those before it have come."""
    waiting: dict[int, Completion] = {}
    due = 0
    for completion in completions:
        waiting[completion.prompt_index * n + completion.sample_index] = completion
        while due in waiting:
            yield waiting.pop(due)
            due += 1
