"""Telling one set of weights from another."""

import hashlib

import torch

from semtemp._util.errors import require

SAMPLED_VALUES = 4096


def digest(module: torch.nn.Module) -> str:
    """A hash of each tensor's checksum and of a sample of it, which takes as long as reading them once."""
    hasher = hashlib.sha256()
    for name, tensor in module.state_dict().items():
        if tensor.is_meta:  # accelerate has offloaded it
            owner, _, own_name = name.rpartition(".")
            with require("accelerate.utils", "large").align_module_device(
                part := module.get_submodule(owner)
            ):
                tensor = getattr(part, own_name).detach()
        words = tensor.flatten().view(torch.int32 if tensor.nbytes % 4 == 0 else torch.uint8)
        hasher.update(f"{name} {tensor.shape} {words.sum(dtype=torch.int32).item()}".encode())
        hasher.update(words[:: len(words) // SAMPLED_VALUES + 1].numpy(force=True).tobytes())
    return hasher.hexdigest()
