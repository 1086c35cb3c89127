"""Top-n-sigma (Tang et al. 2024)."""

import numpy as np

from semtemp._util.arrays import Floats


def keep_top_sigmas(logits: Floats, sigmas: float) -> None:
    """Mask, in one row [V], what lies more than `sigmas` standard deviations below the top logit."""
    if np.isfinite(top := logits.max()):  # or else the kernel names the row
        unmasked = logits if logits.min() > -np.inf else logits[logits > -np.inf]
        logits[logits < top - sigmas * unmasked.std(dtype=np.float64)] = -np.inf
