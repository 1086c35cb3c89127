"""The compiled entry points: the sampler's two operations on a block of contiguous rows.

Tokens from `width` on are excluded, and never read.
"""

import numpy as np
from numpy.typing import NDArray

from semtemp._util.arrays import Floats, Integers
from semtemp.sampling.kernels.cpu.categories import log_totals, temper
from semtemp.sampling.kernels.cpu.compiler import entry, inner
from semtemp.sampling.kernels.cpu.filters import survivors
from semtemp.sampling.kernels.cpu.plan import Plan
from semtemp.sampling.kernels.cpu.vectors import (
    block_maxima,
    draw,
    fill,
    log_softmax,
    maximum,
    scale_gaps,
    take,
)


@inner
def _is_filtered(plan: Plan) -> bool:
    top_k, top_p, min_p, _ = plan[3]
    return top_k > 0 or top_p < 1 or min_p > 0


@inner
def _filtered(row: Floats, maxima: Floats, plan: Plan) -> tuple[Integers, Floats]:
    """The ids of the tokens that stay, and their tempered log-probabilities up to a constant."""
    categories, _, (category_scale, token_scales, overridden), (top_k, top_p, min_p, before) = plan
    top, by_category = maximum(maxima), len(token_scales) > 2
    if before:
        ids = survivors(row, maxima, top_k, top_p, min_p, not before)
        labels = take(categories[0], ids) if by_category else categories[0]
        if len(overridden):
            overridden = np.empty(len(ids), np.uint32)
            for i in range(len(ids)):
                overridden[i] = i
        kept = np.empty(len(ids), row.dtype)
        temper(
            take(row, ids), top, (labels, labels, labels[:0]), category_scale, token_scales, overridden, kept
        )
        return ids, kept
    tempered = np.empty(len(row), row.dtype)
    if by_category or token_scales[0] == np.inf:
        temper(row, top, categories, category_scale, token_scales, overridden, tempered)
    else:  # not normalised: at a high temperature, the constant would round different logits into ties
        scale_gaps(row, top, token_scales[0], tempered)
    ids = survivors(tempered, block_maxima(tempered), top_k, top_p, min_p, by_category)
    return ids, take(tempered, ids)


@inner
def _sample_row(row: Floats, plan: Plan, first_uniform: float, second_uniform: float) -> int:
    categories, (members, starts), (category_scale, token_scales, _), _ = plan
    maxima = block_maxima(row)
    top = maximum(maxima)
    if not np.isfinite(top):
        return -1
    if _is_filtered(plan):
        ids, kept = _filtered(row, maxima, plan)
        return int(ids[draw(kept, maximum(kept), 1.0, first_uniform)])
    if len(starts) == 2:
        return draw(row, top, token_scales[0], first_uniform)
    totals = log_totals(row, top, categories, len(starts) - 1, category_scale)
    category = draw(totals, maximum(totals), category_scale, first_uniform)
    ids = members[starts[category] : starts[category + 1]]
    values = take(row, ids)
    return int(ids[draw(values, maximum(values), token_scales[category], second_uniform)])


@entry
def sample_rows(rows: Floats, width: int, plan: Plan, uniforms: Floats, tokens: Integers) -> None:
    for r in range(len(rows)):
        tokens[r] = _sample_row(rows[r, :width], plan, uniforms[r, 0], uniforms[r, 1])


@entry
def log_prob_rows(rows: Floats, width: int, plan: Plan, out: Floats, valid: NDArray[np.bool_]) -> None:
    categories, _, (category_scale, token_scales, overridden), _ = plan
    for r in range(len(rows)):
        row, result = rows[r, :width], out[r]
        maxima = block_maxima(row)
        top = maximum(maxima)
        valid[r] = np.isfinite(top)
        if not valid[r]:
            fill(result, np.nan)
        elif _is_filtered(plan):
            ids, kept = _filtered(row, maxima, plan)
            normalised = np.empty(len(ids), row.dtype)
            log_softmax(kept, maximum(kept), 1.0, normalised)
            fill(result, -np.inf)
            for i in range(len(ids)):
                result[ids[i]] = normalised[i]
        else:
            temper(row, top, categories, category_scale, token_scales, overridden, result[:width])
            fill(result[width:], -np.inf)
