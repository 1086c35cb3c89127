"""Language models behind one small protocol."""

import os
from pathlib import Path

from semtemp._util.files import StrPath
from semtemp.backends.protocol import LanguageModel

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def open_model(
    name: StrPath, *, device: str | None = None, dtype: str | None = None, trust_remote_code: bool = False
) -> LanguageModel:
    """A hub model, a folder or a GGUF file. torch is imported only from here on."""
    from semtemp.backends.devices import choose_device, choose_float_type
    from semtemp.backends.lstm.model import LstmModel, is_lstm_folder

    name = os.fspath(Path(name).expanduser() if str(name).startswith("~") else name)
    if Path(name).is_dir():  # one folder has one name in results, with or without a final slash
        name = str(Path(name))
    chosen = choose_device(device)
    float_type = choose_float_type(dtype, chosen)
    if Path(name).suffix.lower() == ".gguf":
        from semtemp.backends.llamacpp.model import GgufModel

        return GgufModel(name, chosen, float_type)
    if Path(name).is_file():
        raise ValueError(f"cannot load the model {name!r}: it is a file; name the model's folder")
    if is_lstm_folder(name):
        return LstmModel(name, chosen, float_type)
    from semtemp.backends.transformers.model import TransformersModel

    return TransformersModel(name, chosen, float_type, trust_remote_code)
