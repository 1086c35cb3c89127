"""The one decoding loop. Jobs join and leave it at any step."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from semtemp._util.arrays import Array, Integers, stacked
from semtemp.core.partition import check_fit
from semtemp.engine.prefixes import KEPT, WORTH_SHARING, common_length
from semtemp.engine.requests import Job
from semtemp.engine.rows import Row
from semtemp.engine.sequences import Sequences
from semtemp.engine.steps import Step
from semtemp.sampling.sampler import Sampler

# Long prompts make smaller batches: a job waits while the batch's own prompt tokens would pass this.
MAX_PROMPT_TOKENS_PER_BATCH = 16_384
SPARE_SEQUENCES = 4 * KEPT  # for the kept prefixes, and for other loops on the same model


@dataclass(eq=False)
class _Branch:
    """A sequence of the runner, which all the rows that have the same tokens so far share."""

    sequence: int
    rows: list[Row]
    unread: list[int]
    logits: Array | None = None  # [V], of the next token, once all is read
    own_prompt_tokens: int = 0


@dataclass(eq=False)
class Loop:
    """Up to `batch_size` jobs are decoded at once, and further ones wait for their places."""

    sequences: Sequences
    batch_size: int
    _waiting: dict[Row, Integers] = field(default_factory=dict)  # each with its prompt
    _branches: list[_Branch] = field(default_factory=list)
    _last_job: tuple[Job, list[int], Integers] | None = None
    _has_begun: bool = False

    def __len__(self) -> int:
        return len(self._waiting) + sum(len(branch.rows) for branch in self._branches)

    def add(self, job: Job) -> None:
        """A job that cannot be done is refused here, and the others go on."""
        backend, last = self.sequences.backend, self._last_job
        tokenizer, prompt = backend.tokenizer, job.request.prompt
        if (partition := job.sampler.partition) is not None:
            check_fit(partition, tokenizer.width, backend.name, tokenizer.fingerprint)
        if not (last and last[0].request.prompt is prompt and last[0].decoding is job.decoding):
            tokens = tokenizer.encode(prompt, job.decoding, backend.context_length)
            last = self._last_job = job, tokens, np.array(tokens)
        self._waiting[Row(backend, job, last[1])] = last[2]

    def step(self) -> list[Step]:
        """One more token for each job in the batch."""
        with self.sequences.turn():
            if not self._has_begun:
                self.sequences.prefixes.begin_run(next(iter(self._waiting.values())))
                self._has_begun = True
            self._admit()
            steps = self._draw(self._read())
            self._branch_out()
        return steps

    def close(self) -> None:
        self.sequences.release(branch.sequence for branch in self._branches)
        self._waiting, self._branches = {}, []

    def _admit(self) -> None:
        prefixes = self.sequences.prefixes
        places = min(self.batch_size, self.sequences.runner.max_sequences - SPARE_SEQUENCES)
        places -= len(self) - len(self._waiting)
        new: dict[bytes, tuple[_Branch, Integers]] = {}
        for row, prompt in list(self._waiting.items()):
            if places < 1:
                break
            if same := new.get(prompt.tobytes()):
                same[0].rows.append(row)
            else:
                shared = prefixes.shared(prompt)
                own = len(prompt) - shared
                held = sum(branch.own_prompt_tokens for branch in self._branches)
                if own and held and own + held > MAX_PROMPT_TOKENS_PER_BATCH:
                    break
                if self.sequences.runner.can_rewind and any(
                    common_length(prompt, other) >= shared + WORTH_SHARING for _, other in new.values()
                ):
                    continue  # after this step, it can share what that other one has read
                sequence, read, logits = prefixes.start(prompt)
                self._branches.append(branch := _Branch(sequence, [row], row.prompt[read:], logits, own))
                new[prompt.tobytes()] = branch, prompt
            del self._waiting[row]
            places -= 1

    def _read(self) -> Array | None:
        """Give each branch its logits. Returns them as [rows, V] if each row has its own among them."""
        if not (reading := [branch for branch in self._branches if branch.unread]):
            return None
        logits = self.sequences.step({branch.sequence: branch.unread for branch in reading})
        for branch, own in zip(reading, logits, strict=True):
            branch.unread, branch.logits = [], own
            if not branch.rows[0].tokens:
                self.sequences.prefixes.keep_prompt(branch.sequence, branch.rows[0].prompt, own)
        return logits if len(reading) == len(self) - len(self._waiting) else None

    def _draw(self, batch: Array | None) -> list[Step]:
        rows = [row for branch in self._branches for row in branch.rows]
        logits = [branch.logits for branch in self._branches for _ in branch.rows]
        ruled = [row.ruled(own) for row, own in zip(rows, logits, strict=True)]
        by_sampler: defaultdict[Sampler, list[int]] = defaultdict(list)
        for place, row in enumerate(rows):
            by_sampler[row.job.sampler].append(place)
        is_whole = batch is not None and len(by_sampler) == 1 and not any(row.job.rules for row in rows)
        tokens: dict[int, int] = {}
        for sampler, places in by_sampler.items():
            some = batch if is_whole else stacked([ruled[place] for place in places])
            drawn = sampler.sample(some, [rows[place].generator for place in places])
            tokens.update(zip(places, drawn.tolist(), strict=True))
        return [row.add(tokens[place], logits[place], ruled[place]) for place, row in enumerate(rows)]

    def _branch_out(self) -> None:
        """Rows that drew different tokens part, and a branch whose rows have all finished is kept."""
        runner = self.sequences.runner
        for branch in list(self._branches):
            by_token: defaultdict[int, list[Row]] = defaultdict(list)
            for row in branch.rows:
                if not row.finished:
                    by_token[row.tokens[-1]].append(row)
            if not by_token:
                self._branches.remove(branch)
                self.sequences.prefixes.keep_reply(branch.sequence, row.prompt, row.tokens[:-1])
            for place, (token, rows) in enumerate(by_token.items()):
                if place:
                    self._branches.append(_Branch(runner.fork(branch.sequence), rows, [token]))
                else:
                    branch.rows, branch.unread, branch.logits = rows, [token], None
