"""Paired bootstrap intervals."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from semtemp._util.arrays import Floats

RESAMPLES = 2000
RESAMPLES_AT_ONCE = 100


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


def resampled_means(values: ArrayLike, resamples: int = RESAMPLES) -> Floats:
    """[..., trial] to [..., 1 + resamples]: the mean without NaN, then its replicas.

    Series of one length are resampled alike, so that differences between them are paired.
    """
    series, generator = np.asarray(values, np.float64), np.random.default_rng(0)
    trials, present, filled = series.shape[-1], ~np.isnan(series), np.nan_to_num(series)

    def means(counts: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.asarray((filled @ counts.T) / (present @ counts.T))

    def block() -> Floats:
        drawn = generator.integers(trials, size=(RESAMPLES_AT_ONCE, trials))
        return np.array([np.bincount(row, minlength=trials) for row in drawn], np.float64)

    replicas = (means(block()) for _ in range(resamples // RESAMPLES_AT_ONCE))
    return np.concatenate([means(np.ones((1, trials))), *replicas], axis=-1)


def percentiles(resampled: Floats, tail: float = 0.025) -> Estimate:
    """From a figure followed by its replicas."""
    return Estimate(float(resampled[0]), *np.nanquantile(resampled[1:], [tail, 1 - tail]).tolist())


def widened(resampled: Floats, trials: int) -> Estimate | None:
    """Plain percentiles are too narrow for few trials, so these are widened as a t-interval is.

    None where there is no figure.
    """
    from scipy.special import ndtr, stdtrit

    if not np.isfinite(resampled[0]):
        return None
    tail = ndtr(math.sqrt(trials / (trials - 1)) * stdtrit(trials - 1, 0.025))
    return percentiles(resampled[np.isfinite(resampled)], tail)
