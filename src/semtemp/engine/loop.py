"""The one decoding loop."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from semtemp._util.arrays import Array
from semtemp._util.errors import check_integer
from semtemp.backends.protocol import LanguageModel
from semtemp.backends.tokenizer import TextStream
from semtemp.core.partition import check_fit
from semtemp.engine.requests import Completion, Request, finished
from semtemp.sampling.sampler import Sampler

DEFAULT_MAX_TOKENS = 128
DEFAULT_BATCH_SIZE = 16
# Long prompts make smaller batches: a batch's padded prompts hold at most this many tokens.
MAX_PROMPT_TOKENS_PER_BATCH = 16_384


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """How to decode, apart from the sampler."""

    max_tokens: int = DEFAULT_MAX_TOKENS
    stop: str | Sequence[str] = ()
    chat: bool | None = None
    batch_size: int = DEFAULT_BATCH_SIZE

    def __post_init__(self) -> None:
        check_integer("max_tokens", self.max_tokens, 1)
        check_integer("batch_size", self.batch_size, 1)
        if self.chat not in (None, True, False):
            raise ValueError(f"chat must be True, False or None, got {self.chat!r}")
        stop = tuple(self.stop) if isinstance(self.stop, list | tuple | set) else (self.stop,)
        stop = () if self.stop is None else stop
        if not all(isinstance(text, str) and text for text in stop):
            raise ValueError(f"stop must be text that is not empty, or a list of such, got {self.stop!r}")
        object.__setattr__(self, "stop", stop)


def complete(
    model: LanguageModel, requests: Iterable[Request], sampler: Sampler, decoding: Decoding
) -> Iterator[Completion]:
    """Each request's completion, as soon as it has finished."""
    return finished(decode(model, requests, sampler, decoding))


def decode(
    model: LanguageModel,
    requests: Iterable[Request],
    sampler: Sampler,
    decoding: Decoding,
    watch: Callable[[list[Request], Array], None] | None = None,
    drawn: Callable[[list[Request], Array, Array], None] | None = None,
) -> Iterator[str | Completion]:
    """Each completion once it has finished and, to stream a single request, new text as it is drawn.

    `watch` is shown the unfinished requests and their logits [B, V] before each draw, and `drawn` the same
    with their tokens [B] after it.
    """
    tokenizer = model.tokenizer
    if sampler.partition is not None:
        check_fit(sampler.partition, tokenizer.width, model.name, tokenizer.fingerprint)
    for rows in _batches(model, requests, decoding):
        prompts = list(dict.fromkeys(row.prompt_tokens for row in rows))  # each is read only once
        decoder = model.start(prompts)
        if len(prompts) < len(rows):
            decoder.keep([prompts.index(row.prompt_tokens) for row in rows])
        while rows:
            logits = tokenizer.mask_padding(decoder.logits)
            if watch:
                watch([row.request for row in rows], logits)
            tokens = sampler.sample(logits, [row.generator for row in rows])
            if drawn:
                drawn([row.request for row in rows], logits, tokens)
            for row, token in zip(rows, tokens.tolist(), strict=True):
                yield from row.add(token)
            going = [index for index, row in enumerate(rows) if not row.finished]
            if 0 < len(going) < len(rows):
                decoder.keep(going)
                tokens = tokens[going]
            if rows := [rows[index] for index in going]:
                decoder.append(tokens)


class _Row:
    """One request while it is being decoded."""

    def __init__(self, model: LanguageModel, request: Request, prompt: list[int], decoding: Decoding) -> None:
        room = (model.context_length or math.inf) - len(prompt)
        if room < 1:
            raise ValueError(
                f"{request.prompt.where} has {len(prompt):,} tokens, which leaves no room in the context "
                f"length of {model.name}, {model.context_length:,}; shorten it"
            )
        self.prompt_tokens, self.limit = tuple(prompt), min(decoding.max_tokens, room)
        self.generator, self.finished = np.random.default_rng(request.seed), False
        self.request, self._stops, self._end_tokens = request, decoding.stop, model.end_tokens
        self._tokenizer, self._stream = model.tokenizer, TextStream(model.tokenizer, prompt)
        self._tokens: list[int] = []
        self._pieces: list[str] = []
        self._held = ""  # text that may turn out to start a stop string

    def add(self, token: int) -> Iterator[str | Completion]:
        self._tokens.append(token)
        # Control tokens are left out of the text, so a stop string that names one is matched here.
        is_control = token in self._tokenizer.control_tokens
        ended = token in self._end_tokens or (
            is_control and self._tokenizer.decode([token], with_control_tokens=True) in self._stops
        )
        self.finished = ended or len(self._tokens) >= self.limit
        text = self._held + ("" if ended else self._stream.add(token))
        if self.finished:
            text += self._stream.flush()
        if stops := [at for stop in self._stops if (at := text.find(stop)) >= 0]:
            text, ended, self.finished = text[: min(stops)], True, True
        safe = len(text) if self.finished else self._start_of_possible_stop(text)
        self._held = text[safe:]
        if safe:
            self._pieces.append(text[:safe])
            yield text[:safe]
        if self.finished:
            reason: Literal["stop", "length"] = "stop" if ended else "length"
            yield Completion("".join(self._pieces), self._tokens, reason, self.request)

    def _start_of_possible_stop(self, text: str) -> int:
        starts = (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in self._stops))
        return next(starts, len(text))


def _batches(model: LanguageModel, requests: Iterable[Request], decoding: Decoding) -> Iterator[list[_Row]]:
    batch: list[_Row] = []
    prompt, tokens = None, list[int]()
    try:
        for request in requests:
            if request.prompt is not prompt:
                prompt, tokens = request.prompt, model.tokenizer.encode(request.prompt, decoding.chat)
            row = _Row(model, request, tokens, decoding)
            if batch and not _fit_together(model, [*batch, row]):
                yield batch
                batch = []
            batch.append(row)
            if len(batch) == decoding.batch_size:
                yield batch
                batch = []
    except (ValueError, OSError):
        if batch:  # the prompts before a bad one still get their results
            yield batch
        raise
    if batch:
        yield batch


def _fit_together(model: LanguageModel, rows: list[_Row]) -> bool:
    lengths = {len(row.prompt_tokens) for row in rows}
    padded_end = max(lengths) + max(row.limit for row in rows)
    return (
        (model.can_pad or len(lengths) == 1)
        and max(lengths) * len(rows) <= MAX_PROMPT_TOKENS_PER_BATCH
        and padded_end <= (model.context_length or math.inf)
    )
