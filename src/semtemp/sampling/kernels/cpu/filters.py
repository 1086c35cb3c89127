"""Top-k, top-p and min-p on one row, by finding the lowest value that stays. Nothing is sorted."""

import numpy as np

from semtemp._util.arrays import Floats, Integers
from semtemp.core.formula import TIE_ROUNDINGS
from semtemp.sampling.kernels.cpu.compiler import inner, summing
from semtemp.sampling.kernels.cpu.scalars import Number, exp
from semtemp.sampling.kernels.cpu.vectors import BLOCK, block_weights, fill, maximum, minimum, take, total

HALVINGS_BETWEEN_COMPACTIONS = 6


@summing
def _block_weight_from(values: Floats, weights: Floats, lowest: Number) -> Number:
    zero = result = values.dtype.type(0)
    for i in range(len(values)):
        weight = weights[i]
        result += weight if values[i] >= lowest else zero
    return result


@inner
def _weight_from(values: Floats, weights: Floats, lowest: Number) -> float:
    """The weight of the values that are at least `lowest`."""
    result = 0.0
    for start in range(0, len(values), BLOCK):
        result += _block_weight_from(values[start : start + BLOCK], weights[start : start + BLOCK], lowest)
    return result


@inner
def _boundary(values: Floats, weights: Floats, needed: float) -> Number:
    """The highest value that, with all above it, weighs `needed`; or else the lowest. Uses up `weights`.

    Bisects on the value with vectorised sums, and now and then drops what is outside the interval.
    """
    narrow = values.dtype.type
    candidates = np.empty(len(values), values.dtype)
    while True:
        low, high = minimum(values), maximum(values)
        if low == high:
            return low
        above = 0.0
        for _ in range(HALVINGS_BETWEEN_COMPACTIONS):
            middle = narrow(low / 2 + high / 2)
            if not low < middle <= high:
                middle = high
            weight = _weight_from(values, weights, middle)
            if weight >= needed:
                low = middle
            else:
                high, above = np.nextafter(middle, narrow(-np.inf)), weight
        needed -= above
        kept = np.uint64(0)
        for i in range(len(values)):
            if (values[i] >= low) & (values[i] <= high):
                candidates[kept], weights[kept] = values[i], weights[i]
                kept += np.uint64(1)
        if kept == 0:  # rounding has put the boundary between two values
            return low
        values, weights = candidates[:kept], weights[:kept]


@inner
def _kth_largest(values: Floats, k: int) -> Number:
    ones = np.empty(len(values), values.dtype)
    fill(ones, 1.0)
    return _boundary(values, ones, float(k))


@inner
def _ids_from(values: Floats, maxima: Floats, lowest: float, tie: float) -> Integers:
    """The ids of the finite values that are at least `lowest`, skipping the blocks that have none."""
    bound = _lowered(values, lowest, tie)
    room = 1
    for block in range(len(maxima)):
        room += BLOCK * (maxima[block] >= bound)
    ids = np.empty(room, np.uint32)
    found = np.uint64(0)
    for block in range(len(maxima)):
        if maxima[block] >= bound:
            chunk = values[block * BLOCK : (block + 1) * BLOCK]
            for i in range(len(chunk)):  # a store for every token is cheaper than a mispredicted branch
                ids[found] = block * BLOCK + i
                found += np.uint64(chunk[i] >= bound)
    return ids[:found]


@inner
def _lowered(values: Floats, lowest: float, tie: float) -> Number:
    finite = np.float64(np.finfo(values.dtype).min)
    return values.dtype.type(max(lowest - tie * (1 + abs(max(lowest, finite))), finite))


@inner
def _narrowed(values: Floats, ids: Integers, lowest: float, tie: float) -> Integers:
    bound = _lowered(values, lowest, tie)
    found = np.uint64(0)
    for i in range(len(ids)):
        token = ids[found] = ids[i]
        found += np.uint64(values[token] >= bound)
    return ids[:found]


@inner
def survivors(
    values: Floats, maxima: Floats, top_k: int, top_p: float, min_p: float, tempered: bool
) -> Integers:
    """The rising ids of the tokens that pass the filters.

    `tempered` values come from `temper`: they are normalised, and rounding may have split their ties.
    """
    slack = TIE_ROUNDINGS * np.float64(np.finfo(values.dtype).eps)
    tie = slack if tempered else 0.0
    top = maximum(maxima)
    floor = top + np.log(min_p) * (1 + slack)
    mass = 0.0
    if 0 < top_k < len(values):
        # The k highest blocks hold k tokens, so the kth token is no lower than the kth block.
        bound = np.float64(_kth_largest(maxima, top_k)) if top_k <= len(maxima) else -np.inf
        ids = _ids_from(values, maxima, bound, tie)
        if len(ids) > top_k:
            ids = _narrowed(values, ids, np.float64(_kth_largest(take(values, ids), top_k)), tie)
        if top_p < 1:
            mass = total(block_weights(take(values, ids), top, 1.0))
    elif top_p < 1:
        mass = np.exp(-np.float64(top)) if tempered else total(block_weights(values, top, 1.0))
        # All the tokens below this bound weigh less than top-p removes.
        bound = min(top + np.log((1 - top_p) * mass / len(values)), top)
        ids = _ids_from(values, maxima, max(bound, floor), tie)
    else:
        ids = _ids_from(values, maxima, floor, tie)
    if top_p < 1:
        candidates = take(values, ids)
        weights = np.empty(len(ids), values.dtype)
        for i in range(len(ids)):
            weights[i] = exp(candidates[i] - top)
        floor = max(floor, _boundary(candidates, weights, top_p * (1 - slack) * mass))
    return _narrowed(values, ids, floor, tie)
