"""How to sample as a sweep's winner does."""

import json
import shlex
from pathlib import Path

from semtemp.analysis.snippets import as_flags, as_python, as_vllm_request
from semtemp.analysis.sweep.grid import BUILT_IN, Candidate
from semtemp.core.partition import Partition
from semtemp.partitioning.methods import DEFAULT_METHOD


def usage_of(winner: Candidate, partition: Partition | None, folder: Path) -> dict[str, str]:
    """`partition` is the winner's, unless a server holds it. One that has no file is saved in `folder`."""
    settings, name = winner.settings, winner.partition
    if name is None or (partition and name == DEFAULT_METHOD):
        flags, python = as_flags(settings), as_python(settings)
    else:
        if partition and name in BUILT_IN:
            partition.save(name := str(folder / f"{name}.safetensors"))
        flags = f"--partition {shlex.quote(name)} {as_flags(settings)}"
        file = name if Path(name).exists() else f"the server's file for {name}"
        python = as_python(settings, f"semtemp.Partition.load({file!r})")
    served = None if partition or name is None or Path(name).exists() else name
    return {"flags": flags, "python": python, "vllm": json.dumps(as_vllm_request(settings, served))}
