"""Any causal language model that transformers can load."""

from copy import copy
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from semtemp._util.arrays import Floats
from semtemp.backends import weights
from semtemp.backends.devices import precision_of
from semtemp.backends.hub import loading
from semtemp.backends.protocol import Runner
from semtemp.backends.stateful import StatefulRunner
from semtemp.backends.tokenizer import Tokenizer
from semtemp.backends.transformers import checkpoint
from semtemp.backends.transformers.caches import OwnCaches
from semtemp.backends.transformers.packed import packed_runner
from semtemp.backends.transformers.tokenizer import TransformersTokenizer


class _Model:
    module: Any

    def __init__(self, name: str, config: Any, tokenizer: Any, generation_config: Any) -> None:
        text_config = config.get_text_config(decoder=True)
        self.name, self.config = name, config
        self.tokenizer: Tokenizer = TransformersTokenizer(tokenizer, name, text_config.vocab_size)
        lengths = (getattr(text_config, key, None) for key in ("max_position_embeddings", "max_seq_len"))
        self.context_length: int | None = next((n for n in lengths if n and n > 0), None)
        sources = tokenizer, text_config, config, generation_config
        ends = [getattr(source, "eos_token_id", None) for source in sources]
        self.end_tokens = frozenset(
            token for end in ends if end is not None for token in ([end] if isinstance(end, int) else end)
        )

    def runner(self) -> Runner:
        return packed_runner(self.module) or StatefulRunner(OwnCaches(self.module))

    def input_embeddings(self) -> Floats:
        return self._matrix(self.module.get_input_embeddings())

    def output_embeddings(self) -> Floats:
        return self._matrix(self.module.get_output_embeddings())

    def _matrix(self, layer: Any) -> Floats:
        weight: Tensor = layer.weight[: self.tokenizer.width].detach()
        return weight.to("cpu", torch.float32, copy=True).numpy()

    def _check_causal(self) -> None:
        architectures = " ".join(self.config.architectures or [])
        if self.config.is_encoder_decoder or "MaskedLM" in architectures:
            raise ValueError(f"it is not a causal language model, but {architectures}")


class LoadedModel(_Model):
    """A model that the user holds. Its weights are shared, and nothing about it is changed."""

    def __init__(self, module: Any, tokenizer: Any) -> None:
        if not isinstance(module, torch.nn.Module) or not hasattr(module, "get_output_embeddings"):
            raise ValueError(f"model must be a name, a path or a transformers model, got a {type(module)}")
        if not hasattr(tokenizer, "apply_chat_template"):
            raise ValueError(
                "a loaded model needs its transformers tokenizer, as in load(model, tokenizer=tokenizer), "
                f"got {tokenizer!r:.80}"
            )
        self.module = module
        name = self.module.name_or_path or type(module).__name__
        super().__init__(name, module.config, tokenizer, getattr(module, "generation_config", None))
        self.device, self.precision = self.module.device, precision_of(self.module.dtype)
        try:
            self._check_causal()
            if self.module.get_output_embeddings() is None:
                raise ValueError("it has no output layer; load it with AutoModelForCausalLM")
        except ValueError as error:
            raise ValueError(f"cannot use the model {name!r}: {error}") from None

    def weights_digest(self) -> str:
        return weights.digest(self.module)

    def changes(self) -> list[tuple[int, int]]:
        """Differs once a weight has been trained, moved or replaced, and takes no time to tell."""
        return [
            (one.data_ptr(), 0 if one.is_inference() else one._version) for one in self.module.parameters()
        ]


class TransformersModel(_Model):
    """Reads the configuration and the tokenizer at once, and the weights when they are first needed."""

    def __init__(
        self, name: str, device: torch.device, dtype: torch.dtype | None, trust_remote_code: bool
    ) -> None:
        self.device, self._dtype, self._trusted = device, dtype, trust_remote_code
        self.precision = precision_of(dtype)
        with loading(name):
            config = AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
            tokenizer: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)
            if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes up an empty one
                raise ValueError("it has no tokenizer files")
            has_own = checkpoint.optional_file(name, "generation_config.json")
            generation_config = GenerationConfig.from_pretrained(name) if has_own else None
        super().__init__(name, config, tokenizer, generation_config)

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
        return super().output_embeddings() if stored is None else stored

    def weights_digest(self) -> str:
        with loading(self.name):
            return checkpoint.revision(self.name)
