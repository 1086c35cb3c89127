"""Taking lists, NumPy arrays and torch tensors alike, without importing torch."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import torch

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
# A list, a NumPy array or a tensor. What comes back follows what went in.
Array: TypeAlias = Any


def is_tensor(values: object) -> TypeGuard["torch.Tensor"]:
    # Whoever holds a tensor has imported torch.
    torch = None if type(values) is np.ndarray else sys.modules.get("torch")
    return torch is not None and isinstance(values, getattr(torch, "Tensor", ()))


def as_array(values: Array, name: str) -> Array:
    """A tensor without its gradient, or a NumPy array; either way of real numbers, and not copied."""
    if is_tensor(values):
        if values.is_complex():
            raise ValueError(f"{name} must be real numbers, got {values.dtype}")
        return values.detach() if values.requires_grad else values
    try:
        array = np.asarray(values, dtype=np.float64 if isinstance(values, list | tuple) else None)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers in rows of one length: {error}") from None
    if not np.can_cast(array.dtype, np.longdouble):
        raise ValueError(f"{name} must be real numbers, got {array.dtype}")
    return array


def as_rows(values: Array, name: str) -> Array:
    """Like `as_array`, for an array whose last axis is the vocabulary."""
    array = as_array(values, name)
    if array.ndim == 0 or array.shape[-1] == 0:
        raise ValueError(f"{name} needs at least one token on its last axis, got shape {tuple(array.shape)}")
    return array


def working_type(array: Array) -> type[np.float32 | np.float64]:
    """float32 for floats of up to 32 bits, and float64 for the rest."""
    is_float = array.is_floating_point() if is_tensor(array) else array.dtype.kind not in "iub"
    return np.float32 if is_float and array.itemsize <= 4 else np.float64


def to_numpy(array: Array, dtype: type[np.float32 | np.float64]) -> Floats:
    """A C-contiguous array on the host, which shares the input's memory where it can."""
    if is_tensor(array):
        array = _tensor_to_numpy(array)
    return np.asarray(array, dtype=dtype, order="C")


def _tensor_to_numpy(tensor: "torch.Tensor") -> Array:
    # NumPy does the converting, since torch's threads hang in a forked child once its parent has used them.
    torch = sys.modules["torch"]
    if tensor.dtype == torch.bfloat16:  # NumPy lacks it, but it is the upper half of a float32
        bits = tensor.view(torch.uint16).numpy(force=True)
        return np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)
    is_float8 = tensor.is_floating_point() and tensor.itemsize == 1
    return (tensor.float() if is_float8 else tensor).numpy(force=True)


def without_torch(array: Array) -> Array:
    """A NumPy view of a CPU tensor of 32 or 64 bits, which is quicker to handle; anything else as it is."""
    return array.numpy(force=True) if is_tensor(array) and array.is_cpu and array.itemsize >= 4 else array


def flatten_leading(array: Array) -> Array:
    """[..., V] as [B, V], which is a view wherever the strides allow one."""
    if array.ndim == 2:
        return array
    if is_tensor(array) and array.is_cpu:
        try:
            return array.view(-1, array.shape[-1])
        except RuntimeError:  # it takes a copy, which torch would make on its own threads
            array = to_numpy(array, working_type(array))
    return array.reshape(-1, array.shape[-1])


def like(result: Array, original: Array) -> Array:
    """`result` as a tensor on the device of `original` if that is one, and as NumPy otherwise."""
    if not is_tensor(original):
        return result[()]
    if is_tensor(result):
        return result
    tensor = sys.modules["torch"].from_numpy(np.asarray(result))
    return tensor if original.is_cpu else tensor.to(original.device)


def stacked(rows: Sequence[Array]) -> Array:
    """NumPy arrays or tensors of one shape, along a new first axis."""
    return sys.modules["torch"].stack(list(rows)) if is_tensor(rows[0]) else np.array(rows)


def copied(array: Array) -> Array:
    return array.clone() if is_tensor(array) else array.copy()


def row_name(name: str, row: int, shape: tuple[int, ...]) -> str:
    """How a message names row number `row` of an array of `shape`: "row 3 of logits"."""
    index = tuple(int(i) for i in np.unravel_index(row, shape[:-1]))
    return f"row {index if len(index) > 1 else row} of {name}"


def refuse_logits(row: int, shape: tuple[int, ...]) -> NoReturn:
    raise ValueError(
        f"{row_name('logits', row, shape)} is no distribution: it holds NaN or +inf, "
        "or every token that may be drawn is -inf"
    )
