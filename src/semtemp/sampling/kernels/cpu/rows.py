"""The compiled entry points: the sampler's two operations on a block of contiguous rows.

An entry point takes sizes and addresses. Tokens from `width` on are excluded, and never read.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.np.numpy_support import carray

from semtemp._util.arrays import Floats, Integers
from semtemp.sampling.kernels.cpu.categories import log_totals, shared_top, temper
from semtemp.sampling.kernels.cpu.compiler import inner, instruction, linked
from semtemp.sampling.kernels.cpu.filters import survivors
from semtemp.sampling.kernels.cpu.lone import draw_category, summed_values
from semtemp.sampling.kernels.cpu.machine import target_machine
from semtemp.sampling.kernels.cpu.plan import RECORD, Plan
from semtemp.sampling.kernels.cpu.scalars import Number
from semtemp.sampling.kernels.cpu.vectors import (
    BLOCK,
    block_maxima,
    draw,
    fill,
    log_softmax,
    maximum,
    scale_gaps,
    take,
)

MANY_CATEGORIES = 4096  # above this, it pays to leave out those in which no token passed the filters


@instruction
def _pointer(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.voidptr(numba.int64), emit


@inner
def _ids(field: Integers) -> Any:
    return carray(_pointer(field[0]), field[1], np.uint32)


@inner
def _unpack(address: int) -> Plan:
    record = carray(_pointer(address), 1, RECORD)[0]
    starts = carray(_pointer(record.starts[0]), record.starts[1], np.int64)
    token_scales = carray(_pointer(record.token_scales[0]), record.token_scales[1], np.float64)
    return (
        (_ids(record.labels), _ids(record.slots), _ids(record.owners), _ids(record.picked), record.count),
        (_ids(record.all_labels), _ids(record.members), starts),
        (record.category_scale, token_scales, _ids(record.overridden)),
        (record.top_k, record.top_p, record.min_p, record.before != 0),
    )


@inner
def _renumber(labels: Integers, count: int, token_scales: Floats) -> tuple[int, Floats]:
    """Number the categories in `labels` from 0, in order and in place. Returns their count and scales."""
    present = np.zeros((count + BLOCK - 1) // BLOCK * BLOCK, np.uint8)
    blocks = np.zeros(len(present) // BLOCK, np.uint8)
    for i in range(len(labels)):
        present[labels[i]] = blocks[labels[i] // BLOCK] = 1
    numbers, scales, found = np.empty(count, np.uint32), np.empty(len(labels) + 1), 0
    for block in range(len(blocks)):
        for c in range(block * BLOCK, (block + blocks[block]) * BLOCK):
            if present[c]:
                numbers[c], scales[found] = found, token_scales[min(c, len(token_scales) - 1)]
                found += 1
    for i in range(len(labels)):
        labels[i] = numbers[labels[i]]
    scales[found] = token_scales[-1]
    return found, scales[: found + 1]


@inner
def _filtered(row: Floats, maxima: Floats, plan: Plan) -> tuple[Integers, Floats]:
    """The ids of the tokens that stay, and their tempered log-probabilities up to a constant."""
    categories, (labels, _, starts), scales, (top_k, top_p, min_p, before) = plan
    category_scale, token_scales, overridden = scales
    top, count = maximum(maxima), len(starts) - 1
    by_category = count > 1
    own_tops = row.dtype.type(np.nan)  # a filter must find the ties, which a shared top would round apart
    if before:
        ids = survivors(row, maxima, top_k, top_p, min_p, not before)
        labels = take(labels, ids) if by_category else labels
        if count > MANY_CATEGORIES:
            count, token_scales = _renumber(labels, count, token_scales)
        if len(overridden):
            overridden = np.empty(len(ids), np.uint32)
            for i in range(len(ids)):
                overridden[i] = i
        kept = np.empty(len(ids), row.dtype)
        scales = category_scale, token_scales, overridden
        temper(take(row, ids), top, own_tops, (labels, labels, labels[:0], labels[:0], count), scales, kept)
        return ids, kept
    tempered = np.empty(len(row), row.dtype)
    if by_category or token_scales[0] == np.inf:
        temper(row, top, own_tops, categories, scales, tempered)
    else:  # not normalised: at a high temperature, the constant would round different logits into ties
        scale_gaps(row, top, token_scales[0], tempered)
    ids = survivors(tempered, block_maxima(tempered), top_k, top_p, min_p, by_category)
    return ids, take(tempered, ids)


@inner
def _sample(row: Floats, plan: Plan, first_uniform: float, second_uniform: float) -> int:
    categories, (_, members, starts), (category_scale, token_scales, _), _ = plan
    top = maximum(row)
    if not np.isfinite(top):
        return -1
    if len(starts) == 2:
        return draw(row, top, token_scales[0], first_uniform)
    _, _, _, picked, count = categories
    totals = log_totals(summed_values(row, picked), top, categories, category_scale)
    category = draw_category(totals, row, top, picked, category_scale, first_uniform)
    if category >= count:  # a lone token
        return category - count
    ids = members[starts[category] : starts[category + 1]]
    values, scale = take(row, ids), token_scales[min(category, len(token_scales) - 1)]
    return int(ids[draw(values, maximum(values), scale, second_uniform)])


@inner
def _filtered_sample(row: Floats, plan: Plan, uniform: float, _: float) -> int:
    maxima = block_maxima(row)
    if not np.isfinite(maximum(maxima)):
        return -1
    ids, kept = _filtered(row, maxima, plan)
    return int(ids[draw(kept, maximum(kept), 1.0, uniform)])


@inner
def _log_probs(row: Floats, plan: Plan, out: Floats) -> bool:
    top = maximum(row)
    if not np.isfinite(top):
        return False
    categories, _, scales, _ = plan
    temper(row, top, shared_top(row, top, categories[4], scales), categories, scales, out[: len(row)])
    fill(out[len(row) :], -np.inf)
    return True


@inner
def _filtered_log_probs(row: Floats, plan: Plan, out: Floats) -> bool:
    maxima = block_maxima(row)
    if not np.isfinite(maximum(maxima)):
        return False
    ids, kept = _filtered(row, maxima, plan)
    normalised = np.empty(len(ids), row.dtype)
    log_softmax(kept, maximum(kept), 1.0, normalised)
    fill(out, -np.inf)
    for i in range(len(ids)):
        out[ids[i]] = normalised[i]
    return True


def _sample_rows(of_row: Callable[..., int], dtype: Number) -> Callable[..., None]:
    def entry(batch: int, stride: int, width: int, record: int, logits: int, numbers: int, ids: int) -> None:
        rows, plan = carray(_pointer(logits), (batch, stride), dtype), _unpack(record)
        uniforms = carray(_pointer(numbers), (batch, 2), np.float64)
        tokens = carray(_pointer(ids), batch, np.int64)
        for r in range(batch):
            tokens[r] = of_row(rows[r, :width], plan, uniforms[r, 0], uniforms[r, 1])

    return entry


def _log_prob_rows(of_row: Callable[..., bool], dtype: Number) -> Callable[..., None]:
    def entry(batch: int, stride: int, width: int, record: int, logits: int, out: int, marks: int) -> None:
        rows, plan = carray(_pointer(logits), (batch, stride), dtype), _unpack(record)
        results = carray(_pointer(out), (batch, stride), dtype)
        valid = carray(_pointer(marks), batch, np.bool_)
        for r in range(batch):
            valid[r] = of_row(rows[r, :width], plan, results[r])
            if not valid[r]:
                fill(results[r], np.nan)

    return entry


def entry_for(operation: str, dtype: str) -> Callable[..., None]:
    number = np.dtype(dtype).type
    return {
        "sample": _sample_rows(_sample, number),
        "filtered_sample": _sample_rows(_filtered_sample, number),
        "log_probs": _log_prob_rows(_log_probs, number),
        "filtered_log_probs": _log_prob_rows(_filtered_log_probs, number),
    }[operation]


def machine_code(operation: str, dtype: str) -> bytes:
    """An entry point and all that it calls, as an object file."""
    return bytes(target_machine().emit_object(linked(entry_for(operation, dtype))))
