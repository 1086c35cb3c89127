"""Contexts, with the tokens that a model weighs in each and what it expects after every one of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import TYPE_CHECKING

import numpy as np

from semtemp._util.arrays import Array, Floats, Integers
from semtemp._util.progress import Tracker, progress
from semtemp.backends.branches import branch_logits
from semtemp.backends.protocol import LanguageModel
from semtemp.core.prompts import Prompt
from semtemp.engine.loop import Decoding, decode
from semtemp.engine.requests import Completion, Request, requests_for
from semtemp.partitioning.openings import Openings
from semtemp.partitioning.passages import Passages
from semtemp.sampling.sampler import Sampler

if TYPE_CHECKING:
    from torch import Tensor

CANDIDATES = 16
TRACE_LENGTH = 64
BATCH_SIZE = 32
PASSAGE_START = 4  # tokens read before a passage's first context
MAX_CONTEXTS = 100_000
LOGITS_AT_ONCE = 1 << 25
LOWEST_PROBABILITY = 1e-20  # keeps logarithms finite


@dataclass(frozen=True)
class Trace:
    """A text, and the likeliest candidates for each of its tokens from `start` on."""

    tokens: list[int]
    start: int
    candidates: Integers  # [T, k]
    probs: Floats  # [T, k], renormalised
    source: str  # traces with one source are not independent


def collect(
    model: LanguageModel, count: int, source: Openings | Passages, seed: int, chat: bool | None = None
) -> list[Trace]:
    """`count` traces of the model's own samples, or of as many passages as there are."""
    if isinstance(source, Passages):
        return _read(model, source, count, seed)
    if chat is None and model.tokenizer.has_chat_template:
        shares = {False: count - count // 2, True: count // 2}
    else:
        shares = {bool(chat): count}
    with progress("Sampling", count * TRACE_LENGTH) as tracker:
        return [
            trace for mode, n in shares.items() for trace in _sample(model, source, n, mode, seed, tracker)
        ]


def futures(model: LanguageModel, trace: Trace, steps: Integers) -> Iterator[tuple[Integers, "Tensor"]]:
    """Some of `steps` at a time, and the logits after each of their candidates: [steps, k, V] in float32."""
    at_once = max(1, LOGITS_AT_ONCE // (CANDIDATES * model.tokenizer.width))
    for some in np.array_split(steps, math.ceil(len(steps) / at_once)) if len(steps) else []:
        logits = branch_logits(model, trace.tokens, trace.start + some, trace.candidates[some])
        yield some, model.tokenizer.mask_padding(logits.float())


def _sample(
    model: LanguageModel, openings: Openings, count: int, chat: bool, seed: int, tracker: Tracker
) -> Iterator[Trace]:
    texts = openings.requests if chat else openings.prose
    # An empty prompt is the start token, which suits a model that lacks our words.
    prompts = [Prompt(text) for text in texts if chat or _can_read(model, text)] or [Prompt("")]
    steps: dict[int, list[tuple[Integers, Floats]]] = {}

    def note(requests: list[Request], logits: Array) -> None:
        for request, candidates, probs in zip(requests, *_likeliest(model, logits), strict=True):
            steps.setdefault(request.prompt_index, []).append((candidates, probs))
        tracker.advance(len(requests))

    requests = requests_for(islice(cycle(prompts), count), 1, seed)
    decoding = Decoding(max_tokens=TRACE_LENGTH, chat=chat, batch_size=BATCH_SIZE)
    for sample in decode(model, requests, Sampler(), decoding, note):
        if isinstance(sample, Completion):
            prompt = sample.request.prompt
            opening = model.tokenizer.encode(prompt, chat)
            candidates, probs = map(np.array, zip(*steps.pop(sample.prompt_index), strict=True))
            tracker.advance(TRACE_LENGTH - len(probs))
            source = prompt.text if len(prompts) > 1 else str(sample.prompt_index)
            yield Trace(opening + sample.token_ids, len(opening), candidates, probs, source)


def _can_read(model: LanguageModel, text: str) -> bool:
    return text in model.tokenizer.decode(model.tokenizer.backend(text)["input_ids"])


def _read(model: LanguageModel, passages: Passages, count: int, seed: int) -> list[Trace]:
    longest = min(PASSAGE_START + TRACE_LENGTH, model.context_length or math.inf)
    order = np.random.default_rng(seed).permutation(len(passages.texts))
    prompts = (Prompt(passages.texts[index], where=passages.name) for index in order)
    encoded = (model.tokenizer.encode(prompt, chat=False)[: int(longest)] for prompt in prompts)
    texts = list(islice((tokens for tokens in encoded if len(tokens) > PASSAGE_START), count))
    if not texts:
        raise ValueError(f"{passages.name} holds too little text; give some pages of it")
    with progress("Reading", sum(len(tokens) - PASSAGE_START for tokens in texts)) as tracker:
        batches = (texts[start : start + BATCH_SIZE] for start in range(0, len(texts), BATCH_SIZE))
        return [trace for batch in batches for trace in _follow(model, batch, tracker)]


def _follow(model: LanguageModel, texts: Sequence[list[int]], tracker: Tracker) -> Iterator[Trace]:
    import torch

    decoder = model.start([tokens[:PASSAGE_START] for tokens in texts])
    steps = [_likeliest(model, model.tokenizer.mask_padding(decoder.logits))]
    for position in range(PASSAGE_START, max(map(len, texts))):
        tracker.advance(sum(position < len(tokens) for tokens in texts))
        column = [
            tokens[min(position, len(tokens) - 1)] for tokens in texts
        ]  # what follows an end is dropped
        decoder.append(torch.tensor(column, device=decoder.logits.device))
        steps.append(_likeliest(model, model.tokenizer.mask_padding(decoder.logits)))
    candidates, probs = (np.stack(part, axis=1) for part in zip(*steps, strict=True))  # [B, T, k]
    for row, tokens in enumerate(texts):
        own = slice(len(tokens) - PASSAGE_START)
        yield Trace(tokens, PASSAGE_START, candidates[row, own], probs[row, own], str(tokens))


def _likeliest(model: LanguageModel, logits: "Tensor") -> tuple[Integers, Floats]:
    values, tokens = logits.topk(min(CANDIDATES, model.tokenizer.width - len(model.tokenizer.missing)))
    return tokens.numpy(force=True), values.cpu().double().softmax(-1).clamp(min=LOWEST_PROBABILITY).numpy()
