"""Regimes as tensors on a device. They are copied there once, and the host doesn't wait for the copy."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from semtemp.sampling.kernels.regime import FLOAT32_SCALE_LIMIT, LAYOUTS_KEPT, Layout, Regime, Regimes

TABLES_KEPT = 64


class Scales(NamedTuple):
    """R is 1 where all the rows share a regime."""

    category: Tensor  # [R, 1]
    token: Tensor  # [R, K], or [R, 1] where no row has overrides
    greedy_category: bool  # whether any category scale is infinite
    greedy_token: bool


class Filters(NamedTuple):
    """Each is [R, 1], and None where no row uses it."""

    top_k: Tensor | None  # 0 is off
    largest_k: int
    top_p: Tensor | None  # 1 is off
    log_min_p: Tensor | None  # -inf is off


def upload(values: ArrayLike, dtype: torch.dtype, device: torch.device) -> Tensor:
    on_host = torch.tensor(np.asarray(values), dtype=dtype, device="cpu")
    if device.type != "cuda":
        return on_host.to(device)
    # A copy from pageable memory would wait for all the work before it.
    return on_host.pin_memory().to(device, non_blocking=True)


def widest_type(device: torch.device) -> torch.dtype:
    """The type for sums, in which a long tail of small terms isn't lost. Apple's GPUs lack float64."""
    return torch.float32 if device.type == "mps" else torch.float64


@lru_cache(maxsize=LAYOUTS_KEPT)
def layout_on(layout: Layout, device: torch.device) -> tuple[Tensor, Tensor]:
    """The labels [V], and the excluded ids."""
    return upload(layout.labels, torch.int64, device), upload(layout.excluded, torch.int64, device)


@lru_cache(maxsize=TABLES_KEPT)
def scales_on(regimes: Regimes, device: torch.device, dtype: torch.dtype) -> Scales:
    rows = _rows(regimes)
    category = np.array([[row.category_scale] for row in rows])
    token = np.array(np.broadcast_arrays(*(row.token_scales for row in rows)))
    if dtype == torch.float32:  # this changes something only on a device without float64
        category, token = (
            np.where(np.isinf(scales), scales, np.minimum(scales, FLOAT32_SCALE_LIMIT))
            for scales in (category, token)
        )
    greedy = bool(np.isinf(category).any()), bool(np.isinf(token).any())
    return Scales(upload(category, dtype, device), upload(token, dtype, device), *greedy)


@lru_cache(maxsize=2 * TABLES_KEPT)
def filters_on(regimes: Regimes, device: torch.device, width: int, before: bool) -> Filters:
    """The filters that act `before` the temperatures, or else those that act after them."""
    rows = _rows(regimes)
    acts = np.array([row.truncate_before == before for row in rows])

    def column(values: ArrayLike, off: float, dtype: torch.dtype) -> Tensor | None:
        acting = np.where(acts, values, off)
        return None if np.all(acting == off) else upload(acting[:, None], dtype, device)

    top_k = [row.top_k if row.top_k < width else 0 for row in rows]
    log_min_p = [math.log(row.min_p) if row.min_p else -math.inf for row in rows]
    return Filters(
        column(top_k, 0, torch.int64),
        int(np.max(acts * top_k)),
        column([row.top_p for row in rows], 1, widest_type(device)),
        column(log_min_p, -math.inf, widest_type(device)),
    )


def _rows(regimes: Regimes) -> tuple[Regime, ...]:
    return regimes if isinstance(regimes, tuple) else (regimes,)
