"""A GGUF file's vocabulary and embeddings, which are enough for most partitions. llama.cpp runs the rest."""

import hashlib
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import tokenizers
import torch
from tokenizers import decoders
from transformers import PreTrainedTokenizerFast

from semtemp._util.arrays import Floats
from semtemp._util.errors import first_line, require
from semtemp.backends.llamacpp.vocabulary import SPACE_MARK, token_ids
from semtemp.backends.tokenizer import Tokenizer
from semtemp.core.prompts import Prompt

gguf = require("gguf", "llamacpp")

INPUT_LAYER, OUTPUT_LAYER = "token_embd.weight", "output.weight"
BYTE_LEVEL, SENTENCEPIECE = ("gpt2",), ("llama", "gemma4")  # values of tokenizer.ggml.model
MAX_LIST_LENGTH = 4_000_000


class GgufModel:
    """A `LanguageModel` that cannot be run."""

    context_length: int | None = None
    can_pad = False

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype | None) -> None:
        self.name, self.device, self._file = name, device, _open(name)
        entries = self._file.get_field("tokenizer.ggml.tokens")
        if entries is None:
            raise _unreadable(name, "it holds no vocabulary; of a split model, name the first file")
        pieces = [entries.parts[index].tobytes() for index in entries.data]
        self.tokenizer: Tokenizer = _DecodingTokenizer(self._backend(token_ids(pieces)), name, len(pieces))
        ends = (self._value(f"tokenizer.ggml.{kind}_token_id") for kind in ("eos", "eot", "eom"))
        self.end_tokens = frozenset(token for token in ends if token is not None and token < len(pieces))

    def start(self, prompts: Sequence[Sequence[int]]) -> NoReturn:
        raise _not_runnable(self.name)

    def input_embeddings(self) -> Floats:
        return self._matrix(INPUT_LAYER)

    def output_embeddings(self) -> Floats:
        # A model whose embeddings are tied has no output layer of its own.
        return self._matrix(OUTPUT_LAYER if OUTPUT_LAYER in self._tensors else INPUT_LAYER)

    def weights_digest(self) -> str:
        """Of the embeddings alone, since nothing else is read."""
        hasher = hashlib.sha256()
        for name in sorted(self._tensors.keys() & {INPUT_LAYER, OUTPUT_LAYER}):
            hasher.update(self._tensors[name].data)
        return hasher.hexdigest()

    def _value(self, key: str) -> Any:
        field = self._file.get_field(key)
        return None if field is None else field.contents()

    def _backend(self, vocabulary: dict[str, int]) -> Any:
        backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
        if (kind := self._value("tokenizer.ggml.model")) in BYTE_LEVEL:
            backend.decoder = decoders.ByteLevel()
        elif kind in SENTENCEPIECE:
            backend.decoder = decoders.Sequence([decoders.Replace(SPACE_MARK, " "), decoders.ByteFallback()])
        else:
            raise _unreadable(self.name, f"its tokenizer is of the kind {kind!r}; use its transformers form")
        types = dict(enumerate(self._value("tokenizer.ggml.token_type") or []))
        special = gguf.TokenType.CONTROL, gguf.TokenType.UNKNOWN
        backend.add_special_tokens(
            [piece for piece, token in vocabulary.items() if types.get(token) in special]
        )
        return PreTrainedTokenizerFast(tokenizer_object=backend)

    @cached_property
    def _tensors(self) -> dict[str, Any]:
        files = [self._file]
        for number in range(2, (self._value("split.count") or 1) + 1):
            name = re.sub(r"(?i)-00001(?=-of-\d{5}\.gguf$)", f"-{number:05}", self.name)
            if name == self.name:
                raise _unreadable(name, "it is split, so its name must end as in -00001-of-00002.gguf")
            files.append(_open(name))
        return {tensor.name: tensor for file in files for tensor in file.tensors}

    def _matrix(self, name: str) -> Floats:
        tensor = self._tensors.get(name)
        if tensor is None or tensor.shape.tolist()[1:] != [self.tokenizer.width]:
            raise _unreadable(self.name, f"it has no {name} with a row for each token")
        try:
            values = gguf.dequantize(tensor.data, tensor.tensor_type)
        except NotImplementedError:
            cause = f"the gguf package cannot read {tensor.tensor_type.name}; use another quantisation"
            raise _unreadable(self.name, cause) from None
        return np.require(values, np.float32, ["WRITEABLE", "ENSUREARRAY"])  # float32 is a view of the file


class _DecodingTokenizer(Tokenizer):
    """It has no merges, so it can't encode; only a model that runs would need that."""

    def encode(self, prompt: Prompt, chat: bool | None = None) -> NoReturn:
        raise _not_runnable(self._model_name)


class _BoundedReader(gguf.GGUFReader):  # type: ignore[misc, name-defined]
    """The package's own reader trusts a list's length, so a damaged one would fill the memory."""

    def _get_field_parts(self, offset: int, value_type: int) -> Any:
        if value_type == gguf.GGUFValueType.ARRAY and self._get(offset + 4, np.uint64)[0] > MAX_LIST_LENGTH:
            raise ValueError(f"a list has over {MAX_LIST_LENGTH:,} entries")
        return super()._get_field_parts(offset, value_type)


def _not_runnable(name: str) -> ValueError:
    return ValueError(
        f"semtemp reads {name} but does not run a GGUF model: build its partition with the kmeans, surface "
        "or groups method, or from its transformers form, and generate with semtemp.integrations.llama_cpp"
    )


def _open(name: str) -> Any:
    Path(name).open("rb").close()  # so that the error says why the file won't open
    try:
        return _BoundedReader(name)
    except (IndexError, KeyError, OverflowError, ValueError) as error:
        raise _unreadable(name, f"it is cut short, damaged or not GGUF ({first_line(error)})") from error


def _unreadable(name: str, cause: str) -> ValueError:
    return ValueError(f"cannot load the model {name!r}: {cause}")
