"""Language models behind one small protocol."""

import os
from pathlib import Path
from typing import Any

from semtemp.backends.protocol import Backend

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def open_model(
    name: Any,
    *,
    tokenizer: Any = None,
    device: str | None = None,
    dtype: str | None = None,
    trust_remote_code: bool = False,
) -> Backend:
    """A hub model, a folder, a GGUF file or a loaded model. A back end is imported only when it is used."""
    if not isinstance(name, str | os.PathLike):
        from semtemp.backends.transformers.model import LoadedModel

        if device or dtype:
            raise ValueError("a loaded model stays on its device and in its type; drop device and dtype")
        return LoadedModel(name, tokenizer)
    if tokenizer is not None:
        raise ValueError(f"tokenizer goes with a loaded model, and {os.fspath(name)!r} has its own; drop it")
    name = os.fspath(Path(name).expanduser() if str(name).startswith("~") else name)
    if Path(name).is_dir():  # one folder has one name in results, with or without a final slash
        name = str(Path(name))
    elif Path(name).suffix.lower() == ".gguf":
        from semtemp.backends.llamacpp.model import GgufModel

        return GgufModel(name, device=device, dtype=dtype)
    elif Path(name).is_file():
        raise ValueError(f"cannot load the model {name!r}: it is a file; name a folder or a .gguf file")
    from semtemp.backends.devices import choose_device, choose_float_type
    from semtemp.backends.lstm.folder import is_lstm_folder

    chosen = choose_device(device)
    float_type = choose_float_type(dtype, chosen)
    if is_lstm_folder(name):
        from semtemp.backends.lstm.model import LstmModel

        return LstmModel(name, chosen, float_type)
    from semtemp.backends.transformers.model import TransformersModel

    return TransformersModel(name, chosen, float_type, trust_remote_code)
