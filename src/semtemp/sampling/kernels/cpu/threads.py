"""Threads across rows.

These are Python threads that run compiled code without the GIL. Numba's own threading layers are not
used: one aborts when two threads call it, and another does not survive a fork beside torch's OpenMP.
"""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

# A block of rows is converted and computed at once, which bounds the working memory of a thread.
TOKENS_PER_BLOCK = 1 << 17
BLOCKS_PER_THREAD = 8
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_ASKED = os.environ.get("NUMBA_NUM_THREADS", "").strip()
MAX_THREADS = max(1, int(_ASKED)) if _ASKED.isdecimal() else _CORES

_pool: ThreadPoolExecutor


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(MAX_THREADS, "semtemp")


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)  # a child has none of its parent's threads


def thread_count() -> int:
    """The cores that the process may use, capped by NUMBA_NUM_THREADS and by torch's setting."""
    torch_threads = getattr(sys.modules.get("torch"), "get_num_threads", None)
    return min(MAX_THREADS, torch_threads()) if torch_threads else MAX_THREADS


def for_blocks(rows: int, width: int, work: Callable[[slice], None], *, copies: bool) -> None:
    """Call `work` on slices that cover `rows`, from as many threads as help.

    `copies` says whether `work` needs memory in proportion to its slice.
    """
    step = max(1, TOKENS_PER_BLOCK // width)
    if rows <= step:
        work(slice(rows))
        return
    threads = thread_count()
    if not copies:  # fewer blocks mean fewer waits for the GIL
        step = max(step, rows // (BLOCKS_PER_THREAD * threads))
    starts = iter(range(0, rows, step))  # shared, so a thread that starts late takes fewer blocks

    def run() -> None:
        for start in starts:
            work(slice(start, start + step))

    helpers: list[Future[None]] = []
    with suppress(RuntimeError):  # no new threads once the interpreter is shutting down
        for _ in range(min(threads, -(-rows // step)) - 1):
            helpers.append(_pool.submit(run))
    run()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
