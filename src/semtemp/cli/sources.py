"""Where `semtemp generate` gets its completions: from a local model, or from a server."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from semtemp.backends.protocol import LanguageModel
from semtemp.cli import options
from semtemp.core.partition import Partition
from semtemp.core.settings import Settings
from semtemp.engine.loop import Decoding, decode
from semtemp.engine.requests import Completion, Request
from semtemp.integrations.vllm.served import DIGEST_LENGTH, arguments_for
from semtemp.runs.results import Record
from semtemp.sampling.sampler import Sampler

if TYPE_CHECKING:
    from semtemp.engine.remote.vllm import Server


@dataclasses.dataclass(frozen=True)
class Source:
    identity: Record  # what a run must have in common with the one that it resumes
    has_chat_template: bool
    # Each completion once it has finished and, to stream a single request, its text before that.
    decode: Callable[[Iterable[Request]], Iterator[str | Completion]]


def local(
    model: LanguageModel, partition: Partition | None, settings: Settings, decoding: Decoding
) -> Source:
    if settings.semantic or partition:
        partition = options.partition_for(model, partition)
        options.describe_overrides(partition, settings)
    sampler = Sampler(partition, **settings.given())
    return Source(
        {"model": model.name, "partition": partition.digest[:DIGEST_LENGTH] if partition else None},
        model.tokenizer.has_chat_template,
        lambda requests: decode(model, requests, sampler, decoding),
    )


def remote(server: "Server", partition: Path | None, settings: Settings, decoding: Decoding) -> Source:
    try:
        arguments = arguments_for(settings, partition, server.digests)
    except ValueError as error:
        raise ValueError(f"--partition: {error}") from None

    def events(requests: Iterable[Request]) -> Iterator[str | Completion]:
        for completion in server.complete(requests, arguments, decoding):
            yield from (completion.text, completion)

    identity = {"model": server.model_name, "partition": arguments.partition_digest, "engine": "vllm"}
    return Source(identity, server.has_chat_template, events)
