"""llama.cpp's C interface, with its log kept off the terminal and its failures turned into exceptions."""

import ctypes
import logging
import os
import re
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from semtemp._util.errors import require
from semtemp.backends.llamacpp import amx

# GNU OpenMP reads this once, as it is loaded. By default a thread that waits for another spins 100 times as
# long, so that one busy program on the same cores makes generation several times slower.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
llama = require("llama_cpp", "llamacpp")
amx.avoid_by_default(llama)

ERROR_LEVEL = 4  # ggml_log_level
_log = logging.getLogger("semtemp.llamacpp")
_call = threading.local()  # the `errors` and the `outcome` of the guarded call that this thread makes


class LlamaError(ValueError):
    """Its message is llama.cpp's own reason."""


class HeaderOptions(ctypes.Structure):
    _fields_ = (("no_alloc", c_bool), ("context", c_void_p))


def _bound(name: str, signatures: dict[str, tuple[Any, ...]]) -> Any:
    """One of ggml's libraries, which llama-cpp-python ships but does not wrap. A result's type is first."""
    # A wheel holds each library under several names, and opening another of them would load it twice.
    library = llama.llama_cpp._lib
    if sys.platform == "win32":  # where a library does not give the functions of those that it needs
        library = llama._ctypes_extensions.load_shared_library(name, Path(llama.llama_cpp._base_path))
    for function, (result, *arguments) in signatures.items():
        getattr(library, function).restype, getattr(library, function).argtypes = result, arguments
    return library


registry = _bound(
    "ggml", {"ggml_backend_dev_count": (c_size_t,), "ggml_backend_dev_get": (c_void_p, c_size_t)}
)
ggml = _bound(
    "ggml-base",
    {
        "ggml_backend_dev_name": (c_char_p, c_void_p),
        "ggml_backend_dev_type": (c_int, c_void_p),
        "ggml_set_abort_callback": (c_void_p, c_void_p),
        "gguf_init_from_file": (c_void_p, c_char_p, HeaderOptions),
        "gguf_free": (None, c_void_p),
        "gguf_find_tensor": (c_int64, c_void_p, c_char_p),
        "gguf_get_data_offset": (c_size_t, c_void_p),
        "gguf_get_tensor_offset": (c_size_t, c_void_p, c_int64),
        "gguf_get_tensor_size": (c_size_t, c_void_p, c_int64),
        "gguf_get_tensor_type": (c_int, c_void_p, c_int64),
        "gguf_get_tensor_ne": (ctypes.POINTER(c_int64 * 4), c_void_p, c_int64),
    },
)


def guarded(make: Callable[..., int | None], *arguments: object) -> int:
    """The pointer that `make` returns, or else a `LlamaError`.

    llama.cpp meets some damaged files with a failed assertion, after which it ends the process. So the call
    has a thread of its own, which can be left waiting for ever just before that end.
    """
    outcome: Future[int] = Future()

    def call() -> None:
        _call.errors, _call.outcome = [], outcome
        try:
            if not (pointer := make(*arguments)):
                raise LlamaError(_reason(_call.errors))
            outcome.set_result(pointer)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return outcome.result()


def _reason(errors: list[str]) -> str:
    """The first error is the cause, and the others are its callers giving up."""
    line = " ".join(errors[0].split()) if errors else "llama.cpp gives no reason"
    return re.sub(r"^(\w+: |error loading model[a-z ]*: )+", "", line)[:300]


def _on_log(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace").rstrip()
    _log.debug("%s", line)
    if level == ERROR_LEVEL and hasattr(_call, "errors"):
        _call.errors.append(line)


def _on_abort(message: bytes) -> None:
    reason = re.sub(r"^.*?([\w.-]+:\d+: )", r"\1", " ".join(message.decode(errors="replace").split()))
    if hasattr(_call, "outcome"):
        _call.outcome.set_exception(LlamaError(reason))
        threading.Event().wait()
    _log.critical("llama.cpp ends the process: %s", reason)


# C keeps only the addresses of these.
_log_callback = llama.llama_log_callback(_on_log)
_abort_callback = ctypes.CFUNCTYPE(None, c_char_p)(_on_abort)
llama.llama_log_set(_log_callback, None)
ggml.ggml_set_abort_callback(_abort_callback)
llama.llama_backend_init()
