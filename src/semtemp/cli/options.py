"""The options that several commands share."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from semtemp.backends import DEFAULT_MODEL
from semtemp.backends.protocol import LanguageModel
from semtemp.cli.terminal import printable
from semtemp.core.partition import Partition, check_fit
from semtemp.core.presets import Preset
from semtemp.core.prompts import Prompt
from semtemp.core.settings import DEFAULT_TEMPERATURE, DEFAULT_TRUNCATE, Settings
from semtemp.partitioning.cache import cached
from semtemp.partitioning.listing import categories_of
from semtemp.partitioning.methods import DEFAULT_METHOD
from semtemp.runs.prompts import read_prompts

_UNLESS_GIVEN = f"[default: {DEFAULT_TEMPERATURE:g}]"

PromptText = Annotated[str | None, Argument(metavar="PROMPT", help="The prompt.", show_default=False)]
PromptFile = Annotated[
    Path | None,
    Option(
        "--prompts",
        metavar="FILE",
        help="Text with a prompt a line, or JSON Lines with 'prompt' or 'messages'; '-' is standard input.",
    ),
]
Chat = Annotated[
    bool | None, Option("--chat/--no-chat", help="Use the chat template. [default: if the model has one]")
]

ModelName = Annotated[str, Option("--model", metavar="M", help="A hub name or a folder.")]
ModelOrServed = Annotated[
    str | None,
    Option(
        "--model", metavar="M", help=f"A hub name or a folder. [default: {DEFAULT_MODEL}, or the server's]"
    ),
]
PluginServer = Annotated[
    str | None, Option("--server", metavar="URL", help="Use a vLLM server that runs semtemp's plugin.")
]
Device = Annotated[str | None, Option(metavar="D", help="A torch device. [default: cuda if there is one]")]
Dtype = Annotated[
    str | None,
    Option(metavar="TYPE", help="float32, bfloat16 or float16. [default: float32 on a CPU, else as stored]"),
]
TrustRemoteCode = Annotated[bool, Option("--trust-remote-code", help="Run code that comes with the model.")]

PartitionFile = Annotated[
    Path | None,
    Option(
        "--partition", metavar="FILE", help="A partition file. [default: the model's, built on first use]"
    ),
]
CategoryTemperature = Annotated[
    float | None, Option(metavar="T1", help=f"Between categories. {_UNLESS_GIVEN}")
]
TokenTemperature = Annotated[float | None, Option(metavar="T2", help=f"Within a category. {_UNLESS_GIVEN}")]
Overrides = Annotated[
    list[str] | None,
    Option(
        "--override",
        metavar="NAME=T",
        help="The token temperature of a named category, "
        "or of a word's; NAME may also be word:WORD or category:LABEL. Repeatable.",
    ),
]
Temperature = Annotated[float | None, Option(metavar="T", help="Plain temperature, in place of those three.")]
TopK = Annotated[int | None, Option(metavar="K", help="Keep the K likeliest tokens.")]
TopP = Annotated[float | None, Option(metavar="P", help="Keep the fewest tokens that hold this probability.")]
MinP = Annotated[
    float | None, Option(metavar="P", help="Keep tokens with this share of the top probability.")
]
Truncate = Annotated[
    str | None,
    Option(
        metavar="WHEN", help=f"Filter 'after' or 'before' the temperatures. [default: {DEFAULT_TRUNCATE}]"
    ),
]

Stop = Annotated[list[str] | None, Option(metavar="TEXT", help="End a sample here. Repeatable.")]
BatchSize = Annotated[int, Option(metavar="N", help="Samples decoded at once.")]
Seed = Annotated[int | None, Option(metavar="S", min=0, help="Makes the result repeatable.")]
Results = Annotated[
    Path | None, Option(metavar="FILE", help="Write JSON Lines here; the same command resumes it.")
]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw the result as PNG, SVG or PDF.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line.")]


@contextmanager
def as_flags() -> Iterator[None]:
    """Name the flag, not the Python argument, in a message about a bad setting."""
    try:
        yield
    except ValueError as error:
        names = r"(?<![\w'-])((category|token)_temperature|top_k|top_p|min_p|max_tokens|batch_size)\b"
        message = re.sub(names, lambda name: "--" + name[0].replace("_", "-"), str(error))
        raise ValueError(re.sub(r"^(?=temperature|truncate|stop)", "--", message)) from error


def settings_from(overrides: list[str] | None, preset: Preset | None = None, **values: Any) -> Settings:
    parsed: dict[str, float] = {}
    for override in overrides or []:
        name, _, text = override.rpartition("=")
        try:
            temperature = float(text if name else "")
        except ValueError:
            raise ValueError(f"--override must be NAME=TEMPERATURE, such as 7=0, got {override!r}") from None
        if parsed.setdefault(name, temperature) is not temperature:
            raise ValueError(f"--override names {name!r} twice; keep one")
    with as_flags():
        return (preset or Preset(DEFAULT_METHOD, Settings())).changed(overrides=parsed, **values)


def prompts_from(text: str | None, path: Path | None) -> Iterator[Prompt]:
    if path is None and text is not None:
        return iter([Prompt(text)])
    if path is None or text is not None:
        raise ValueError("give either a PROMPT or --prompts FILE")
    prompts = read_prompts(path)
    return chain([next(prompts)], prompts)  # a file that won't open is reported before a model loads


def describe_overrides(partition: Partition, settings: Settings) -> None:
    """A word's category can hold much more than the user had in mind, so say what it does."""
    for key, temperature in (settings.overrides or {}).items():
        [row] = categories_of(partition, [f"category:{partition.find(key)}"], None, 6)
        such_as = " ".join(map(repr, row["tokens"]))
        note = f"Temperature {temperature:g} for {key!r}: {row['size']:,} tokens, such as {such_as}"
        print(printable(note), file=sys.stderr)


def partition_for(model: LanguageModel, given: Partition | None) -> Partition:
    """The user's partition, checked against the model, or else the model's default."""
    if given is None:
        return cached(model, DEFAULT_METHOD)
    check_fit(given, model.tokenizer.width, model.name, model.tokenizer.fingerprint)
    return given
