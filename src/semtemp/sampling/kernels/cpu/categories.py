"""The two temperatures on one row. Every loop is flat, so small categories cost no more than large ones."""

import numpy as np

from semtemp._util.arrays import Floats, Integers
from semtemp.sampling.kernels.cpu.compiler import inner
from semtemp.sampling.kernels.cpu.scalars import Number, exp, gap, log, scaled
from semtemp.sampling.kernels.cpu.vectors import fill, log_softmax, maximum

# Each token's category [V], each token's slot [V], and the category of each slot from K on.
# Sums go to slots: slot c < K belongs to category c, and a category may have more. See `plan.py`.
Categories = tuple[Integers, Integers, Integers]

CHUNK = 128  # short enough for the processor to overlap one chunk's scalar loop with the next vector loop
UNROLLED = 8
# Tokens that underflow add up to less than one rounding of a total above this.
LOWEST_ACCURATE_TOTAL = 1e-24
# A larger scale would magnify the rounding of totals that are taken from the row's maximum.
HIGHEST_QUICK_SCALE = 100.0


@inner
def _totals(values: Floats, top: Number, categories: Categories, count: int) -> Floats:
    """Each category's sum of exp(value - top), in float64."""
    _, slots, owners = categories
    sums = np.zeros(count + len(owners))
    weights = np.empty(CHUNK, values.dtype)
    for chunk in range(len(values) // CHUNK):
        start = np.uint64(chunk * CHUNK)
        for i in range(CHUNK):
            weights[i] = exp(values[start + np.uint64(i)] - top)
        for i in range(CHUNK):
            sums[slots[start + np.uint64(i)]] += weights[i]
    for i in range(len(values) // CHUNK * CHUNK, len(values)):
        sums[slots[i]] += exp(values[i] - top)
    for i in range(len(owners)):
        sums[owners[i]] += sums[count + i]
    return sums[:count]


@inner
def _exact_log_totals(
    values: Floats, top: Number, categories: Categories, count: int, gaps: Floats
) -> tuple[Floats, Floats, Integers]:
    """Sum each category from its own maximum, so that none underflows, and leave those gaps in `gaps`.

    Returns each category's logsumexp less `top`, its sum, and its first highest token (-1 if all masked).
    """
    labels = categories[0]
    tops, firsts = np.empty(count, values.dtype), np.empty(count, np.int32)
    for c in range(count):
        tops[c], firsts[c] = -np.inf, -1
    for group in range(len(values) // UNROLLED):
        for offset in range(UNROLLED):
            i = np.uint64(group * UNROLLED + offset)
            if values[i] > tops[labels[i]]:
                tops[labels[i]], firsts[labels[i]] = values[i], i
    for j in range(len(values) // UNROLLED * UNROLLED, len(values)):
        if values[j] > tops[labels[j]]:
            tops[labels[j]], firsts[labels[j]] = values[j], j
    _spread(tops, labels, gaps)
    for j in range(len(values)):
        gaps[j] = gap(values[j], gaps[j])
    sums = _totals(gaps, values.dtype.type(0), categories, count)
    for c in range(count):
        tops[c] = gap(tops[c], top) + log(values.dtype.type(sums[c]))
    return tops, sums, firsts


@inner
def log_totals(values: Floats, top: Number, categories: Categories, count: int, scale: float) -> Floats:
    """Each category's logsumexp less `top`, wherever a draw at `scale` could tell; mostly in one pass."""
    if scale <= HIGHEST_QUICK_SCALE:
        sums = _totals(values, top, categories, count)
        totals = np.empty(count, values.dtype)
        underflows = 0
        for c in range(count):
            totals[c] = log(values.dtype.type(sums[c]))
            underflows += sums[c] < LOWEST_ACCURATE_TOTAL
        # Only a temperature above 1 can lift a category from that far down.
        if scale >= 1 or not underflows:
            return totals
    return _exact_log_totals(values, top, categories, count, np.empty(len(values), values.dtype))[0]


@inner
def _spread(per_category: Floats, labels: Integers, out: Floats) -> None:
    for i in range(len(labels)):
        out[i] = per_category[labels[i]]


@inner
def _scale_within(gaps: Floats, scales: Floats, overridden: Integers, labels: Integers) -> None:
    """Scale the gaps by `scales[-1]`, but those of the `overridden` tokens by their own category's.

    Argmax masks a whole category, tied tokens too; the caller puts the first highest one back.
    """
    narrow = gaps.dtype.type
    own = np.empty(len(overridden), gaps.dtype)
    for i in range(len(own)):
        scale = narrow(scales[labels[overridden[i]]])
        own[i] = scaled(gaps[overridden[i]], scale) if scale < np.inf else -np.inf
    usual = narrow(scales[-1])
    if usual == np.inf:
        fill(gaps, -np.inf)
    elif usual == 0:
        for i in range(len(gaps)):
            gaps[i] = scaled(gaps[i], usual)
    else:  # in place, `scaled` compiles to masked stores, which are slow on AMD processors
        for i in range(len(gaps)):
            gaps[i] *= usual
    for i in range(len(own)):
        gaps[overridden[i]] = own[i]


@inner
def temper(
    values: Floats,
    top: Number,
    categories: Categories,
    category_scale: float,
    token_scales: Floats,
    overridden: Integers,
    out: Floats,
) -> None:
    """Write the normalised log-probabilities under the two temperatures to `out`."""
    labels, count = categories[0], len(token_scales) - 1
    if count == 1:
        log_softmax(values, top, token_scales[0], out)
        return
    totals, sums, firsts = _exact_log_totals(values, top, categories, count, out)
    offsets = np.empty(count, values.dtype)
    log_softmax(totals, maximum(totals), category_scale, offsets)
    if len(overridden) or token_scales[-1] != 1:
        _scale_within(out, token_scales, overridden, labels)
        for c in range(count):
            if firsts[c] >= 0:
                out[firsts[c]] = 0
        sums = _totals(out, values.dtype.type(0), categories, count)
    for c in range(count):
        offsets[c] -= log(values.dtype.type(max(sums[c], 1.0)))  # below 1 only if all tokens are masked
    for i in range(len(out)):
        out[i] += offsets[labels[i]]
