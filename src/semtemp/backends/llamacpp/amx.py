"""Keeps llama.cpp off its AMX kernels, which can end the process with an illegal instruction.

They set up the tiles with `_tile_loadconfig`. GCC 12 takes that to read 8 of its 64 bytes, and drops the
stores to the others (llama.cpp's pull request 26954). A build doesn't say which compiler made it.
"""

import os
from functools import cache
from typing import Any


def is_avoided(llama_cpp: Any) -> bool:
    """Whether this build has the kernels, unless the variable of llama.cpp's own programs asks for them."""
    is_asked_for = os.environ.get("LLAMA_ARG_REPACK", "").strip().lower() in ("1", "on", "true", "enabled")
    return not is_asked_for and b"AMX_INT8 = 1" in llama_cpp.llama_print_system_info()


@cache
def avoid_by_default(llama_cpp: Any) -> None:
    """For every model that this process loads from now on, since `Llama` has no keyword for it."""
    own_defaults = llama_cpp.llama_model_default_params

    def defaults() -> Any:
        options = own_defaults()
        if is_avoided(llama_cpp):  # asked only now, since the question starts the GPUs' drivers
            options.use_extra_bufts = False  # the kernels run only on weights in AMX's own kind of buffer
        return options

    llama_cpp.llama_model_default_params = llama_cpp.llama_cpp.llama_model_default_params = defaults
