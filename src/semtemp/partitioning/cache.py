"""Partitions that are built once and kept in the user's cache folder."""

import hashlib
import json
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from semtemp._util.files import cache_folder
from semtemp.core.partition import Partition
from semtemp.engine.running import Engine
from semtemp.partitioning.methods import build, described, full_settings

# Raise this when a method's result changes, so that old entries are not used.
RECIPE_VERSION = 1


def cached(model: Engine, method: str, **settings: Any) -> Partition:
    settings = full_settings(method, settings)
    if method == "groups":  # quick, and its reports must not be lost
        return build(model, method, **settings)
    key = [
        RECIPE_VERSION,
        method,
        described(settings),
        model.backend.weights_digest(),
        model.tokenizer.fingerprint.whole,
    ]
    key.append(sorted(model.backend.end_tokens))
    folder = cache_folder() / "partitions"
    path = folder / f"{method}-{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:24]}.safetensors"
    with suppress(OSError, ValueError):  # a missing or damaged entry is built again
        return Partition.load(path)
    with ExitStack() as stack:
        with suppress(OSError):  # saving will say why the folder can't be written
            stack.enter_context(_lock(path))
        with suppress(OSError, ValueError):  # another run may have built it meanwhile
            return Partition.load(path)
        print(f"Building the {method} partition of {model.name}, which is then cached.", file=sys.stderr)
        partition = build(model, method, **settings)
        try:
            partition.save(path)
        except OSError as error:
            print(
                f"warning: cannot cache it in {folder}: {error.strerror}; set SEMTEMP_CACHE elsewhere",
                file=sys.stderr,
            )
        return partition


def _lock(path: Path) -> Any:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_suffix(".lock"))
    try:
        return lock.acquire(timeout=0)
    except Timeout:
        print("Waiting for another run that is building the same partition.", file=sys.stderr)
        return lock.acquire()
