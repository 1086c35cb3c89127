"""The choice of a category, where the tokens that were not `picked` for the sums are categories too.

`totals` are the summed categories' logsumexp less `top`, which is the row's maximum. They come first.
"""

import numpy as np

from semtemp._util.arrays import Floats, Integers
from semtemp.sampling.kernels.cpu.compiler import inner
from semtemp.sampling.kernels.cpu.scalars import Number, gap
from semtemp.sampling.kernels.cpu.vectors import (
    BLOCK,
    block_weight,
    block_weights,
    draw,
    first_position,
    locate,
    maximum,
    take,
    total,
)


@inner
def summed_values(row: Floats, picked: Integers) -> Floats:
    return take(row, picked) if len(picked) else row


@inner
def _lone_gaps(row: Floats, top: Number, start: int, picked: Integers, passed: int, out: Floats) -> int:
    """Fill `out` with the gaps from token `start` on, and -inf for the picked, of which `passed` come before.

    Returns how many come before its end.
    """
    values = row[start : start + len(out)]
    for i in range(len(values)):
        out[i] = gap(values[i], top)
    while passed < len(picked) and picked[passed] < start + len(values):
        out[picked[passed] - start] = -np.inf
        passed += 1
    for i in range(len(values), len(out)):
        out[i] = -np.inf
    return passed


@inner
def all_totals(totals: Floats, row: Floats, top: Number, picked: Integers) -> Floats:
    """`totals` and then, if tokens were picked, one for each token of the row."""
    if not len(picked):
        return totals
    joined = np.empty(len(totals) + len(row), row.dtype)
    for c in range(len(totals)):
        joined[c] = totals[c]
    _lone_gaps(row, top, 0, picked, 0, joined[len(totals) :])
    return joined


@inner
def draw_category(
    totals: Floats, row: Floats, top: Number, picked: Integers, scale: float, uniform: float
) -> int:
    """A draw from `all_totals`, which are made a block at a time so that they stay in the cache."""
    highest, narrow = maximum(totals), row.dtype.type
    if not len(picked) or (scale == np.inf and highest >= 0):
        return draw(totals, highest, scale, uniform)
    if scale == np.inf:
        return len(totals) + first_position(row, top)
    highest, blocks = max(highest, narrow(0)), (len(row) + BLOCK - 1) // BLOCK
    weights, passed, gaps = np.empty(1 + blocks), np.zeros(1 + blocks, np.int64), np.empty(BLOCK, row.dtype)
    weights[0] = total(block_weights(totals, highest, scale))
    for block in range(blocks):
        passed[block + 1] = _lone_gaps(row, top, block * BLOCK, picked, passed[block], gaps)
        weights[block + 1] = block_weight(gaps, highest, narrow(scale))
    found, uniform = locate(weights, uniform)
    if not found:
        return draw(totals, highest, scale, uniform)
    _lone_gaps(row, top, (found - 1) * BLOCK, picked, passed[found - 1], gaps)
    return len(totals) + (found - 1) * BLOCK + draw(gaps, highest, scale, uniform)
