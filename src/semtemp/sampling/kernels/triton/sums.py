"""The Triton programs that sum a row: by chunk, then by category, then whole.

Chunks and categories alike get a summary of four 32-bit fields, each of them [count] for a row.
"""

import triton
import triton.language as tl

from semtemp.sampling.kernels.triton.scalars import INFINITY, NO_INDEX, Value, gap, log_sum, scaled

TOP = tl.constexpr(0)  # the highest logit; +inf also stands for NaN
FIRST = tl.constexpr(1)  # the lowest id that has it, as the bits of an int32
MASS = tl.constexpr(2)  # the sum of exp(logit - top)
TEMPERED = tl.constexpr(3)  # the same at the token temperature
FIELDS = tl.constexpr(4)


@triton.jit
def sum_chunks(
    logits: Value,
    row_stride: Value,
    members: Value,
    owners: Value,
    token_scales: Value,
    scale_row_stride: Value,
    scale_stride: Value,
    chunks: Value,
    chunk_count: Value,
    size: tl.constexpr,
    block: tl.constexpr,
) -> None:
    # Programs of one row are neighbours in the grid, so their scattered reads share the cache.
    row = tl.program_id(1).to(tl.int64)
    chunk = tl.program_id(0) * block + tl.arange(0, block)
    inside = chunk < chunk_count
    ids = tl.load(members + chunk[:, None] * size + tl.arange(0, size)[None, :], inside[:, None], -1)
    z = tl.load(logits + row * row_stride + ids, ids >= 0).to(tl.float32)  # [block, size]
    z = tl.where(ids >= 0, tl.where(z == z, z, INFINITY), -INFINITY)
    owner = tl.load(owners + chunk, inside, 0)
    scale = tl.load(token_scales + row * scale_row_stride + owner * scale_stride)

    top = tl.max(z, 1)
    gaps = gap(z, top[:, None])
    first = tl.min(tl.where(gaps == 0, ids, NO_INDEX), 1)
    out = chunks + row * FIELDS * chunk_count + chunk
    tl.store(out + TOP * chunk_count, top, inside)
    tl.store(out + FIRST * chunk_count, first.to(tl.float32, bitcast=True), inside)
    tl.store(out + MASS * chunk_count, tl.sum(tl.exp(gaps), 1), inside)
    tl.store(out + TEMPERED * chunk_count, tl.sum(tl.exp(scaled(gaps, scale[:, None])), 1), inside)


@triton.jit
def sum_categories(
    chunks: Value,
    chunk_count: Value,
    starts: Value,
    token_scales: Value,
    scale_row_stride: Value,
    scale_stride: Value,
    categories: Value,
    count: Value,
    block: tl.constexpr,
    step: tl.constexpr,
) -> None:
    row = tl.program_id(1).to(tl.int64)
    category = tl.program_id(0) * block + tl.arange(0, block)
    inside = category < count
    start, end = tl.load(starts + category, inside, 0), tl.load(starts + category + 1, inside, 0)
    scale = tl.load(token_scales + row * scale_row_stride + category * scale_stride, inside, 1.0)
    chunks += row * FIELDS * chunk_count
    lanes = start[:, None] + tl.arange(0, step)[None, :]  # [block, step]
    longest = tl.max(end - start, 0)

    top = tl.full([block], -INFINITY, tl.float32)
    for offset in range(0, longest, step):
        tops = tl.load(chunks + TOP * chunk_count + lanes + offset, lanes + offset < end[:, None], -INFINITY)
        top = tl.maximum(top, tl.max(tops, 1))

    first = tl.full([block], NO_INDEX, tl.int32)
    mass, tempered = tl.zeros([block], tl.float64), tl.zeros([block], tl.float64)
    for offset in range(0, longest, step):
        at, present = chunks + lanes + offset, lanes + offset < end[:, None]
        gaps = gap(tl.load(at + TOP * chunk_count, present, -INFINITY), top[:, None])
        firsts = tl.load(at + FIRST * chunk_count, present, 0.0).to(tl.int32, bitcast=True)
        first = tl.minimum(first, tl.min(tl.where(gaps == 0, firsts, NO_INDEX), 1))
        terms = tl.load(at + MASS * chunk_count, present, 0.0) * tl.exp(gaps)
        mass += tl.sum(terms.to(tl.float64), 1)
        terms = tl.load(at + TEMPERED * chunk_count, present, 0.0) * tl.exp(scaled(gaps, scale[:, None]))
        tempered += tl.sum(terms.to(tl.float64), 1)

    out = categories + row * FIELDS * count + category
    tl.store(out + TOP * count, top, inside)
    tl.store(out + FIRST * count, first.to(tl.float32, bitcast=True), inside)
    tl.store(out + MASS * count, mass.to(tl.float32), inside)
    # At temperature 0 a single token has all the mass, however many are tied.
    tl.store(out + TEMPERED * count, tl.where(scale == INFINITY, 1.0, tempered.to(tl.float32)), inside)


@triton.jit
def _log_totals(categories: Value, count: Value, category: Value, top: Value) -> Value:
    """Each category's logsumexp, less the row's maximum."""
    tops = tl.load(categories + TOP * count + category, category < count, -INFINITY)
    return gap(tops, top) + log_sum(tl.load(categories + MASS * count + category, category < count, 1.0))


@triton.jit
def log_weights(
    categories: Value, count: Value, category: Value, scale: Value, top: Value, best: Value, winner: Value
) -> Value:
    """Each category's log-probability up to a constant; the `winner` has 0."""
    tempered = scaled(gap(_log_totals(categories, count, category, top), best), scale)
    others = tl.where(scale == INFINITY, -INFINITY, tl.minimum(tempered, 0.0))
    return tl.where(category == winner, 0.0, others)


@triton.jit
def sum_row(
    categories: Value, count: Value, scale: Value, block: tl.constexpr
) -> tuple[Value, Value, Value, Value]:
    """The highest logit, the highest log-total, the first category that has it, and the weights' sum."""
    lanes = tl.arange(0, block)
    top = tl.full([], -INFINITY, tl.float32)
    for start in range(0, count, block):
        tops = tl.load(categories + TOP * count + start + lanes, start + lanes < count, -INFINITY)
        top = tl.maximum(top, tl.max(tops, 0))
    best, winner = tl.full([], -INFINITY, tl.float32), tl.zeros([], tl.int32)
    for start in range(0, count, block):
        totals = _log_totals(categories, count, start + lanes, top)
        highest = tl.max(totals, 0)
        winner = tl.where(
            highest > best, start + tl.min(tl.where(totals == highest, lanes, block), 0), winner
        )
        best = tl.maximum(best, highest)
    total = tl.zeros([], tl.float64)
    for start in range(0, count, block):
        weights = tl.exp(log_weights(categories, count, start + lanes, scale, top, best, winner))
        total += tl.sum(weights.to(tl.float64), 0)
    return top, best, winner, total
