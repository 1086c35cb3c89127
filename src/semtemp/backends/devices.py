"""Where a model runs, and in which precision."""

from collections.abc import Sequence
from typing import TypeAlias

import torch

from semtemp._util.arrays import Array
from semtemp._util.errors import SettingError, first_line

FLOAT_TYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
DEVICE_MAPS = ("auto", "balanced", "balanced_low_0", "sequential")

# One of `DEVICE_MAPS`, or a device or "disk" for each of a model's parts.
DeviceMap: TypeAlias = str | dict[str, str | int]


def check_device_map(device_map: object) -> None:
    if not (isinstance(device_map, dict) and device_map) and device_map not in (None, *DEVICE_MAPS):
        raise SettingError(f"device_map must be one of {', '.join(DEVICE_MAPS)}, got {device_map!r:.80}")


def choose_device(name: str | None) -> torch.device:
    """The named device, or else CUDA if there is a GPU, or else the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name in DEVICE_MAPS:
        raise SettingError(f"{name!r} names no single device; give it as device_map")
    try:
        torch.zeros(1, device=name).item()
    except (AssertionError, ImportError, RuntimeError) as error:
        raise ValueError(f"device {name!r} cannot be used ({first_line(error)}); try 'cpu'") from error
    return torch.device(name)


def choose_float_type(name: str | None, device: torch.device) -> torch.dtype | None:
    """None stands for the type that the weights are stored in. Most CPUs are fast only in float32."""
    if name is None:
        return torch.float32 if device.type == "cpu" else None
    if name not in FLOAT_TYPES:
        raise ValueError(f"dtype must be one of {', '.join(FLOAT_TYPES)}, got {name!r}")
    return FLOAT_TYPES[name]


def precision_of(float_type: torch.dtype | None) -> str | None:
    """For the keys of results, which leave out float32."""
    name = str(float_type or "as stored").removeprefix("torch.")
    return None if name == "float32" else name


def handed_over(parts: Sequence[torch.Tensor]) -> Array:
    """Some logits [rows, V] each, joined as a runner returns them."""
    logits = torch.cat(list(parts)).float()
    return logits.numpy(force=True) if logits.is_cpu else logits
