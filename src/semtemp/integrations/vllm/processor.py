"""The logits processor, for both of vLLM's model runners."""

import json
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from vllm import SamplingParams
from vllm.logger import init_logger
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.sample import logits_processor as v1
from vllm.v1.worker.gpu.sample import logits_processor as v2

from semtemp.core.partition import Partition, check_fit
from semtemp.core.settings import Settings
from semtemp.core.spelling import raw_entries
from semtemp.core.vocabulary import fingerprint
from semtemp.integrations.vllm.arguments import NEUTRAL, REFUSAL, Arguments, check_neutral
from semtemp.integrations.vllm.batch import Group, grouped, temper_rows, temper_slots
from semtemp.integrations.vllm.builtin import builtin_for, builtin_for_caller
from semtemp.integrations.vllm.served import DIGEST_LENGTH, VARIABLE, choose, served_partitions
from semtemp.sampling.kernels.regime import Regime, prepare

logger = init_logger("vllm.semtemp")  # vLLM prints only the loggers under its own name


class SemanticLogitsProcessor(v1.LogitsProcessor, v2.LogitsProcessor):  # type: ignore[misc]
    """Replaces a row's logits by `sampler.log_probs` of them, for the sampler that its request describes.

    The V1 runner constructs it with a device and a flag, and the V2 runner with its requests' state.
    """

    def __init__(self, vllm_config: Any, device_or_states: Any, is_pin_memory: bool = False) -> None:
        self._device = torch.device(getattr(device_or_states, "device", device_or_states))
        self._width: int = vllm_config.model_config.get_vocab_size()
        self._most_rows: int = 1 + vllm_config.num_speculative_tokens
        self._regimes: dict[int, Regime] = {}  # by row in V1, and by slot in V2
        self._active: dict[int, Regime] = {}
        self._groups: list[Group] = []
        self._partitions = served_partitions(partial(builtin_for, vllm_config.model_config))
        _check_partitions(self._partitions, vllm_config.model_config)
        for partition in self._partitions.values():  # or the first request would wait for the compiler
            regime = prepare(partition, Settings(category_temperature=0.5))
            [group] = grouped({0: regime}, self._device)
            logits = torch.zeros(1, self._width, dtype=torch.float32, device=self._device)
            temper_rows(logits, group.keys, group.regimes)

    @classmethod
    def validate_params(cls, sampling_params: SamplingParams) -> None:
        try:
            if _regime_of(sampling_params, lambda: served_partitions(builtin_for_caller)) is not None:
                check_neutral({name: getattr(sampling_params, name) for name in NEUTRAL})
        except ValueError as error:
            raise ValueError(f"{REFUSAL}{error}") from None

    def is_argmax_invariant(self) -> bool:
        return False

    def update_state(self, batch_update: "v1.BatchUpdate | None") -> None:
        """V1: follow the requests as they leave, enter and change rows."""
        if batch_update is None:
            return
        for row in batch_update.removed:
            self._regimes.pop(row, None)
        for row, params, _, _ in batch_update.added:
            self.add_request(row, params)
        for source, target, direction in batch_update.moved:
            moving, replaced = self._regimes.pop(source, None), self._regimes.pop(target, None)
            if moving is not None:
                self._regimes[target] = moving
            if replaced is not None and direction == v1.MoveDirectionality.SWAP:
                self._regimes[source] = replaced

    def add_request(self, req_idx: int, sampling_params: SamplingParams) -> bool:
        """V2: a slot is reused without notice, so this also forgets the request before."""
        try:
            regime = _regime_of(sampling_params, lambda: self._partitions)
        except ValueError as error:  # raising would end the server, and going on would ignore the settings
            logger.error("%s%s. Has a file of %s changed? Restart the server.", REFUSAL, error, VARIABLE)
            regime = _only(min(sampling_params.all_stop_token_ids, default=0), self._width)
        self._regimes.pop(req_idx, None)
        if regime is not None:
            self._regimes[req_idx] = regime
        return regime is not None

    def apply(self, logits: Tensor, ctx: "v2.LogitsContext | None" = None) -> Tensor:
        if not self._regimes:
            return logits
        if ctx is None:
            for group in self._grouped(self._regimes):
                temper_rows(logits, group.keys, group.regimes)
            return logits
        slots = ctx.idx_mapping_np.tolist()
        most_rows = min(self._most_rows, len(logits) - len(slots) + 1)
        for group in self._grouped({slot: self._regimes[slot] for slot in slots if slot in self._regimes}):
            temper_slots(logits, ctx.expanded_idx_mapping, group, most_rows)
        return logits

    def _grouped(self, active: dict[int, Regime]) -> list[Group]:
        if active != self._active:
            self._active, self._groups = dict(active), grouped(active, self._device)
        return self._groups


def _check_partitions(partitions: dict[str, Partition], model_config: Any) -> None:
    tokenizer = cached_tokenizer_from_config(model_config)  # None with --skip-tokenizer-init
    width = model_config.get_vocab_size()
    found = "" if tokenizer is None else fingerprint(raw_entries(tokenizer), width)
    for name, partition in partitions.items():
        try:
            check_fit(partition, width, model_config.model, found)
        except ValueError as error:
            raise ValueError(f"{VARIABLE}, partition {name!r}: {error}") from None


def _regime_of(params: SamplingParams, served: Callable[[], dict[str, Partition]]) -> Regime | None:
    if (arguments := Arguments.decode(params.extra_args)) is None:
        return None
    partitions = served()
    name = choose(arguments, {name: own.digest[:DIGEST_LENGTH] for name, own in partitions.items()})
    return _prepared(name, None if name is None else partitions[name], json.dumps(arguments.encode()))


@lru_cache(maxsize=256)
def _prepared(name: str | None, partition: Partition | None, xargs: str) -> Regime:
    """Equal requests share a regime. Equal partitions can name their categories differently, hence `name`."""
    arguments = Arguments.decode(json.loads(xargs))
    assert arguments is not None
    return prepare(partition, arguments.settings)


@lru_cache(maxsize=4)
def _only(token: int, width: int) -> Regime:
    return prepare(Partition(np.zeros(width, int), excluded=np.delete(np.arange(width), token)), Settings())
