"""Vectorised passes over one row.

Loops run from 0 over a slice, and ids are unsigned: an index that might be negative costs a check that
stops vectorisation.
"""

import numpy as np

from semtemp._util.arrays import Floats, Integers
from semtemp.sampling.kernels.cpu.compiler import inner, summing
from semtemp.sampling.kernels.cpu.scalars import Number, exp, gap, rank, scaled, unrank

BLOCK = 256


@inner
def maximum(values: Floats) -> Number:
    """The largest value, or +inf if one is NaN."""
    highest = rank(values[0])
    for i in range(len(values)):
        highest = max(highest, rank(values[i]))
    return unrank(highest)


@inner
def minimum(values: Floats) -> Number:
    lowest = rank(values[0])
    for i in range(len(values)):
        lowest = min(lowest, rank(values[i]))
    return unrank(lowest)


@inner
def lowest_finite(values: Floats) -> Number:
    """The lowest value that is not -inf."""
    narrow = values.dtype.type
    lowest = rank(narrow(np.inf))
    for i in range(len(values)):
        lowest = min(lowest, rank(values[i] if values[i] > narrow(-np.inf) else narrow(np.inf)))
    return unrank(lowest)


@inner
def block_maxima(values: Floats) -> Floats:
    maxima = np.empty((len(values) + BLOCK - 1) // BLOCK, values.dtype)
    for block in range(len(maxima)):
        maxima[block] = maximum(values[block * BLOCK : (block + 1) * BLOCK])
    return maxima


@inner
def first_position(values: Floats, wanted: Number) -> int:
    for i in range(len(values)):
        if values[i] == wanted:
            return i
    return -1


@inner
def take(values: Floats | Integers, ids: Integers) -> Number:
    taken = np.empty(len(ids), values.dtype)
    for i in range(len(ids)):
        taken[i] = values[ids[i]]
    return taken


@inner
def fill(values: Floats, value: Number) -> None:
    for i in range(len(values)):
        values[i] = value


@summing
def block_weight(block: Floats, top: Number, scale: Number) -> Number:
    total = block.dtype.type(0)
    for i in range(len(block)):
        total += exp(scaled(gap(block[i], top), scale))
    return total


@inner
def block_weights(values: Floats, top: Number, scale: float) -> Floats:
    """Each block's sum of exp((value - top) * scale). Blocks are then added in float64, losing no tail."""
    weights = np.empty((len(values) + BLOCK - 1) // BLOCK)
    for block in range(len(weights)):
        chunk = values[block * BLOCK : (block + 1) * BLOCK]
        weights[block] = block_weight(chunk, top, values.dtype.type(scale))
    return weights


@inner
def total(weights: Floats) -> float:
    result = 0.0
    for i in range(len(weights)):
        result += weights[i]
    return result


@inner
def locate(weights: Floats, uniform: float) -> tuple[int, float]:
    """The index at which `uniform` falls among the weights, never one of weight 0, and where within it."""
    remaining, found = uniform * total(weights), 0
    for i in range(len(weights)):
        if weights[i] > 0:
            if remaining < weights[i]:
                return i, remaining / weights[i]
            remaining -= weights[i]
            found = i
    return found, 1.0


@inner
def draw(values: Floats, top: Number, scale: float, uniform: float) -> int:
    """An index drawn from softmax(values * scale), whose maximum is `top`."""
    if scale == np.inf:
        return first_position(values, top)
    block, uniform = locate(block_weights(values, top, scale), uniform)
    chunk = values[block * BLOCK : (block + 1) * BLOCK]
    weights = np.empty(len(chunk))
    for i in range(len(chunk)):
        weights[i] = exp(scaled(gap(chunk[i], top), values.dtype.type(scale)))
    return block * BLOCK + locate(weights, uniform)[0]


@inner
def scale_gaps(values: Floats, top: Number, scale: float, out: Floats) -> None:
    for i in range(len(values)):
        out[i] = scaled(gap(values[i], top), values.dtype.type(scale))


@inner
def log_softmax(values: Floats, top: Number, scale: float, out: Floats) -> None:
    """log_softmax(values * scale), whose maximum is `top`."""
    if scale == np.inf:
        first = first_position(values, top)
        fill(out, -np.inf)
        out[first] = 0
        return
    offset = values.dtype.type(np.log(total(block_weights(values, top, scale))))
    for i in range(len(out)):
        out[i] = scaled(gap(values[i], top), values.dtype.type(scale)) - offset
