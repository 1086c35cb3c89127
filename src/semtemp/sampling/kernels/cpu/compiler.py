"""How the CPU kernel is compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Never Numba's blanket fastmath: it assumes that no value is infinite, and masked logits are.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, numba.njit(**_OPTIONS, **_INNER)(function))


def summing(function: Function) -> Function:
    """Like `inner`, but free to reorder its own additions, which lets a sum use vector instructions."""
    return cast(Function, numba.njit(**{**_OPTIONS, "fastmath": {"contract", "reassoc"}}, **_INNER)(function))


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk."""
    # Numba's cache notices a change only in the function's own file, and is filed under this name.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the install nor the user's cache folder is writeable
        return cast(Function, numba.njit(**_OPTIONS)(function))
