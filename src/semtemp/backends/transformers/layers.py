"""A model's weights, also where they are quantised, adapted, or kept on a disk until they are used."""

from typing import Any

import torch
from torch import Tensor, nn

from semtemp._util.arrays import Floats

ROWS_AT_ONCE = 512


def device_of(module: Any) -> torch.device:
    """Where a model takes its input. Weights that accelerate has offloaded are on "meta"."""
    return next((one.device for one in module.parameters() if not one.is_meta), torch.device("cpu"))


@torch.no_grad()
def input_embeddings(module: Any, width: int) -> Floats:
    layer = module.get_input_embeddings()
    found = layer.weight if _is_plain(layer) else layer(torch.arange(width, device=device_of(module)))
    return _on_host(found[:width]).numpy()


@torch.no_grad()
def output_embeddings(module: Any, width: int) -> Floats:
    if _is_plain(layer := module.get_output_embeddings()):
        return _on_host(layer.weight[:width]).numpy()
    # The layer's answer to each unit vector is one of its columns, plus the bias.
    units = torch.eye(layer.in_features, dtype=module.dtype, device=device_of(module))
    columns = torch.cat([_on_host(layer(some)) for some in units.split(ROWS_AT_ONCE)])
    return (columns - _on_host(layer(0 * units[:1]))).T[:width].contiguous().numpy()


def _is_plain(layer: Any) -> bool:
    weight = layer._parameters.get("weight")  # an adapter's layer has none of its own
    return type(weight) is nn.Parameter and weight.itemsize >= 2 and not weight.is_meta


def _on_host(values: Tensor) -> Tensor:
    return values.detach().to("cpu", torch.float32, copy=True)
