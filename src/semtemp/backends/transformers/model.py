"""Any causal language model that transformers can load."""

import inspect
import math
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, Cache, GenerationConfig

from semtemp._util.arrays import Array, Floats
from semtemp.backends.branches import ancestry, stepwise_logits
from semtemp.backends.hub import loading
from semtemp.backends.tokenizer import Tokenizer
from semtemp.backends.transformers import checkpoint

# The argument's name differs between architectures, and between releases of transformers.
CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params")


class TransformersModel:
    """Reads the configuration and the tokenizer at once, and the weights when they are first needed."""

    def __init__(
        self, name: str, device: torch.device, dtype: torch.dtype | None, trust_remote_code: bool
    ) -> None:
        self.name, self.device, self._dtype, self._trusted = name, device, dtype, trust_remote_code
        with loading(name):
            self.config = AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
            backend: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)
            if len(backend) <= len(backend.all_special_ids):  # transformers makes up an empty one
                raise ValueError("it has no tokenizer files")
        text_config = self.config.get_text_config(decoder=True)
        self.tokenizer = Tokenizer(backend, name, text_config.vocab_size)
        lengths = (getattr(text_config, key, None) for key in ("max_position_embeddings", "max_seq_len"))
        self.context_length: int | None = next((n for n in lengths if n and n > 0), None)

        sources = [backend, text_config, self.config]
        with loading(name):
            if checkpoint.optional_file(name, "generation_config.json"):
                sources.append(GenerationConfig.from_pretrained(name))
        ends = [getattr(source, "eos_token_id", None) for source in sources]
        self.end_tokens = frozenset(
            token for end in ends if end is not None for token in ([end] if isinstance(end, int) else end)
        )

    @cached_property
    def module(self) -> Any:
        with loading(self.name):
            self._check_causal()
            loaded: Any = AutoModelForCausalLM.from_pretrained(
                self.name,
                dtype=self._dtype or "auto",
                trust_remote_code=self._trusted,
                output_loading_info=True,
            )
            module, report = loaded
            if report["missing_keys"]:  # transformers would fill them with random numbers
                raise ValueError(f"it lacks weights that a causal model needs: {min(report['missing_keys'])}")
            return module.to(self.device).eval().requires_grad_(False)

    @cached_property
    def arguments(self) -> frozenset[str]:
        """What the model's forward pass takes."""
        return frozenset(inspect.signature(self.module.forward).parameters)

    @property
    def can_pad(self) -> bool:
        return {"attention_mask", "position_ids"} <= self.arguments

    def start(self, prompts: Sequence[Sequence[int]]) -> "TransformersDecoder":
        return TransformersDecoder(self, prompts)

    def tree_logits(self, tokens: Sequence[int], parents: Sequence[int], last: int) -> Tensor | None:
        """[last, V]: the logits after a tree's last nodes, in one pass where each sees only its ancestors.

        A node's parent comes before it, and the root's is -1. None if the model can't read this tree.
        """
        visible = ancestry(parents)
        return self._tree(tokens, visible, last) if visible.sum(axis=1).max() <= self._longest_tree else None

    @cached_property
    def _longest_tree(self) -> float:
        """A mask of ours would override a sliding window, and recurrent layers ignore it, so try it once."""
        if not self.can_pad:
            return 0
        expected = stepwise_logits(self, [5, 6, 7], np.array([1, 3]), np.array([[9, 10], [11, 12]])).float()
        try:
            found = self._tree([5, 6, 7, 9, 10, 11, 12], ancestry([-1, 0, 1, 0, 0, 2, 2]), 4)
            error = (found - expected.flatten(0, 1)).std() / expected.std()
        except (IndexError, RuntimeError, TypeError, ValueError):  # it takes no mask of this shape
            return 0
        if not error < max(1e-3, 8 * torch.finfo(self.module.dtype).eps):
            return 0
        return getattr(self.config.get_text_config(decoder=True), "sliding_window", None) or math.inf

    @torch.inference_mode()
    def _tree(self, tokens: Sequence[int], ancestors: Array, last: int) -> Tensor:
        visible = torch.from_numpy(ancestors).to(self.device)
        mask = torch.where(visible, 0, torch.finfo(self.module.dtype).min).to(self.module.dtype)
        output = self.module(
            input_ids=torch.tensor([tokens], device=self.device),
            position_ids=visible.sum(dim=1)[None] - 1,
            attention_mask=mask[None, None],
            use_cache=False,
            **({"logits_to_keep": last} if "logits_to_keep" in self.arguments else {}),
        )
        logits: Tensor = output.logits[0, -last:]
        return logits

    def input_embeddings(self) -> Floats:
        weight: Tensor = self.module.get_input_embeddings().weight[: self.tokenizer.width]
        return weight.to("cpu", torch.float32, copy=True).numpy()

    def output_embeddings(self) -> Floats:
        """From the safetensors alone where they hold it, so that a large model need not be loaded."""
        with loading(self.name):
            self._check_causal()
            with torch.device("meta"):  # only to learn the layer's names, of which a tied one has two
                outline: Any = AutoModelForCausalLM.from_config(
                    copy(self.config), trust_remote_code=self._trusted
                )
            layer = outline.get_output_embeddings().weight
            names = [
                name for name, found in outline.named_parameters(remove_duplicate=False) if found is layer
            ]
            stored = checkpoint.read_output_layer(self.name, names[::-1], layer.shape)
        if stored is not None:
            return stored
        weight: Tensor = self.module.get_output_embeddings().weight
        return weight.to("cpu", torch.float32, copy=True).numpy()

    def weights_digest(self) -> str:
        with loading(self.name):
            return checkpoint.revision(self.name)

    def _check_causal(self) -> None:
        architectures = " ".join(self.config.architectures or [])
        if self.config.is_encoder_decoder or "MaskedLM" in architectures:
            raise ValueError(f"it is not a causal language model, but {architectures}")


class TransformersDecoder:
    """Rows are padded on the left. A model without a standard cache reads its whole rows at each step."""

    logits: Tensor

    def __init__(self, model: TransformersModel, prompts: Sequence[Sequence[int]]) -> None:
        self._model = model
        self._cache_argument = next((name for name in CACHE_ARGUMENTS if name in model.arguments), "")
        self._cache: Cache | None = None
        longest = max(map(len, prompts))
        padding = [longest - len(prompt) for prompt in prompts]
        padded = [[prompt[0]] * n + list(prompt) for n, prompt in zip(padding, prompts, strict=True)]
        self._tokens = torch.tensor(padded, device=model.device)  # [B, time]
        self._padding = torch.tensor(padding, device=model.device)[:, None]  # [B, 1]
        self._forward()

    @torch.inference_mode()
    def keep(self, rows: Sequence[int]) -> None:
        index: Any = torch.tensor(rows, device=self._model.device)
        self._tokens, self._padding, self.logits = (
            self._tokens[index],
            self._padding[index],
            self.logits[index],
        )
        if self._cache is not None:
            self._cache.reorder_cache(index)

    def append(self, tokens: Tensor) -> None:
        self._tokens = torch.cat([self._tokens, tokens[:, None]], dim=1)
        self._forward()

    @torch.inference_mode()
    def _forward(self) -> None:
        unread = slice(None) if self._cache is None else slice(-1, None)
        offered: dict[str, Any] = {"use_cache": True, "logits_to_keep": 1, self._cache_argument: self._cache}
        if self._model.can_pad:
            positions = torch.arange(self._tokens.shape[1], device=self._model.device) - self._padding
            offered["attention_mask"] = (positions >= 0).long()
            offered["position_ids"] = positions[:, unread].clamp(min=0)
        taken = {name: value for name, value in offered.items() if name in self._model.arguments}
        output = self._model.module(input_ids=self._tokens[:, unread], return_dict=True, **taken)
        cache = output.get(self._cache_argument)
        self._cache = cache if isinstance(cache, Cache) else None
        self.logits = output.logits[:, -1]
