"""A second tree of modules over a model's own weights, which can be tuned without touching the model."""

import copy
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig
from transformers.pytorch_utils import Conv1D

# With more rows than this, torch spreads a product over its threads well enough.
FEW_ROWS = 256


def twin_of(module: Any, attention: str | None = None) -> Any:
    """In evaluation mode, and with the attention function that is registered as `attention`."""
    configs: dict[int, Any] = {}

    def copied(original: nn.Module) -> nn.Module:
        twin = copy.copy(original)
        twin._modules = {k: None if v is None else copied(v) for k, v in original._modules.items()}
        vars(twin).update(twin._modules)  # found sooner there
        twin.training = False
        if isinstance(config := vars(twin).get("config"), PreTrainedConfig):
            vars(twin)["config"] = copy.deepcopy(config, configs)
        if type(twin) in (nn.Linear, Conv1D) and "forward" not in vars(twin):
            weight: Any = twin.weight
            if type(weight) is nn.Parameter and weight.is_cpu and weight.dtype == torch.float32:
                product = _by_outputs if type(twin) is nn.Linear else _by_inputs
                vars(twin)["forward"] = partial(product, original)
        return twin

    twin: Any = copied(module)
    if attention:
        twin.config._attn_implementation = attention
    return twin


def _by_outputs(layer: Any, inputs: Tensor) -> Tensor:
    """A linear layer, with a part of the outputs for each thread.

    On some processors torch multiplies a few rows on one thread alone, which can't use all the memory's
    speed. It does give each product of a batch its own thread.
    """
    weight, bias = layer._parameters["weight"], layer._parameters["bias"]
    outputs, width = weight.shape
    if (rows := inputs.numel() // width) > FEW_ROWS or not rows:
        return nn.functional.linear(inputs, weight, bias)
    parts = _parts(outputs, torch.get_num_threads())
    columns = inputs.reshape(rows, width).T.expand(parts, -1, -1)
    result = torch.bmm(weight.reshape(parts, -1, width), columns)
    if rows > 1:
        result = result.view(outputs, rows).T.contiguous()
    result = result.view(*inputs.shape[:-1], outputs)
    return result if bias is None else result.add_(bias)


def _by_inputs(layer: Any, inputs: Tensor) -> Tensor:
    """The same for GPT-2's layers, whose weights are stored the other way round."""
    width, outputs = layer.weight.shape
    if (rows := inputs.numel() // width) > FEW_ROWS or not rows:
        return layer.forward(inputs)  # type: ignore[no-any-return]
    parts = _parts(width, torch.get_num_threads())
    sums = torch.bmm(
        inputs.reshape(rows, parts, -1).transpose(0, 1), layer.weight.reshape(parts, -1, outputs)
    )
    return sums.sum(0).add_(layer.bias).view(*inputs.shape[:-1], outputs)


@lru_cache
def _parts(size: int, threads: int) -> int:
    """The fewest equal parts that give each thread one."""
    return next((parts for parts in range(threads, 4 * threads) if size % parts == 0), 1)
