"""A regime as the compiled code takes it: one record of numbers and of the addresses of arrays."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from semtemp._util.arrays import Floats, Integers
from semtemp.sampling.kernels.regime import LAYOUTS_KEPT, Layout, Regime

# Each token's category [V], each token's slot [V], and the category of each slot from K on.
# Sums go to slots: slot c < K belongs to category c, and a category may have more.
Categories = tuple[Integers, Integers, Integers]
# Token ids by category [V], and where each category starts in them [K + 1].
Members = tuple[Integers, Integers]
# The category scale; the token scales [K + 1], or [1] if all share the last, which is the usual one;
# and the rising ids of the tokens that have another.
Scales = tuple[float, Floats, Integers]
# top_k, top_p, min_p, truncate_before
Filters = tuple[int, float, float, bool]
Plan = tuple[Categories, Members, Scales, Filters]
# The record. Each array is its address and its length.
ARRAYS = ("labels", "slots", "owners", "members", "starts", "token_scales", "overridden")
RECORD = np.dtype(
    [(name, np.int64, 2) for name in ARRAYS]
    + [("category_scale", "f8"), ("top_k", "i8"), ("top_p", "f8"), ("min_p", "f8"), ("before", "i8")]
)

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


@dataclass(frozen=True)
class Packed:
    """Compiled code may read the record at `address` for as long as this is held."""

    address: int
    grouping: Grouping
    arrays: tuple[object, ...]


@lru_cache(maxsize=256)
def plan(regime: Regime, width: int) -> Packed:
    grouping = _grouping(regime.layout, width)
    token_scales, overridden = regime.token_scales.astype(np.float64), np.empty(0, np.uint32)
    if len(token_scales) > 1:
        usual = np.sort(token_scales)[len(token_scales) // 2]  # the median
        labels = regime.layout.labels[: grouping.width]
        overridden = np.flatnonzero((token_scales != usual)[labels]).astype(np.uint32)
        token_scales = np.append(token_scales, usual)
    arrays = *grouping.categories, *grouping.members, token_scales, overridden
    numbers = regime.category_scale, regime.top_k, regime.top_p, regime.min_p, regime.truncate_before
    record = np.array([(*((array.ctypes.data, len(array)) for array in arrays), *numbers)], RECORD)
    return Packed(record.ctypes.data, grouping, (record, *arrays))


@lru_cache(maxsize=LAYOUTS_KEPT)
def _grouping(layout: Layout, width: int) -> Grouping:
    at_end = layout.excluded == np.arange(width - len(layout.excluded), width)
    width, masked = width - int(at_end.sum()), layout.excluded[~at_end]
    labels = layout.labels[:width].astype(np.uint32)
    members = np.argsort(labels, kind="stable").astype(np.uint32)
    sizes = np.bincount(labels, minlength=layout.count)
    starts = np.append(0, np.cumsum(sizes)).astype(np.int64)

    even = np.clip(SLOTS_SHARED_EVENLY // layout.count, 1, MOST_EVEN_SLOTS)
    spares = np.maximum(even, sizes * SLOTS_SHARED_BY_SIZE // width) - 1
    turns = np.empty(len(labels), np.int64)
    turns[members] = np.arange(len(labels)) - starts[labels[members]]
    turns %= spares[labels] + 1
    spares_before = layout.count + np.cumsum(spares) - spares
    slots = np.where(turns == 0, labels, spares_before[labels] + turns - 1).astype(np.uint32)
    owners = np.repeat(np.arange(layout.count, dtype=np.uint32), spares)
    return Grouping((labels, slots, owners), (members, starts), width, masked)
