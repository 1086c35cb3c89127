"""How to sample as one of a sweep's settings does."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from semtemp.analysis.snippets import as_flags, as_python, as_vllm_request
from semtemp.analysis.sweep.grid import BUILT_IN, Candidate
from semtemp.core.partition import Partition
from semtemp.integrations.vllm.served import VARIABLE
from semtemp.partitioning.methods import DEFAULT_METHOD


@dataclass(frozen=True)
class Usage:
    flags: str
    python: str
    vllm: dict[str, Any]
    file: str | None = None  # the partition's, which a vLLM server has to be given

    def as_json(self) -> dict[str, Any]:
        return {"flags": self.flags, "python": self.python, "vllm": self.vllm}

    def snippets(self) -> dict[str, str]:
        server = f", to a server started with {VARIABLE}={shlex.quote(self.file)}" if self.file else ""
        return {"flags": self.flags, "Python": self.python, f"vLLM request{server}": json.dumps(self.vllm)}


def local_usage(one: Candidate, partition: Partition | None, folder: Path) -> Usage:
    """A partition that has no file is saved in `folder`, unless it is the default."""
    if partition is None or (one.partition == DEFAULT_METHOD and not one.shuffled):
        request = as_vllm_request(one.settings, partition.digest if partition else None)
        return Usage(as_flags(one.settings), as_python(one.settings), request)
    file = str(one.partition)
    if one.shuffled or file in BUILT_IN:
        stem = f"shuffled-{partition.digest[:8]}" if one.shuffled else file
        partition.save(file := str(folder / f"{stem}.safetensors"))
    return Usage(*_naming(one, file, file), as_vllm_request(one.settings, partition.digest), file)


def served_usage(one: Candidate, name: str | None, digest: str | None) -> Usage:
    """`name` and `digest` are those that the server has for the partition."""
    request = as_vllm_request(one.settings, digest, name)
    if one.partition is None:
        return Usage(as_flags(one.settings), as_python(one.settings), request)
    file = one.partition if Path(one.partition).exists() else f"the server's file for {name}"
    return Usage(*_naming(one, one.partition, file), request)


def _naming(one: Candidate, flag: str, file: str) -> tuple[str, str]:
    python = as_python(one.settings, f"semtemp.Partition.load({file!r})")
    return f"--partition {shlex.quote(flag)} {as_flags(one.settings)}", python
