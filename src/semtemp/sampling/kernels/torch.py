"""The kernel for any torch device. Nothing here reads a tensor's value on the host."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from semtemp._util.arrays import Floats
from semtemp.core.formula import TIE_ROUNDINGS
from semtemp.sampling.kernels.regime import Regimes, first_of
from semtemp.sampling.kernels.tables import Filters, filters_on, layout_on, scales_on, upload, widest_type

# Rows are taken in blocks of about this many logits, which bounds the working memory.
TOKENS_PER_BLOCK = 1 << 24
MAX_ROWS = 65_535  # CUDA's limit on the second axis of a grid, for a `Temper` that launches one

# Valid logits [B, V] to their log-probabilities under two temperatures, up to a constant near 0.
Temper = Callable[[Tensor, Regimes], Tensor]


def sample(logits: Tensor, regimes: Regimes, uniforms: Floats, temper: Temper | None = None) -> Tensor:
    """`temper` lets another kernel borrow the filters and the draw."""
    on_device = upload(uniforms[:, :1], widest_type(logits.device), logits.device)
    blocks = _blocks(logits, regimes)
    return torch.cat([_draw(*_log_probs(logits[rows], own, temper), on_device[rows]) for rows, own in blocks])


def log_probs(logits: Tensor, regimes: Regimes, temper: Temper | None = None) -> tuple[Tensor, Tensor]:
    blocks = _blocks(logits, regimes)
    results, valid = zip(*(_log_probs(logits[rows], own, temper) for rows, own in blocks), strict=True)
    result = results[0] if len(results) == 1 else torch.cat(results)
    return result.to(_working_type(logits)), torch.cat(valid)


def _blocks(logits: Tensor, regimes: Regimes) -> Iterator[tuple[slice, Regimes]]:
    step = min(max(1, TOKENS_PER_BLOCK // logits.shape[1]), MAX_ROWS)
    for start in range(0, max(1, len(logits)), step):
        rows = slice(start, start + step)
        yield rows, regimes[rows] if isinstance(regimes, tuple) else regimes


def _working_type(logits: Tensor) -> torch.dtype:
    narrow = logits.is_floating_point() and logits.itemsize <= 4
    return torch.float32 if narrow else widest_type(logits.device)


def _log_probs(logits: Tensor, regimes: Regimes, temper: Temper | None) -> tuple[Tensor, Tensor]:
    regime, device, width = first_of(regimes), logits.device, logits.shape[1]
    z = logits.to(widest_type(device) if regime.needs_float64 else _working_type(logits))
    _, excluded = layout_on(regime.layout, device)
    if len(excluded):
        z = z.index_fill(1, excluded, -math.inf)
    valid = z.amax(1).isfinite()
    z = z.where(valid[:, None], 0.0)  # NaN must not reach an index
    z = _truncate(z, filters_on(regimes, device, width, before=True), exact=True)
    if regime.layout.count == 1:
        scales = scales_on(regimes, device, z.dtype)
        z = _scaled_row(z, scales.token, scales.greedy_token)
    else:
        z = (temper or _temper)(z, regimes)
    z = _truncate(z, filters_on(regimes, device, width, before=False), exact=regime.layout.count == 1)
    # torch's own log_softmax sums in float32, which can lose a tenth of a long tail.
    z = z - z.exp().sum(1, keepdim=True, dtype=widest_type(device)).log_().to(z.dtype)
    return z.where(valid[:, None], math.nan), valid


def _temper(z: Tensor, regimes: Regimes) -> Tensor:
    layout, scales = first_of(regimes).layout, scales_on(regimes, z.device, z.dtype)
    labels, _ = layout_on(layout, z.device)
    shape, owners = (len(z), layout.count), labels.expand_as(z)
    token_scales = scales.token if scales.token.shape[1] == 1 else scales.token.index_select(1, labels)

    def log_sums(gaps: Tensor) -> Tensor:
        terms = gaps.exp().to(widest_type(z.device))
        # A sum is below 1 only if all its tokens are masked.
        return terms.new_zeros(shape).scatter_add_(1, owners, terms).clamp_(min=1).log_().to(z.dtype)

    tops = z.new_full(shape, -math.inf).scatter_reduce_(1, owners, z, "amax")
    gaps = _gaps(z, tops.gather(1, owners))
    totals = _gaps(tops, tops.amax(1, keepdim=True)) + log_sums(gaps)
    between = _scaled_row(totals, scales.category, scales.greedy_category)
    within = _scaled(gaps, token_scales)
    if scales.greedy_token:
        # Apple's GPUs cannot scatter the minimum of integers.
        ids = torch.arange(z.shape[1], dtype=widest_type(z.device), device=z.device)
        tied = ids.where(gaps == 0, len(ids))
        firsts = tied.new_full(shape, len(ids)).scatter_reduce_(1, owners, tied, "amin")
        within = within.masked_fill(token_scales.isinf() & (ids != firsts.gather(1, owners)), -math.inf)
    return within + (between - log_sums(within)).gather(1, owners)


def _gaps(z: Tensor, top: Tensor) -> Tensor:
    """z - top, which is -inf where z is and nowhere else."""
    return (z - top).clamp_(min=torch.finfo(z.dtype).min).where(z > -math.inf, z)


def _scaled(gaps: Tensor, scale: Tensor) -> Tensor:
    """gaps * scale, where 0 and -inf stay what they are even at a scale of infinity or 0."""
    product = gaps * scale
    return gaps.where(product.isnan(), product)


def _scaled_row(z: Tensor, scale: Tensor, any_greedy: bool) -> Tensor:
    scaled = _scaled(_gaps(z, z.amax(1, keepdim=True)), scale)
    if any_greedy:
        losers = torch.arange(z.shape[1], device=z.device) != z.argmax(1, keepdim=True)
        scaled = scaled.masked_fill(scale.isinf() & losers, -math.inf)
    return scaled


def _truncate(z: Tensor, filters: Filters, *, exact: bool) -> Tensor:
    """Mask what the filters remove. Unless `exact`, near ties count as ties."""
    slack = TIE_ROUNDINGS * torch.finfo(z.dtype).eps

    def keep(lowest: Tensor) -> Tensor:
        return z.masked_fill(z < (lowest if exact else lowest - slack * (1 + lowest.abs())), -math.inf)

    if filters.top_k is not None:
        last = (filters.top_k - 1).clamp(min=0).expand(len(z), 1)
        z = keep(z.topk(filters.largest_k).values.gather(1, last).where(filters.top_k > 0, -math.inf))
    if filters.top_p is not None:
        falling = z.sort(descending=True).values
        mass = (falling - falling[:, :1]).exp().cumsum(1, dtype=widest_type(z.device))
        last = (mass < filters.top_p * (1 - slack) * mass[:, -1:]).sum(1, keepdim=True)
        z = keep(falling.gather(1, last).where(filters.top_p < 1, -math.inf))
    if filters.log_min_p is not None:
        z = keep(z.amax(1, keepdim=True) + (filters.log_min_p * (1 + slack)).to(z.dtype))
    return z


def _draw(log_probs: Tensor, valid: Tensor, uniforms: Tensor) -> Tensor:
    probs = log_probs.exp()
    # A parallel cumulative sum can rise by a rounding at a token of probability 0.
    mass = probs.cumsum(1, dtype=widest_type(probs.device)).where(probs > 0, -1.0)
    reached = mass >= uniforms * mass.amax(1, keepdim=True)
    return reached.to(torch.uint8).argmax(1).where(valid, -1)
