"""The partitions that the operator has named. A request can choose among them, and never names a file."""

import os
import re
import reprlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from semtemp.core.builtin import METHOD as BUILTIN
from semtemp.core.partition import Partition
from semtemp.core.settings import Settings
from semtemp.integrations.vllm.arguments import Arguments

VARIABLE = "SEMTEMP_PARTITION"
DEFAULT_NAME = "default"
DIGEST_LENGTH = 16
MAX_PARTITIONS = 12  # the kernels keep the layouts of all of them prepared
_NAME = r"[\w.-]+"
_LISTING = "this server has "


def served_partitions(builtin: Callable[[], Partition]) -> dict[str, Partition]:
    """Each process reads the files once. `builtin` gives the model's built-in categories."""
    named = _load(os.environ.get(VARIABLE, "").strip() or BUILTIN)
    return {name: builtin() if partition is None else partition for name, partition in named.items()}


def choose(arguments: Arguments, digests: dict[str, str]) -> str | None:
    """The name of the request's partition, if it needs one. `digests` has each served partition's."""
    name, digest = arguments.partition, arguments.partition_digest
    names = [key for key in digests if name in (None, key) and digest in (None, digests[key])]
    if name is None and digest is None:
        if not arguments.settings.needs_partition:
            return None
        names = names if len(names) == 1 else [key for key in names if key == DEFAULT_NAME]
    if names:
        return names[0]
    asked = [
        f"{how} {reprlib.repr(key)}" for how, key in (("name", name), ("digest", digest)) if key is not None
    ]
    fault = f"no partition has the {' and the '.join(asked)}" if asked else "name a partition"
    raise ValueError(f"{fault}; {_LISTING}{', '.join(f'{key} ({own})' for key, own in digests.items())}")


def arguments_for(settings: Settings, partition: Path | None, digests: dict[str, str]) -> Arguments:
    """A client's arguments. `partition` is the name of a served one, or else a file that equals one."""
    arguments = Arguments(settings, None if partition is None else str(partition))
    if partition is not None and str(partition) not in digests and partition.exists():
        arguments = Arguments(settings, partition_digest=Partition.load(partition).digest[:DIGEST_LENGTH])
    name = choose(arguments, digests)
    # With the digest, a server that restarts with another partition under this name refuses.
    return Arguments(settings, name, None if name is None else digests[name])


def listed_digests(refusal: str) -> dict[str, str]:
    """`digests`, read back by a client from the message with which `choose` refused."""
    return dict(re.findall(rf"({_NAME}) \(([0-9a-f]{{{DIGEST_LENGTH}}})\)", refusal.rpartition(_LISTING)[2]))


@cache
def _load(setting: str) -> dict[str, Partition | None]:
    """None stands for the built-in categories."""
    usage = "set it to a partition file, or to name=file pairs with commas between them"
    pairs = setting.split(",") if re.match(f"{_NAME}=", setting) else [f"{DEFAULT_NAME}={setting}"]
    if len(pairs) > MAX_PARTITIONS:
        raise ValueError(f"{VARIABLE} names {len(pairs)} partitions; the limit is {MAX_PARTITIONS}")
    partitions: dict[str, Partition | None] = {}
    for pair in pairs:
        if not (found := re.fullmatch(f"({_NAME})=(.+)", pair.strip())):
            raise ValueError(f"{VARIABLE} holds {pair!r}; {usage}")
        name, path = found.groups()
        if name in partitions:
            raise ValueError(f"{VARIABLE} names {name!r} twice; keep one")
        try:
            partitions[name] = None if path == BUILTIN else Partition.load(Path(path).expanduser())
        except OSError as error:
            raise ValueError(f"{VARIABLE}: cannot read {path}: {error.strerror}; {usage}") from error
    return partitions
