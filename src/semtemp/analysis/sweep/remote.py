"""A vLLM server with semtemp's plugin as a sweep's engine."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from semtemp.analysis.sweep.drawing import Job, identity_of
from semtemp.analysis.sweep.grid import Candidate
from semtemp.core.partition import Partition
from semtemp.engine.loop import Decoding
from semtemp.engine.requests import Completion
from semtemp.integrations.vllm.served import arguments_for

if TYPE_CHECKING:
    from semtemp.engine.remote.vllm import Server


class RemoteEngine:
    def __init__(self, server: "Server", grid: Sequence[Candidate]) -> None:
        self._server, self.model_name = server, server.model_name
        self.has_chat_template = server.has_chat_template
        self.partitions: list[Partition | None] = [None] * len(grid)
        self._arguments = []
        for one in grid:
            try:
                if one.shuffled:
                    raise ValueError("a server cannot shuffle a partition; have it serve a random one")
                partition = Path(one.partition) if one.partition else None
                self._arguments.append(arguments_for(one.settings, partition, server.digests))
            except ValueError as error:
                raise ValueError(f"[{one.family}]: {error}") from None
        self.identities = [
            identity_of(arguments.settings, arguments.partition_digest, model=self.model_name, engine="vllm")
            for arguments in self._arguments
        ]

    def draw(
        self, jobs: Sequence[Job], decoding: Decoding
    ) -> Iterator[tuple[Job, Completion, dict[str, float]]]:
        for candidate, arguments in enumerate(self._arguments):
            requests = (job.request for job in jobs if job.candidate == candidate)
            for completion in self._server.complete(requests, arguments, decoding):
                yield Job(candidate, completion.request), completion, {}
