"""The built-in categories of the model that vLLM serves, in each of its processes."""

import inspect
from typing import Any

from vllm.config import ModelConfig
from vllm.tokenizers import cached_tokenizer_from_config

from semtemp.core.builtin import builtin_partition
from semtemp.core.partition import Partition
from semtemp.core.spelling import raw_entries
from semtemp.integrations.vllm.served import VARIABLE

_FIX = f"set {VARIABLE} to a file from `semtemp partition build --method builtin`"
_made: dict[tuple[Any, ...], Partition] = {}


def builtin_for(model_config: Any) -> Partition:
    width = model_config.get_vocab_size()
    key = model_config.tokenizer, model_config.tokenizer_revision, width
    if key not in _made:
        if (tokenizer := cached_tokenizer_from_config(model_config)) is None:
            raise ValueError(
                f"the built-in categories need a tokenizer; drop --skip-tokenizer-init, or {_FIX}"
            )
        _made[key] = builtin_partition(raw_entries(tokenizer), width, model_config.model)
    return _made[key]


def builtin_for_caller() -> Partition:
    """For `validate_params`, to which vLLM gives only the request, in a process that makes no processor.

    vLLM's input processor, which calls it, has the model's configuration.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if isinstance(config := getattr(frame.f_locals.get("self"), "model_config", None), ModelConfig):
            return builtin_for(config)
    raise ValueError(f"this vLLM does not tell the plugin its model; {_FIX}")
