"""semtemp inside mlx-lm's `generate`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from semtemp._util.errors import require
from semtemp.integrations._checks import check_sampler, check_tokenizer
from semtemp.sampling.sampler import Sampler

__all__ = ["generate_kwargs", "make_sampler"]

mx = require("mlx.core", "mlx")


def make_sampler(sampler: Sampler, *, tokenizer: Any = None) -> Callable[[Any], Any]:
    """mlx-lm's `sampler=`: it takes log-probabilities [..., V], and returns `sampler`'s draws [...].

    A sampler without a seed follows `mx.random.seed`. `tokenizer` is checked against the partition.
    """
    check_sampler(sampler)
    if tokenizer is not None:
        check_tokenizer(sampler, tokenizer)

    def draw(log_probs: Any) -> Any:
        rows = np.asarray(log_probs.astype(mx.float32))  # NumPy lacks bfloat16
        tokens = sampler.sample(rows, _next_generator() if sampler.seed is None else None)
        return mx.array(np.asarray(tokens, np.uint32))

    return draw


def generate_kwargs(sampler: Sampler, /, *, tokenizer: Any = None, **kwargs: Any) -> dict[str, Any]:
    """Keywords that make mlx-lm draw from exactly `sampler.log_probs` of the model's logits.

    They suit `generate`, `stream_generate` and `batch_generate`. Other keywords are merged in, and
    `logits_processors` among them run before the sampler.
    """
    if "sampler" in kwargs:
        raise ValueError("sampler= would replace semtemp's; set filters and temperatures on the Sampler")
    processors = [_widen, *(kwargs.pop("logits_processors", None) or [])]
    return {**kwargs, "logits_processors": processors, "sampler": make_sampler(sampler, tokenizer=tokenizer)}


def _widen(tokens: Any, logits: Any) -> Any:
    """mlx-lm normalises logits in their own type, and bfloat16 would round some by several percent."""
    return logits.astype(mx.float32)


def _next_generator() -> np.random.Generator:
    return np.random.default_rng(mx.random.randint(0, 2**31 - 1, [2], stream=mx.cpu).tolist())
