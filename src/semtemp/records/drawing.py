"""Drawing a run's records. One that is cut off, invalid or repeated is drawn again."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from semtemp._util.errors import SettingError
from semtemp.backends.protocol import Backend
from semtemp.core.decoding import Decoding
from semtemp.core.prompts import Prompt
from semtemp.engine.requests import Job, Request
from semtemp.engine.steps import Completion, Step
from semtemp.records.plan import Table
from semtemp.records.steering import FieldRule

CUT_OFF, INVALID, REPEATED = "out of tokens", "invalid", "repeated"
# A repeat teaches the memory a way to a used value. So it is worth these tries and one for each such value,
# until the memory knows of no other way.
MOST_TRIES = {CUT_OFF: 8, INVALID: 16, REPEATED: 200}
TRIES_ONCE_RUN_OUT = 4


class Decoder(Protocol):
    """The part of `Loop` that is used here. A server stands in for it."""

    failures: list[tuple[Job, ValueError]]

    def add(self, job: Job) -> None: ...

    def cancel(self, job: Job) -> None: ...

    def step(self) -> list[Step]: ...

    def close(self) -> None: ...


@dataclass
class _Attempt:
    request: Request
    tries: Counter[str] = field(default_factory=Counter)


class Drawing:
    """`redrawn` counts the records that were drawn again, by cause, and `tokens` all that was drawn."""

    def __init__(
        self, table: Table, backend: Backend, decoding: Decoding, decoder: Callable[[], Decoder]
    ) -> None:
        self.table, self.redrawn, self.tokens = table, Counter[str](), 0
        self._backend, self._decoding, self._decoder = backend, decoding, decoder
        self._told: tuple[Prompt, Prompt] | None = None

    def records(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Any]]:
        """Each request's record as it finishes. A failure is raised after the records that were under way."""
        waiting, under_way = iter(requests), dict[Job, tuple[_Attempt, FieldRule]]()
        failure: Exception | None = None

        def start(attempt: _Attempt) -> None:
            job, rule = self._job(attempt)
            decoder.add(job)
            under_way[job] = attempt, rule

        with closing(self._decoder()) as decoder:
            while True:
                try:
                    while (
                        not failure
                        and len(under_way) < self._decoding.batch_size
                        and (new := next(waiting, None))
                    ):
                        start(_Attempt(new))
                except (ValueError, OSError) as error:
                    failure = error
                if not under_way:
                    break
                for step in decoder.step():
                    self.tokens += 1
                    if step.job not in under_way or not (step.completion or under_way[step.job][1].repeated):
                        continue
                    attempt, rule = under_way.pop(step.job)
                    self.tokens += rule.taken_back
                    if not step.completion:  # the rest of a record that repeats would be wasted
                        decoder.cancel(step.job)
                    cause, found = self._judge(step.completion, rule)
                    if cause is None:
                        self.table.keep(found)
                        yield attempt.request, found
                    elif error_ := self._give_up(attempt, rule, cause, found):
                        failure = failure or error_
                    else:
                        start(attempt)
                while decoder.failures:
                    job, failed = decoder.failures.pop()
                    under_way.pop(job, None)
                    failure = failure or failed
        if failure:
            raise failure

    def _job(self, attempt: _Attempt) -> tuple[Job, FieldRule]:
        request, rule = attempt.request, self.table.rule()
        if self._told is None or self._told[0] is not request.prompt:
            self._told = request.prompt, self._with_instruction(request.prompt)
        key = hashlib.sha256(f"{request.seed} {attempt.tries.total()}".encode()).digest()
        asked = replace(request, prompt=self._told[1], seed=int.from_bytes(key[:8]) >> 1)
        rules = self.table.plan.schema.rule(self._backend), rule
        return Job(asked, self.table.sampler, self._decoding, rules), rule

    def _with_instruction(self, prompt: Prompt) -> Prompt:
        if prompt.is_continued:
            raise ValueError(f"{prompt.where}: a record is a whole reply, so end with the user's message")
        text = f"{prompt.text}\n\n{self.table.plan.schema.instruction}".lstrip()
        if prompt.conversation(self._decoding, self._backend.tokenizer.has_chat_template) is None:
            return replace(prompt, content=f"{text}\n\n")
        return replace(prompt, content=[*prompt.messages[:-1], {**prompt.messages[-1], "content": text}])

    def _judge(self, done: Completion | None, rule: FieldRule) -> tuple[str | None, Any]:
        """None and the record, or else why it is not kept and a detail."""
        if done is None or done.finish_reason != "stop":
            return (REPEATED, rule.repeated) if rule.repeated else (CUT_OFF, None)
        try:
            record = self.table.plan.schema.parse(done.text)
        except ValueError as error:
            return INVALID, " ".join(str(error).split())[:300]
        repeated = self.table.repeated_field(record)
        return (REPEATED, repeated) if repeated else (None, record)

    def _give_up(self, attempt: _Attempt, rule: FieldRule, cause: str, detail: Any) -> ValueError | None:
        rule.abandon()
        self.table.discard(rule)
        most = MOST_TRIES[cause] + (len(self.table.counts[detail]) if cause == REPEATED else 0)
        attempt.tries[cause] += most // TRIES_ONCE_RUN_OUT if cause == REPEATED and rule.has_run_out else 1
        if attempt.tries[cause] < most:
            self.redrawn[cause] += 1
            return None
        where = f"{attempt.request.prompt.where}: {MOST_TRIES[cause]} draws of a record"
        return SettingError(
            {
                CUT_OFF: f"{where} ran out of tokens; raise max_tokens, or give long fields a maxLength",
                INVALID: f"{where} were invalid ({detail}); loosen that check",
                REPEATED: f"the unique values of {detail!r} ran out; ask for fewer records",
            }[cause]
        )
