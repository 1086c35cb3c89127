"""Language models behind one small protocol."""

import os
from pathlib import Path
from typing import Any

from semtemp._util.errors import SettingError
from semtemp.backends.protocol import Backend

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def open_model(
    name: Any,
    *,
    tokenizer: Any = None,
    device: str | None = None,
    device_map: str | dict[str, str | int] | None = None,
    dtype: str | None = None,
    trust_remote_code: bool = False,
) -> Backend:
    """A hub model, a folder, a GGUF file or a loaded model. A back end is imported only when it is used."""
    if not isinstance(name, str | os.PathLike):
        from semtemp.backends.transformers.model import LoadedModel

        if device or device_map or dtype:
            raise ValueError("a loaded model stays as it is; drop device and dtype, and device_map")
        return LoadedModel(name, tokenizer)
    if tokenizer is not None:
        raise ValueError(f"tokenizer goes with a loaded model, and {os.fspath(name)!r} has its own; drop it")
    if device and device_map:
        raise SettingError("device_map chooses the devices itself; drop it, or device")
    name = os.fspath(Path(name).expanduser() if str(name).startswith("~") else name)
    if Path(name).is_dir():  # one folder has one name in results, with or without a final slash
        name = str(Path(name))
    elif Path(name).suffix.lower() == ".gguf":
        from semtemp.backends.llamacpp.model import GgufModel

        if device_map not in (None, "auto"):  # llama.cpp uses every GPU unasked
            raise SettingError("a GGUF file takes no device_map but auto; set LLAMA_ARG_N_GPU_LAYERS instead")
        return GgufModel(name, device=device, dtype=dtype)
    elif Path(name).is_file():
        raise ValueError(f"cannot load the model {name!r}: it is a file; name a folder or a .gguf file")
    from semtemp.backends.devices import check_device_map, choose_device, choose_float_type
    from semtemp.backends.lstm.folder import is_lstm_folder

    check_device_map(device_map)
    chosen = choose_device(device)
    float_type = choose_float_type(dtype, chosen)
    if is_lstm_folder(name):
        from semtemp.backends.lstm.model import LstmModel

        return LstmModel(name, chosen, float_type)
    from semtemp.backends.transformers.model import TransformersModel

    return TransformersModel(name, chosen, device_map, float_type, trust_remote_code)
