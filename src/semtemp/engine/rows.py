"""One job while it is being decoded."""

import math

import numpy as np

from semtemp._util.arrays import Array, like, to_numpy
from semtemp.backends.protocol import Backend
from semtemp.engine.requests import Job
from semtemp.engine.steps import Completion, FinishReason, Step, Token
from semtemp.engine.text import StopFilter, TextStream


class Row:
    def __init__(self, backend: Backend, job: Job, prompt: list[int]) -> None:
        self.job, self.prompt, self.tokens, self.finished = job, prompt, list[int](), False
        self.generator = np.random.default_rng(job.request.seed)
        self._limit = min(job.decoding.max_tokens, (backend.context_length or math.inf) - len(prompt))
        self._tokenizer, self._end_tokens = backend.tokenizer, backend.end_tokens
        self._stream, self._stops = TextStream(backend.tokenizer, prompt), StopFilter(job.decoding.stop)
        self._shown: list[str] = []
        self._scored: list[Token] | None = [] if job.decoding.logprobs else None

    def ruled(self, logits: Array) -> Array:
        """The logits [V] that the sampler draws from. This is the one place where rules act."""
        if not self.job.rules:
            return logits
        changed = to_numpy(logits, np.float32).copy()
        for rule in self.job.rules:
            rule.apply(self.prompt, self.tokens, changed)
        return like(changed, logits)

    def add(self, token: int, logits: Array, ruled_logits: Array) -> Step:
        self.tokens.append(token)
        ended = token in self._end_tokens
        is_last = ended or len(self.tokens) >= self._limit
        piece = ("" if ended else self._stream.add(token)) + (self._stream.flush() if is_last else "")
        is_control = ended or token in self._tokenizer.control_tokens
        name = self._tokenizer.decode([token], with_control_tokens=True) if is_control else ""
        self._shown.append(text := self._stops.add(piece, name, is_last=is_last))
        self.finished = is_last or self._stops.stopped

        step = Step(self.job, token, piece, text, logits, ruled_logits)
        if self._scored is not None:
            self._scored.append(step.token)
        if self.finished:
            reason: FinishReason = "stop" if ended or self._stops.stopped else "length"
            step.completion = Completion(
                "".join(self._shown), list(self.tokens), reason, self.job.request, self._scored
            )
        return step
