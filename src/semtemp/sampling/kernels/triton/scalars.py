"""The arithmetic that the Triton programs share. It is safe for masked logits and for infinite scales."""

from typing import TypeAlias

import triton
import triton.language as tl

# A pointer, a number or a block of either, inside a Triton program.
Value: TypeAlias = tl.tensor

INFINITY = tl.constexpr(float("inf"))
LOWEST = tl.constexpr(-3.4028234663852886e38)  # of float32
NO_INDEX = tl.constexpr(2**31 - 1)


@triton.jit
def gap(z: Value, top: Value) -> Value:
    """z - top, which is -inf where z is and nowhere else."""
    return tl.where(z == -INFINITY, z, tl.maximum(z - top, LOWEST))


@triton.jit
def scaled(gaps: Value, scale: Value) -> Value:
    """gaps * scale, where 0 and -inf stay what they are even at a scale of infinity or 0."""
    return tl.where((gaps == 0) | (gaps == -INFINITY), gaps, gaps * scale)


@triton.jit
def log_sum(total: Value) -> Value:
    """The logarithm of a sum that was taken from its maximum, so is below 1 only if all was masked."""
    return tl.log(tl.maximum(total, 1.0))
