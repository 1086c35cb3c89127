"""The CPU kernel, in Numba. It takes NumPy arrays and CPU tensors, and returns NumPy arrays."""

import ctypes
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from semtemp._util.arrays import Array, Floats, Integers, to_numpy, working_type
from semtemp.sampling.kernels.cpu.machine import entry_point
from semtemp.sampling.kernels.cpu.plan import Packed, plan
from semtemp.sampling.kernels.cpu.threads import for_blocks
from semtemp.sampling.kernels.regime import Regime, Regimes, first_of

_NO_BYTES = ctypes.c_char * 0


def sample(logits: Array, regimes: Regimes, uniforms: Floats) -> Integers:
    tokens = np.empty(len(uniforms), np.int64)
    _run("sample", logits, regimes, np.array(uniforms, np.float64, order="C"), tokens)
    return tokens


def log_probs(logits: Array, regimes: Regimes) -> tuple[Floats, NDArray[np.bool_]]:
    regime = first_of(regimes)
    out: Floats = np.empty(logits.shape, _compiled_type(logits, regime))
    valid = np.empty(len(out), np.bool_)
    _run("log_probs", logits, regimes, out, valid)
    if regime.needs_float64:
        with np.errstate(over="ignore"):
            out = out.astype(working_type(logits), copy=False)
    return out, valid


def overwrite(logits: Floats, rows: list[int], regimes: tuple[Regime, ...]) -> None:
    """Replace each valid one of `rows` by its log-probabilities under its regime.

    A result goes back while it is in the cache. Fresh memory for a whole batch costs as much as the kernel.
    """
    jobs = list(dict(zip(rows, regimes, strict=True)).items())  # a row that is named twice is done once

    def work(block: slice) -> None:
        for row, regime in jobs[block]:
            result, valid = log_probs(logits[row : row + 1], regime)
            if valid[0]:
                logits[row] = result[0]

    for_blocks(len(jobs), logits.shape[1], work, copies=False)


def load(operation: str, filtered: bool, dtype: type = np.float32) -> Callable[..., None]:
    # Filters are much of the code, so a program that has none doesn't wait for them to compile.
    return entry_point(f"filtered_{operation}" if filtered else operation, dtype.__name__)


def _compiled_type(logits: Array, regime: Regime) -> type[np.float32 | np.float64]:
    return np.float64 if regime.needs_float64 else working_type(logits)


def _address(array: Array) -> int:
    """Of a contiguous, writeable array. This takes a fraction of the time of `array.ctypes.data`."""
    return ctypes.addressof(_NO_BYTES.from_buffer(array))


def _run(operation: str, logits: Array, regimes: Regimes, first: Array, second: Array) -> None:
    """Run `operation` on each block of rows (contiguous, typed and masked) and of the other two arrays."""
    batch, width = logits.shape
    regime = first_of(regimes)
    packed = plan(regime, width)
    grouping = packed.grouping
    dtype = _compiled_type(logits, regime)
    if len(first) != batch or len(second) != batch:  # compiled code checks no bounds
        raise ValueError(f"got {len(first)} pairs of random numbers for {batch} rows")
    ready = type(logits) is np.ndarray and logits.dtype == dtype and logits.flags.carray
    copies = not ready or len(grouping.masked) > 0

    compiled = load(operation, regime.is_filtered, dtype)

    def call(own: Packed, rows: Array, first: Array, second: Array) -> None:
        compiled(len(rows), width, grouping.width, own.address, *map(_address, (rows, first, second)))

    def work(block: slice) -> None:
        rows = logits[block]
        if copies:
            rows = to_numpy(rows, dtype)
            if len(grouping.masked) or not rows.flags.carray:
                rows = rows.copy()
                rows[:, grouping.masked] = -np.inf
        if not isinstance(regimes, tuple):
            call(packed, rows, first[block], second[block])
            return
        for row, own in enumerate(regimes[block]):
            one = slice(row, row + 1)
            call(plan(own, width), rows[one], first[block][one], second[block][one])

    for_blocks(batch, width, work, copies=copies)
