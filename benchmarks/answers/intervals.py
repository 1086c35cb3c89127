"""95% intervals, by resampling the questions. What is measured on the same questions is thereby paired."""

from collections.abc import Callable

import numpy as np

from semtemp._util.intervals import RESAMPLES


def interval(statistic: Callable[[np.ndarray], float], rows: np.ndarray, form: str = ".2f") -> str:
    """`rows` has one entry for each question."""
    resampled = np.random.default_rng(0).integers(len(rows), size=(RESAMPLES, len(rows)))
    low, high = np.percentile([statistic(rows[some]) for some in resampled], [2.5, 97.5])
    return f"{statistic(rows):{form}} ({low:{form}} to {high:{form}})"
