"""Whole commands on synthetic models: their time and peak memory, each in a process of its own."""

import subprocess
import sys
import time
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

# A process starts with its parent's peak memory, so a small one stands between the benchmark and the command.
LAUNCHER = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode and sys.exit(1);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def save_synthetic_model(folder: Path, width: int, hidden: int) -> None:
    """A tied output layer of random weights, under the smallest possible transformer."""
    sizes = {"intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "head_dim": 8}
    with torch.device("meta"):
        model = LlamaForCausalLM(
            LlamaConfig(vocab_size=width, hidden_size=hidden, tie_word_embeddings=True, **sizes)
        )
    model = model.to(torch.bfloat16).to_empty(device="cpu").requires_grad_(False)
    model.tie_weights()
    for weight in model.parameters():
        weight.uniform_(-0.1, 0.1) if weight.ndim > 1 else weight.fill_(1)
    model.save_pretrained(folder)
    words = Tokenizer(models.WordLevel({f"w{token}": token for token in range(width)}, unk_token="w0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words, bos_token="w1", eos_token="w2").save_pretrained(folder)


def cost(*arguments: object) -> list[object]:
    """The seconds and peak GB of `semtemp ARGUMENTS`."""
    command, start = [sys.executable, "-m", "semtemp", *map(str, arguments)], time.perf_counter()
    launched = subprocess.run([sys.executable, "-c", LAUNCHER, *command], stdout=subprocess.PIPE)
    if launched.returncode:
        raise SystemExit(f"semtemp {arguments[0]} failed")
    kilobytes = int(launched.stdout) / (1024 if sys.platform == "darwin" else 1)
    return [round(time.perf_counter() - start), kilobytes * 1024 / 1e9]
