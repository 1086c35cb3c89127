"""Figures with their intervals, as the rows that the experiments return."""

from typing import Any, TypeAlias

import numpy as np

from semtemp._util.arrays import Array, Floats
from semtemp._util.intervals import percentiles

Row: TypeAlias = dict[str, Any]


def estimate(name: str, resampled: Floats) -> Row:
    """A figure and its 95% interval, from `resampled_means` or arithmetic on such."""
    figure = percentiles(resampled)
    return {name: figure.value, f"{name}_interval": [figure.low, figure.high]}


def entropy(log_probs: Array) -> Floats:
    """In nats, along the last axis."""
    finite = np.maximum(np.asarray(log_probs), -1e4)  # 0 * log 0 counts as 0
    nats: Floats = 0.0 - (np.exp(finite) * finite).sum(axis=-1)
    return nats
