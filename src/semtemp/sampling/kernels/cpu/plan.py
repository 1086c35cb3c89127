"""A regime as the compiled code takes it: plain tuples of arrays and numbers."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from semtemp._util.arrays import Floats, Integers
from semtemp.sampling.kernels.cpu.categories import Categories
from semtemp.sampling.kernels.regime import LAYOUTS_KEPT, Layout, Regime

# Token ids by category [V], and where each category starts in them [K + 1].
Members = tuple[Integers, Integers]
# The category scale; the token scales [K + 1], whose last is the usual one; the tokens that have another.
Scales = tuple[float, Floats, Integers]
# top_k, top_p, min_p, truncate_before
Filters = tuple[int, float, float, bool]
Plan = tuple[Categories, Members, Scales, Filters]

# An addition to a sum must wait for the last one, so a category's tokens take turns among several slots.
SLOTS_SHARED_BY_SIZE = 256
SLOTS_SHARED_EVENLY = 2048
MOST_EVEN_SLOTS = 8


@dataclass(frozen=True)
class Grouping:
    categories: Categories
    members: Members
    width: int  # of a row without the excluded tokens at its end, which are cut off without a copy
    masked: Integers  # the other excluded tokens


@lru_cache(maxsize=256)
def plan(regime: Regime, width: int) -> tuple[Plan, Grouping]:
    grouping = _grouping(regime.layout, width)
    token_scales = np.broadcast_to(regime.token_scales, regime.layout.count)
    usual = np.sort(regime.token_scales)[len(regime.token_scales) // 2]  # the median
    overridden = np.empty(0, np.uint32)
    if len(regime.token_scales) > 1:
        labels = regime.layout.labels[: grouping.width]
        overridden = np.flatnonzero((token_scales != usual)[labels]).astype(np.uint32)
    scales = regime.category_scale, np.append(token_scales, usual), overridden
    filters = regime.top_k, regime.top_p, regime.min_p, regime.truncate_before
    return (grouping.categories, grouping.members, scales, filters), grouping


@lru_cache(maxsize=LAYOUTS_KEPT)
def _grouping(layout: Layout, width: int) -> Grouping:
    at_end = layout.excluded == np.arange(width - len(layout.excluded), width)
    width, masked = width - int(at_end.sum()), layout.excluded[~at_end]
    labels = layout.labels[:width].astype(np.uint32)
    members = np.argsort(labels, kind="stable").astype(np.uint32)
    sizes = np.bincount(labels, minlength=layout.count)
    starts = np.append(0, np.cumsum(sizes))

    even = np.clip(SLOTS_SHARED_EVENLY // layout.count, 1, MOST_EVEN_SLOTS)
    spares = np.maximum(even, sizes * SLOTS_SHARED_BY_SIZE // width) - 1
    turns = np.empty(len(labels), np.int64)
    turns[members] = np.arange(len(labels)) - starts[labels[members]]
    turns %= spares[labels] + 1
    spares_before = layout.count + np.cumsum(spares) - spares
    slots = np.where(turns == 0, labels, spares_before[labels] + turns - 1).astype(np.uint32)
    owners = np.repeat(np.arange(layout.count, dtype=np.uint32), spares)
    return Grouping((labels, slots, owners), (members, starts), width, masked)
