"""The two temperatures on one row. Every loop is flat, so small categories cost no more than large ones."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

from semtemp._util.arrays import Floats, Integers
from semtemp.sampling.kernels.cpu.compiler import inner, instruction
from semtemp.sampling.kernels.cpu.lone import all_totals, summed_values
from semtemp.sampling.kernels.cpu.plan import Categories, Scales
from semtemp.sampling.kernels.cpu.scalars import Number, exp, gap, log, scaled
from semtemp.sampling.kernels.cpu.vectors import fill, log_softmax, lowest_finite, maximum

CHUNK = 128  # short enough for the processor to overlap one chunk's scalar loop with the next vector loop
UNROLLED = 8
# Tokens that underflow add up to less than one rounding of a total above this.
LOWEST_ACCURATE_TOTAL = 1e-24
# A larger scale would magnify the rounding of totals that are taken from the row's maximum.
HIGHEST_QUICK_SCALE = 100.0
LOWEST_QUICK_GAP = -80.0  # its exponential is still a normal float32


@inner
def _totals(values: Floats, top: Number, categories: Categories) -> Floats:
    """Each category's sum of exp(value - top), in float64."""
    _, slots, owners, _, count = categories
    sums = np.zeros(count + len(owners))
    narrow, weights = np.empty(CHUNK, values.dtype), np.empty(CHUNK)
    for chunk in range(len(values) // CHUNK):
        start = np.uint64(chunk * CHUNK)
        for i in range(CHUNK):
            narrow[i] = exp(values[start + np.uint64(i)] - top)
        for i in range(CHUNK):
            weights[i] = narrow[i]
        for i in range(CHUNK):
            sums[slots[start + np.uint64(i)]] += weights[i]
    for i in range(len(values) // CHUNK * CHUNK, len(values)):
        sums[slots[i]] += exp(values[i] - top)
    for i in range(len(owners)):
        sums[owners[i]] += sums[count + i]
    return sums[:count]


@inner
def _tops(values: Floats, categories: Categories) -> Floats:
    """Each category's maximum. No branch: it would be a toss-up where many tokens stand alone."""
    _, slots, owners, _, count = categories
    tops = np.empty(count + len(owners), values.dtype)
    fill(tops, -np.inf)
    for group in range(len(values) // UNROLLED):
        for offset in range(UNROLLED):
            i = np.uint64(group * UNROLLED + offset)
            _raise_to(tops, slots[i], values[i])
    for j in range(len(values) // UNROLLED * UNROLLED, len(values)):
        _raise_to(tops, slots[j], values[j])
    for j in range(len(owners)):
        _raise_to(tops, owners[j], tops[count + j])
    return tops[:count]


@inner
def _raise_to(tops: Floats, slot: int, value: Number) -> None:
    top = tops[slot]
    tops[slot] = top if top > value else value


@inner
def _gaps_within(values: Floats, tops: Floats, labels: Integers, gaps: Floats) -> None:
    """Each value less its category's maximum. A sum from there never underflows."""
    for i in range(len(values)):
        gaps[i] = tops[labels[i]]
    for i in range(len(values)):
        gaps[i] = gap(values[i], gaps[i])


@inner
def _take_logs(values: Floats) -> None:
    for i in range(len(values)):
        values[i] = log(values[i])


@inner
def log_totals(values: Floats, top: Number, categories: Categories, scale: float) -> Floats:
    """Each category's logsumexp less `top`, wherever a draw at `scale` could tell; mostly in one pass."""
    count = categories[4]
    if scale <= HIGHEST_QUICK_SCALE:
        sums = _totals(values, top, categories)
        totals = np.empty(count, values.dtype)
        underflows = 0
        for c in range(count):
            totals[c] = sums[c]
            underflows += sums[c] < LOWEST_ACCURATE_TOTAL
        _take_logs(totals)
        # Only a temperature above 1 can lift a category from that far down.
        if scale >= 1 or not underflows:
            return totals
    tops, gaps = _tops(values, categories), np.empty(len(values), values.dtype)
    _gaps_within(values, tops, categories[0], gaps)
    sums = _totals(gaps, values.dtype.type(0), categories)
    for c in range(count):
        tops[c] = gap(tops[c], top) + log(values.dtype.type(sums[c]))
    return tops


@instruction
def _add_pair(_: Any, sums: Any, slot: Any, weights: Any, index: Any) -> Any:
    """Add pair `index` of the float64 `weights` to pair `slot` of `sums`, at the cost of one addition."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pair = ir.VectorType(ir.DoubleType(), 2)

        def address(array: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.gep(builder.bitcast(data, pair.as_pointer()), [arguments[array + 1]])

        total = builder.fadd(builder.load(address(0), align=16), builder.load(address(2), align=16))
        builder.store(total, address(0), align=16)
        return context.get_dummy_value()

    return numba.void(sums, numba.uint64, weights, numba.uint64), emit


@inner
def _scale_within(
    values: Floats, tops: Floats, shared: Number, categories: Categories, scales: Scales, out: Floats
) -> Floats:
    """Write each token's scaled gap to `out`. Returns for each category a pair of sums [2 * K]: of the
    exponentials of its gaps, and of its scaled gaps.

    Gaps are from `tops`. Unless it is NaN, `shared` is the top of every category that is not overridden.
    Argmax masks a whole category, tied tokens too; the caller puts the first highest one back.
    """
    labels, slots, owners, _, count = categories
    _, token_scales, overridden = scales
    narrow = values.dtype.type
    usual, passed = narrow(token_scales[-1]), 0
    sums, weights = np.zeros(2 * (count + len(owners))), np.empty(2 * CHUNK)
    gaps, tempered = np.empty(CHUNK, values.dtype), np.empty(CHUNK, values.dtype)
    for chunk in range((len(values) + CHUNK - 1) // CHUNK):
        start = np.uint64(chunk * CHUNK)
        size = min(CHUNK, len(values) - chunk * CHUNK)
        if np.isnan(shared):
            for i in range(size):
                gaps[i] = tops[labels[start + np.uint64(i)]]
            for i in range(size):
                gaps[i] = gap(values[start + np.uint64(i)], gaps[i])
        else:
            for i in range(size):
                gaps[i] = values[start + np.uint64(i)] - shared
        for i in range(size):
            out[start + np.uint64(i)] = _scaled_or_masked(gaps[i], usual)
        while passed < len(overridden) and overridden[passed] < chunk * CHUNK + size:
            token = overridden[passed]
            gaps[token - start] = gap(values[token], tops[labels[token]])
            out[token] = _scaled_or_masked(gaps[token - start], narrow(token_scales[labels[token]]))
            passed += 1
        for i in range(size):
            gaps[i] = exp(gaps[i])
        for i in range(size):
            tempered[i] = exp(out[start + np.uint64(i)])
        for i in range(size):  # a loop that has a float64 in it takes half as many tokens at a time
            weights[2 * i], weights[2 * i + 1] = gaps[i], tempered[i]
        for i in range(size):
            _add_pair(sums, slots[start + np.uint64(i)], weights, i)
    for i in range(len(owners)):
        _add_pair(sums, owners[i], sums, count + i)
    return sums


@inner
def _scaled_or_masked(gap: Number, scale: Number) -> Number:
    return scaled(gap, scale) if scale < np.inf else -scale


@inner
def _unmask_firsts(values: Floats, tops: Floats, labels: Integers, scales: Scales, out: Floats) -> None:
    """Give the first highest token of each category that argmax has masked a gap of 0. Uses up `tops`."""
    _, token_scales, overridden = scales
    everywhere = token_scales[-1] == np.inf
    for i in range(len(values) if everywhere else len(overridden)):
        token = np.uint32(i) if everywhere else overridden[i]
        if values[token] == tops[labels[token]] and values[token] > -np.inf:
            out[token], tops[labels[token]] = 0, np.inf


@inner
def shared_top(values: Floats, top: Number, count: int, scales: Scales) -> Number:
    """`top` if all the sums can be taken from it, which saves two scalar passes, and otherwise NaN.

    No token may underflow. And a category's depth below the top adds to the rounding within it, so the
    category scale must make its log-probabilities about as large as that depth does.
    """
    category_scale, token_scales, _ = scales
    steepest = max(token_scales[-1], 1.0)
    mild = count > 1 and steepest / 2 <= category_scale <= HIGHEST_QUICK_SCALE
    if mild and (np.float64(lowest_finite(values)) - top) * steepest >= LOWEST_QUICK_GAP:
        return top
    return values.dtype.type(np.nan)


@inner
def temper(
    row: Floats, top: Number, shared: Number, categories: Categories, scales: Scales, result: Floats
) -> None:
    """Write the normalised log-probabilities under the two temperatures to `result`.

    `shared` is NaN, or what `shared_top` gives.
    """
    labels, _, _, picked, count = categories
    category_scale, token_scales, overridden = scales
    if count == 1:
        log_softmax(row, top, token_scales[0], result)
        return
    values, narrow = summed_values(row, picked), row.dtype.type
    out = np.empty(len(picked), row.dtype) if len(picked) else result
    if np.isnan(shared):
        tops = _tops(values, categories)
    else:
        tops = np.empty(count, values.dtype)
        fill(tops, shared)
        for i in range(len(overridden)):
            tops[labels[overridden[i]]] = -np.inf
        for i in range(len(overridden)):
            _raise_to(tops, labels[overridden[i]], values[overridden[i]])
    sums = _scale_within(values, tops, shared, categories, scales, out)
    totals = np.empty(count, values.dtype)
    for c in range(count):
        totals[c] = sums[2 * c]
    for c in range(count):
        totals[c] = gap(tops[c], top) + log(totals[c])
    _unmask_firsts(values, tops, labels, scales, out)
    choices = all_totals(totals, row, top, picked)
    offsets, divisors = np.empty(len(choices), row.dtype), tops  # the tops are no longer needed
    log_softmax(choices, maximum(choices), category_scale, offsets)
    for c in range(count):
        divisors[c] = sums[2 * c + 1]
    for c in range(count):
        offsets[c] -= log(divisors[c] if divisors[c] > narrow(0) else narrow(1))  # 0 if all are masked
    for group in range(len(out) // UNROLLED):
        for offset in range(UNROLLED):
            token = np.uint64(group * UNROLLED + offset)
            out[token] += offsets[labels[token]]
    for j in range(len(out) // UNROLLED * UNROLLED, len(out)):
        out[j] += offsets[labels[j]]
    lone = offsets[count:]
    for j in range(len(lone)):
        result[j] = lone[j]
    for j in range(len(picked)):
        result[picked[j]] = out[j]
