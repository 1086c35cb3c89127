"""A GGUF file, or the several files of a split one, as llama.cpp reads it."""

import ctypes
import os
import re
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from semtemp._util.arrays import Floats
from semtemp._util.errors import require
from semtemp.backends.llamacpp.library import HeaderOptions, LlamaError, ggml, guarded, llama

# With these, the vocabulary of a model that is too new for this llama.cpp can still be read.
STAND_INS = {b"general.architecture": b"llama", b"tokenizer.ggml.pre": b"default"}
# What to tell the user, by words in llama.cpp's reason. The first that is found counts.
ADVICE = {
    "unknown model arch|unknown pre-tokenizer|unknown tokenizer": "a newer llama-cpp-python may know it",
    "alloc|memory|mmap failed": "there is too little memory for it; try a smaller quantisation",
    "split": "of a split model, name the first file, and keep the others beside it under their names",
    "": "it is cut short, damaged or not a language model in GGUF",
}


class GgufFile:
    """Opening it reads the settings and the vocabulary, and no weights."""

    def __init__(self, name: str) -> None:
        self.name = name
        Path(name).open("rb").close()  # so that the error says why the file won't open
        self._header = self._read_header()
        weakref.finalize(self, llama.llama_model_free, self._header).atexit = False
        self.vocabulary = llama.llama_model_get_vocab(self._header)
        if llama.llama_vocab_type(self.vocabulary) == llama.LLAMA_VOCAB_TYPE_NONE:
            raise self.refusal("it holds no vocabulary")
        self.width: int = llama.llama_vocab_n_tokens(self.vocabulary)

    def load(self, options: Any) -> int:
        """A `llama_model`, which the caller frees."""
        try:
            return guarded(llama.llama_model_load_from_file, os.fsencode(self.name), options)
        except LlamaError as error:
            reason = str(error).replace(self.name, "")
            advice = next(advice for words, advice in ADVICE.items() if re.search(words, reason))
            raise self.refusal(f"{advice} (llama.cpp: {error})") from None

    def value(self, key: str) -> str | None:
        length = llama.llama_model_meta_val_str(self._header, key.encode(), None, 0)
        if length < 0:
            return None
        text = ctypes.create_string_buffer(length + 1)
        llama.llama_model_meta_val_str(self._header, key.encode(), text, len(text))
        return text.value.decode(errors="replace")

    def number(self, key: str) -> int | None:
        """`key` may have {} for the architecture's name."""
        value = self.value(key.format(self.value("general.architecture")))
        return int(value) if value and value.isdecimal() else None

    def paths(self) -> list[Path]:
        count = self.number("split.count") or 1
        if count == 1:
            return [Path(self.name)]
        stem = self.name.rpartition("-00001-of-")[0]  # llama.cpp has checked the names
        return [Path(f"{stem}-{part:05}-of-{count:05}.gguf") for part in range(1, count + 1)]

    def stored(self, tensor: str) -> tuple[np.memmap[Any, Any], int, list[int]] | None:
        """A tensor's bytes, its type and its shape in ggml's order, if the model has it."""
        for path in self.paths():
            header = guarded(ggml.gguf_init_from_file, os.fsencode(path), HeaderOptions(no_alloc=True))
            try:
                if (index := ggml.gguf_find_tensor(header, tensor.encode())) >= 0:
                    start = ggml.gguf_get_data_offset(header) + ggml.gguf_get_tensor_offset(header, index)
                    data = np.memmap(path, np.uint8, "r", start, ggml.gguf_get_tensor_size(header, index))
                    shape = list(ggml.gguf_get_tensor_ne(header, index).contents)
                    return data, ggml.gguf_get_tensor_type(header, index), shape
            finally:
                ggml.gguf_free(header)
        return None

    def matrix(self, tensor: str) -> Floats:
        """[V, hidden] in float32."""
        stored = self.stored(tensor)
        if stored is None or stored[2][1:] != [self.width, 1, 1]:
            raise self.refusal(f"it has no {tensor} with a row for each token")
        gguf, (data, kind, _) = require("gguf", "llamacpp"), stored
        try:
            values = gguf.dequantize(data.reshape(self.width, -1), gguf.GGMLQuantizationType(kind))
        except (NotImplementedError, ValueError) as error:
            raise self.refusal(
                f"the gguf package cannot read it ({error}); use another quantisation"
            ) from None
        return np.require(values, np.float32, ["WRITEABLE", "ENSUREARRAY"])  # float32 is a view of the file

    def refusal(self, cause: str) -> ValueError:
        return ValueError(f"cannot load the model {self.name!r}: {cause}")

    def _read_header(self) -> int:
        options = llama.llama_model_default_params()
        options.vocab_only = True
        try:
            return self.load(options)
        except ValueError as error:
            if not re.search("unknown (model arch|pre-tokenizer)", str(error)):
                raise
        overrides = (llama.llama_model_kv_override * (len(STAND_INS) + 1))()  # an empty key ends the list
        for override, (key, value) in zip(overrides, STAND_INS.items(), strict=False):
            override.tag, override.key, override.value.val_str = llama.LLAMA_KV_OVERRIDE_TYPE_STR, key, value
        options.kv_overrides = overrides
        return self.load(options)
