"""The rules of a job: those that it brings, and those that its settings ask for."""

from semtemp.backends.protocol import Backend
from semtemp.engine.requests import Job
from semtemp.sampling.rules import Rule


def rules_for(job: Job, backend: Backend) -> list[Rule]:
    return list(job.rules)
