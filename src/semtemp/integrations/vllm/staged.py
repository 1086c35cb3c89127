"""The rows whose samplers do more than a kernel: penalties, DRY, top-n-sigma or XTC. They go by the host."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from semtemp._util.arrays import Integers
from semtemp.sampling.histories import NO_HISTORY, drawable
from semtemp.sampling.sampler import Sampler

Work: TypeAlias = dict[int, tuple[Sampler, Integers]]  # for each row, its sampler and its history


@dataclass(eq=False)
class Staged:
    """One request. Only the V1 runner gives its tokens, and it goes on adding to `output`."""

    sampler: Sampler
    prompt: Integers
    output: Sequence[int]


def work_of_rows(requests: Mapping[int, Staged]) -> Work:
    """V1."""
    return {
        row: (one.sampler, np.concatenate([one.prompt, np.array(one.output, np.int64)]))
        for row, one in requests.items()
    }


def work_of_slots(requests: Mapping[int, Staged], states: Any, ctx: Any) -> Work:
    """V2. A row's history is its slot's committed tokens, and then the drafts of this step up to its own."""
    columns = ctx.expanded_idx_mapping, ctx.expanded_local_pos, ctx.pos, ctx.input_ids
    slots, drafts, positions, inputs = torch.stack([column.long() for column in columns]).tolist()
    work: Work = {}
    committed = NO_HISTORY
    for row, (slot, drafted) in enumerate(zip(slots, drafts, strict=True)):
        if slot in requests:
            if not drafted:  # a request's rows lie side by side
                committed = states.all_token_ids.gpu[slot, : positions[row] + 1].numpy(force=True)
            own = np.array(inputs[row + 1 - drafted : row + 1], np.int64)
            work[row] = requests[slot].sampler, np.concatenate([committed, own])
    return work


def overwrite(logits: Tensor, work: Work) -> None:
    """Replace those rows by their log-probabilities. An invalid one stays, as an error ends the server."""
    rows = list(work)
    on_host = logits[rows].float().numpy(force=True)
    for row, (sampler, history) in zip(on_host, work.values(), strict=True):
        with suppress(ValueError):
            row[:] = sampler.log_probs(row, history=drawable(history, len(row)))
    logits[rows] = torch.from_numpy(on_host).to(logits)
