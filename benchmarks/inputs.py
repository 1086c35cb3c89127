"""The logits and partitions that the samplers are timed on."""

from functools import cache

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import semtemp

REAL_MODEL = "distilbert/distilgpt2"
TEXT = (
    "The ferry left the harbour at six on Monday morning, an hour late. Most of the 240 passengers were "
    "asleep, but Anna stood on deck and watched the town shrink behind her. She had not told anyone where "
    "she was going, and she was not sure that she knew. In her pocket was a letter from London, dated 1987."
)
NATS_BETWEEN_COPIES = 2


def logits(kind: str, batch: int, width: int) -> torch.Tensor:
    """Normal with deviation 3, or distilgpt2's. A wider real row repeats the model's, each copy lower."""
    if kind == "random":
        return torch.randn(batch, width, generator=torch.Generator().manual_seed(0)) * 3
    rows, columns = _real_logits()[-batch:], torch.arange(width)
    return (rows[:, columns % rows.shape[1]] - columns // rows.shape[1] * NATS_BETWEEN_COPIES).contiguous()


def partition(categories: int | str, width: int) -> semtemp.Partition:
    """Random categories, "most alone", "one per token", or the "default" ones of distilgpt2's tokens."""
    if categories == "default":  # as in a larger vocabulary, the further tokens stand alone
        labels = _default_labels()[:width]
        return semtemp.Partition(np.append(labels, labels.max() + 1 + np.arange(width - len(labels))))
    if categories == "most alone":  # three tokens in four, and the rest in 300 categories
        rng = np.random.default_rng(0)
        alone = rng.random(width) < 0.75
        return semtemp.Partition(np.where(alone, 300 + np.arange(width), rng.integers(0, 300, width)))
    if categories == "one per token":
        return semtemp.Partition(np.arange(width))
    return semtemp.Partition(np.random.default_rng(0).integers(0, int(categories), width))


@cache
def _default_labels() -> np.ndarray:
    return semtemp.load(REAL_MODEL).partition().labels


@cache
@torch.no_grad()
def _real_logits() -> torch.Tensor:
    tokens = AutoTokenizer.from_pretrained(REAL_MODEL)(TEXT, return_tensors="pt")
    rows = AutoModelForCausalLM.from_pretrained(REAL_MODEL)(**tokens).logits[0]
    return rows[:-1]  # the last row, which is the batch of 1, then predicts the final word
