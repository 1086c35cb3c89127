"""Attention over one pool of keys and values, for the new tokens of many sequences laid end to end.

Each token that has been read has a cell in the pool, and a sequence is the list of its tokens' cells. So a
fork copies nothing, and no sequence is padded to the length of a much longer one.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from semtemp._util.arrays import Integers

NAME = "semtemp"
# Fetching a cell costs as much as this many queries' attention to it.
FETCH_COST = 12
SHORT = 64  # sequences up to this length are padded to each other

# The kind of each layer, if they differ, and the window of those that slide.
Sliding: TypeAlias = tuple[Sequence[str] | None, int | None]


@dataclass(frozen=True)
class Piece:
    """A sequence's part in a pass: the last `new` of its `cells`, from the place `start` in the pass."""

    cells: Integers
    new: int
    start: int


class Pass:
    """What one forward pass attends to. `pools` has a tensor [cell, head, key and value] for each layer."""

    def __init__(self, pieces: Sequence[Piece], pools: list[Tensor], capacity: int, sliding: Sliding) -> None:
        self._pieces, self._pools, self._capacity, self._sliding = pieces, pools, capacity, sliding
        self._layer = 0
        self._plans: dict[torch.device, _Plan] = {}  # a model's layers may lie on several

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, options: Any) -> Tensor:
        """From [1, head, token, size] each, to [1, token, head, size]."""
        if (plan := self._plans.get(query.device)) is None:
            plan = self._plans[query.device] = _Plan(self._pieces, self._capacity, query.device)
        pool = self._pool(plan.new, torch.cat([key, value], -1)[0].transpose(0, 1))
        window, queries = self._window(module, options), query[0].transpose(0, 1)
        if plan.is_in_order:
            return plan.blocks[0].attend(queries, pool, window, options)[None]
        parts = [
            block.attend(queries.index_select(0, block.queries), pool, window, options)
            for block in plan.blocks
        ]
        return torch.cat(parts).index_select(0, plan.order)[None]

    def _pool(self, cells: Tensor, entries: Tensor) -> Tensor:
        """The next layer's pool, with the new tokens' entries in it."""
        layer, self._layer = self._layer, self._layer + 1
        if layer == len(self._pools):
            self._pools.append(entries[:0])
        if len(pool := self._pools[layer]) < self._capacity:
            grown = entries.new_empty(self._capacity, *entries.shape[1:])
            grown[: len(pool)] = pool
            pool = self._pools[layer] = grown
        return pool.index_copy_(0, cells, entries)

    def _window(self, module: Any, options: Any) -> int | None:
        if "sliding_window" in options:
            return options["sliding_window"] or None
        kinds, window = self._sliding
        return None if not window or (kinds and kinds[module.layer_idx] != "sliding_attention") else window


class _Plan:
    """The cells of a pass's new tokens, and the blocks that attend, on one device."""

    def __init__(self, pieces: Sequence[Piece], capacity: int, device: torch.device) -> None:
        self.new = torch.from_numpy(np.concatenate([one.cells[-one.new :] for one in pieces])).to(device)
        alike: defaultdict[tuple[int, int], list[_Group]] = defaultdict(list)
        for group in _groups(pieces, capacity):
            alike[(group.queries - 1).bit_length(), max(len(group.cells), SHORT).bit_length()].append(group)
        self.blocks = [_Block(groups, capacity, device) for groups in alike.values()]
        places = np.concatenate([block.places.ravel() for block in self.blocks])
        # Padding repeats a place, and the first of each is the true one.
        order = np.unique(places, return_index=True)[1]
        self.is_in_order = len(self.blocks) == 1 and np.array_equal(places, np.arange(len(order)))
        self.order = torch.from_numpy(order).to(device)


@dataclass
class _Group:
    """Pieces that have so much in common that all their cells are fetched together."""

    pieces: list[Piece]
    cells: Integers
    queries: int


def _groups(pieces: Sequence[Piece], capacity: int) -> list[_Group]:
    groups: list[_Group] = []
    # In this order, sequences with a beginning in common are neighbours.
    for piece in sorted(pieces, key=lambda piece: piece.cells.tobytes()):
        if groups and (last := groups[-1]).cells[0] == piece.cells[0]:
            is_there = np.zeros(capacity, np.bool_)
            is_there[last.cells] = True
            more = piece.cells[~is_there[piece.cells]]
            apart = (FETCH_COST + last.queries) * len(last.cells) + (FETCH_COST + piece.new) * len(
                piece.cells
            )
            if (FETCH_COST + last.queries + piece.new) * (len(last.cells) + len(more)) < apart:
                groups[-1] = _Group(
                    [*last.pieces, piece], np.append(last.cells, more), last.queries + piece.new
                )
                continue
        groups.append(_Group([piece], piece.cells, piece.new))
    return groups


class _Block:
    """Groups of about one size, padded to the largest and computed as a batch."""

    def __init__(self, groups: Sequence[_Group], capacity: int, device: torch.device) -> None:
        height, width = max(one.queries for one in groups), max(len(one.cells) for one in groups)
        self.places, cells = (
            np.empty((len(groups), height), np.int64),
            np.empty((len(groups), width), np.int64),
        )
        # [group, query, cell]: how many tokens back the cell is, or below 0 if the query can't see it.
        distances, columns = np.full((len(groups), height, width), -1, np.int32), np.empty(capacity, np.int64)
        for at, group in enumerate(groups):
            cells[at], self.places[at], row = group.cells[0], group.pieces[0].start, 0
            cells[at, : len(group.cells)], columns[group.cells] = group.cells, np.arange(len(group.cells))
            for piece in group.pieces:
                positions, rows = np.arange(len(piece.cells), dtype=np.int32), slice(row, row + piece.new)
                distances[at][rows, columns[piece.cells]] = positions[-piece.new :, None] - positions
                self.places[at, rows], row = piece.start + np.arange(piece.new), rows.stop
            distances[at, row:, 0] = 0  # a query that sees nothing would give NaN
        self.queries, self._distances = (
            torch.from_numpy(x).to(device) for x in (self.places.ravel(), distances)
        )
        self._nearest, self._farthest = distances.min(), distances.max()
        is_run = (np.diff(flat := cells.ravel()) == 1).all()  # which needs no copy
        self._cells = slice(flat[0], flat[-1] + 1) if is_run else torch.from_numpy(flat).to(device)
        self._masks: dict[tuple[int | None, int], Tensor | None] = {}

    def attend(self, queries: Tensor, pool: Tensor, window: int | None, options: Any) -> Tensor:
        """[group * query, head, size], both ways."""
        (count, height, width), (_, heads, size), shared = self._distances.shape, queries.shape, pool.shape[1]
        fetched = pool[self._cells] if isinstance(self._cells, slice) else pool.index_select(0, self._cells)
        keys, values = fetched.view(count, width, shared, -1).transpose(1, 2).tensor_split([size], -1)
        # The heads that share their keys count as further queries of one head.
        stacked = queries.reshape(count, height, shared, -1, size).transpose(1, 2).flatten(2, 3)
        mask, scale = self._mask(window, heads // shared, queries.dtype), options.get("scaling")
        cap, sinks = options.get("softcap"), options.get("s_aux")
        if cap is None and sinks is None:
            result = torch.nn.functional.scaled_dot_product_attention(
                stacked, keys, values, mask, scale=scale
            )
        else:
            scores = (stacked @ keys.mT).float() * (scale or size**-0.5)
            scores = (scores if cap is None else (scores / cap).tanh() * cap) + (0 if mask is None else mask)
            totals = scores.logsumexp(-1, keepdim=True)
            if sinks is not None:  # each takes its share of the attention, and adds nothing
                totals = totals.logaddexp(sinks.view(shared, -1).repeat(1, height)[..., None].float())
            result = (scores - totals).exp().to(values.dtype) @ values
        return result.reshape(count, shared, height, -1).transpose(1, 2).reshape(count * height, heads, -1)

    def _mask(self, window: int | None, repeats: int, dtype: torch.dtype) -> Tensor | None:
        if (window, repeats) not in self._masks:
            hidden = (self._distances < 0) | (self._distances >= (reach := window or 2**31 - 1))
            mask = torch.where(hidden, -math.inf, 0).to(dtype).repeat_interleave(repeats, 1)[:, None]
            self._masks[window, repeats] = mask if self._nearest < 0 or self._farthest >= reach else None
        return self._masks[window, repeats]


CURRENT: ContextVar[Pass] = ContextVar("the pass under way")


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any = None, **options: Any
) -> tuple[Tensor, None]:
    if attention_mask is not None:
        raise ValueError("this model makes a mask of its own")
    return CURRENT.get().attend(module, query, key, value, options), None


AttentionInterface.register(NAME, _attend)
