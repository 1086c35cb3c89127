"""A regime as the compiled code takes it: one record of numbers and of the addresses of arrays."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from semtemp._util.arrays import Floats, Integers
from semtemp.sampling.kernels.regime import LAYOUTS_KEPT, Layout, Regime

# A token that stands alone needs no sum. Where most do, and have the last categories in the order of their
# ids as in the built-in partition, only the other tokens are picked out of a row and summed.

# The summed tokens' categories [S] and slots [S], the category of each spare slot, the summed tokens' ids
# (none if S = V), and the number C of their categories.
# Sums go to slots: slot c < C belongs to category c, and a category may have spare ones.
Categories = tuple[Integers, Integers, Integers, Integers, int]
# Each token's category [V], token ids by category [V], and where each category starts in them [K + 1].
Members = tuple[Integers, Integers, Integers]
# The category scale; the token scales [K + 1], or [1] if all share the last, which is the usual one;
# and the rising places, among the summed tokens, of those that have another.
Scales = tuple[float, Floats, Integers]
# top_k, top_p, min_p, truncate_before
Filters = tuple[int, float, float, bool]
Plan = tuple[Categories, Members, Scales, Filters]
# The record. Each array is its address and its length.
ARRAYS = (
    "labels",
    "slots",
    "owners",
    "picked",
    "all_labels",
    "members",
    "starts",
    "token_scales",
    "overridden",
)
RECORD = np.dtype(
    [(name, np.int64, 2) for name in ARRAYS]
    + [("count", "i8"), ("category_scale", "f8")]
    + [("top_k", "i8"), ("top_p", "f8"), ("min_p", "f8"), ("before", "i8")]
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
    labels, slots, owners, picked, count = grouping.categories
    token_scales, overridden = regime.token_scales.astype(np.float64), np.empty(0, np.uint32)
    if len(token_scales) > 1:
        usual = np.sort(token_scales)[len(token_scales) // 2]  # the median
        overridden = np.flatnonzero((token_scales != usual)[labels]).astype(np.uint32)
        token_scales = np.append(token_scales, usual)
    arrays = labels, slots, owners, picked, *grouping.members, token_scales, overridden
    numbers = regime.category_scale, regime.top_k, regime.top_p, regime.min_p, regime.truncate_before
    record = np.array([(*((array.ctypes.data, len(array)) for array in arrays), count, *numbers)], RECORD)
    return Packed(record.ctypes.data, grouping, (record, *arrays))


@lru_cache(maxsize=LAYOUTS_KEPT)
def _grouping(layout: Layout, width: int) -> Grouping:
    at_end = layout.excluded == np.arange(width - len(layout.excluded), width)
    width, masked = width - int(at_end.sum()), layout.excluded[~at_end]
    labels = layout.labels[:width].astype(np.uint32)
    members = np.argsort(labels, kind="stable").astype(np.uint32)
    sizes = np.bincount(labels, minlength=layout.count)
    starts = np.append(0, np.cumsum(sizes)).astype(np.int64)

    count = _summed_categories(members, starts)
    picked = np.flatnonzero(labels < count).astype(np.uint32)
    summed = labels[picked]
    categories = summed, *_slots(summed, count), picked if count < layout.count else picked[:0], count
    return Grouping(categories, (labels, members, starts), width, masked)


def _summed_categories(members: Integers, starts: Integers) -> int:
    """The categories from this one on hold one token each, with rising ids; or else it is their number."""
    shared = np.flatnonzero(np.diff(starts) > 1)
    falls = np.flatnonzero(members[1:] < members[:-1])
    first_rising = np.searchsorted(starts, falls.max(initial=0) + 1)
    count = max(2, shared.max(initial=0) + 1, first_rising)  # one category would be taken for no partition
    return int(count) if count < len(starts) and 0 < 2 * starts[count] < len(members) else len(starts) - 1


def _slots(labels: Integers, count: int) -> tuple[Integers, Integers]:
    """Each token's slot, and the category of each spare one."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels, minlength=count)
    even = np.clip(SLOTS_SHARED_EVENLY // count, 1, MOST_EVEN_SLOTS)
    spares = np.maximum(even, sizes * SLOTS_SHARED_BY_SIZE // max(len(labels), 1)) - 1
    turns = np.empty(len(labels), np.int64)
    turns[order] = np.arange(len(labels)) - (np.cumsum(sizes) - sizes)[labels[order]]
    turns %= spares[labels] + 1
    spares_before = count + np.cumsum(spares) - spares
    slots = np.where(turns == 0, labels, spares_before[labels] + turns - 1).astype(np.uint32)
    return slots, np.repeat(np.arange(count, dtype=np.uint32), spares)
