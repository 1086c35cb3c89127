"""What a reply needs of a step, which is small enough to wait for a slow reader."""

from dataclasses import dataclass

import numpy as np

from semtemp._util.arrays import to_numpy
from semtemp.engine.steps import UNCHANGED, FinishReason, Step

LOWEST_LOG_PROB = -9999.0  # OpenAI's stand-in for -inf, which JSON lacks

Scored = tuple[int, float]  # a token, and its log-probability under the model


@dataclass(frozen=True, slots=True)
class Piece:
    choice: int
    token: int
    text: str
    reasoning: str
    finish_reason: FinishReason | None
    reasoning_tokens: int  # of the whole choice, on its last piece
    scores: tuple[Scored, ...]  # with logprobs: the token's own, and then those of the likeliest


def piece_of(step: Step, choice: int, alternatives: int | None) -> Piece:
    scores = () if alternatives is None else _scores(step, alternatives)
    done = step.completion
    reason, thought = (done.finish_reason, done.reasoning_tokens) if done else (None, 0)
    return Piece(choice, step.id, step.text, step.reasoning, reason, thought, scores)


def _scores(step: Step, alternatives: int) -> tuple[Scored, ...]:
    log_probs = to_numpy(UNCHANGED.log_probs(step.logits), np.float32)
    count = min(alternatives, len(log_probs))
    top = np.argpartition(-log_probs, count - 1)[:count].tolist() if count else []
    tokens = [step.id, *sorted(top, key=lambda token: (-log_probs[token], token))]
    return tuple(zip(tokens, log_probs[tokens].clip(LOWEST_LOG_PROB, 0).tolist(), strict=True))
