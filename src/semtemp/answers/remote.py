"""Drawing candidates from any OpenAI-compatible server."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from semtemp._util.errors import SettingError
from semtemp.answers.candidates import Candidate
from semtemp.core.decoding import Decoding
from semtemp.core.settings import Settings, or_default
from semtemp.engine.remote.connection import CONTINUE, Connection, message_of, open_connection, openai
from semtemp.engine.remote.replies import Reply, parted, template_fields
from semtemp.engine.requests import Request

MAX_CHOICES = 16  # in one request
ALTERNATIVES = 5  # for each token; the most that every server with log-probabilities gives
OPTIONAL = ("n", "logprobs", "seed", "continue_final_message")  # what a server may refuse, and can do without


class RemoteModel:
    """Made by `open_remote`. It learns from the server's refusals and replies what not to ask for again."""

    def __init__(
        self, connection: Connection, name: str | None, settings: Settings, decoding: Decoding
    ) -> None:
        if unsupported := set(settings.given()) - {"temperature", "top_p", "truncate"}:
            raise SettingError(
                f"a server takes only temperature and top_p for the candidates; drop {min(unsupported)}"
            )
        for local in "date", "ban":
            if getattr(decoding, local):
                raise SettingError(f"{local} is for a local model; drop it, or the server")
        self._temperature, self._top_p = or_default(settings.temperature), settings.top_p or 1.0
        if settings.truncate != "after" or self._temperature == math.inf:
            raise ValueError("with a server, the temperature must be finite, and truncate must be 'after'")
        self._connection, self._decoding = connection, decoding
        self._thinks = False  # then stop strings are not sent, and are looked for in the answer alone
        # Otherwise the few alternatives don't tell how likely the sampler was to draw a token.
        self._refused = set() if self._temperature <= 1 and self._top_p == 1 else {"logprobs"}
        if name is None:
            with connection.explaining():
                name = next(iter(connection.runner.run(connection.models(None, "an API, and name --model"))))
        self.name: str = name

    def draw(self, requests: list[Request]) -> Iterator[tuple[Request, Candidate]]:
        """Each request with its candidate. Those that a server leaves out are asked for again."""
        while requests:
            size = 1 if "n" in self._refused else MAX_CHOICES
            by_prompt = [list(some) for _, some in groupby(requests, lambda request: request.prompt_index)]
            jobs = [some[start : start + size] for some in by_prompt for start in range(0, len(some), size)]
            requests = []
            for job, candidates in self._connection.each(self._ask, jobs, self._decoding.batch_size):
                yield from zip(job, candidates, strict=False)
                requests += job[len(candidates) :]

    async def _ask(
        self, job: list[Request], sends_stop: bool = True
    ) -> tuple[list[Request], list[Candidate]]:
        prompt, refused = job[0].prompt, set(self._refused)
        sends_stop = sends_stop and bool(self._decoding.stop) and not self._thinks
        chat = prompt.conversation(self._decoding, has_template=True) is not None
        with self._connection.explaining(f"{prompt.where}: "):
            while True:
                try:
                    reply = await self._send(job, chat, refused, sends_stop)
                    break
                except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                    if not (more := _blamed(f"{error.param} {message_of(error)}", refused)):
                        raise
                    refused |= more
        try:
            choices = [(one, parted(one, prompt, chat, self._decoding)) for one in reply.choices[: len(job)]]
            candidates = [self._candidate(choice, parts, chat) for choice, parts in choices]
        except (AttributeError, TypeError):
            candidates = []
        if not candidates:
            raise ValueError(
                f"{prompt.where}: {self._connection.url} replies without an answer; "
                "give the address of an OpenAI-compatible API"
            )
        self._refused |= refused | ({"n"} if len(candidates) < len(job) else set())
        self._thinks |= any(parts.reasoning is not None for _, parts in choices)
        if (
            sends_stop
            and (chat or self._thinks)
            and any(parts.was_stopped_early(one) for one, parts in choices)
        ):
            again = await self._ask(job, sends_stop=False)
            if self._thinks:
                return again
        # The server states only their sum.
        if isinstance(cost := getattr(getattr(reply, "usage", None), "completion_tokens", None), int):
            candidates = [replace(one, tokens=0 if at else cost) for at, one in enumerate(candidates)]
        return job, candidates

    async def _send(self, job: list[Request], chat: bool, refused: set[str], sends_stop: bool) -> Any:
        limit = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
        body: dict[str, Any] = {
            "temperature": self._temperature,
            limit: self._decoding.max_tokens,
        }
        body["top_p"] = self._top_p  # also at 1, or a server would use the model's own default
        if sends_stop:
            body["stop"] = list(self._decoding.stop)
        if "n" not in refused and len(job) > 1:
            body["n"] = len(job)
        if "seed" not in refused:
            body["seed"] = job[0].seed % 2**31
        if "logprobs" not in refused:
            body |= {"logprobs": True, "top_logprobs": ALTERNATIVES} if chat else {"logprobs": ALTERNATIVES}
        body["extra_body"] = template_fields(self._decoding)
        if (prompt := job[0].prompt).is_continued and "continue_final_message" not in refused:
            body["extra_body"] |= CONTINUE
        messages = prompt.conversation(self._decoding, has_template=True)
        return await self._connection.complete(self.name, prompt, messages, body)

    def _candidate(self, choice: Any, reply: Reply, chat: bool) -> Candidate:
        cut_off = choice.finish_reason in ("length", "content_filter") and reply.text == reply.answer
        try:
            if chat:
                steps = [
                    (t.logprob, [o.logprob for o in t.top_logprobs or []]) for t in choice.logprobs.content
                ]
            else:
                tops = [list(top.values()) for top in choice.logprobs.top_logprobs]
                steps = list(zip(choice.logprobs.token_logprobs, tops, strict=True))
            if reply.reasoning is not None or reply.text != reply.answer:
                tokens = [one.token for one in choice.logprobs.content] if chat else choice.logprobs.tokens
                steps = steps[_of_answer(tokens, reply)]
            log_prob = sum(drawn for drawn, _ in steps) if steps else None
            draw_log_prob = sum(_tempered(*step, self._temperature) for step in steps)
            return Candidate(reply.text, log_prob, draw_log_prob, cut_off)
        except (AttributeError, TypeError, ValueError):  # it gives none, or none that can be used
            return Candidate(reply.text, cut_off=cut_off)


def _of_answer(tokens: list[str], reply: Reply) -> slice:
    """The tokens that wrote the answer and ended it. Raises a ValueError if they don't spell it."""
    start, ends = "".join(tokens).rindex(reply.answer), list(accumulate(map(len, tokens)))
    last = None if reply.text == reply.answer else bisect_right(ends, start + len(reply.text)) + 1
    return slice(bisect_right(ends, start), last)


def _tempered(drawn: float, likeliest: list[float], temperature: float) -> float:
    """A token's log-probability at `temperature`. Below 1, the tokens that aren't listed hold little."""
    if temperature in (0, 1):
        return drawn * temperature
    # Even the likeliest token can be missing: a completion lists them by their text, which bytes share.
    is_listed = any(math.isclose(drawn, one, abs_tol=1e-4) for one in likeliest)
    listed = likeliest if is_listed else [*likeliest, drawn]
    return min(0.0, drawn / temperature - float(np.logaddexp.reduce(np.divide(listed, temperature))))


def _blamed(message: str, refused: set[str]) -> set[str]:
    """What to leave out after a refusal: the arguments that it names, or else all that are optional."""
    named = {name for name in OPTIONAL if re.search(rf"(?<![a-z\\]){name}\b", message.lower())}
    if "max_completion_tokens" in message and "unsupported" in message.lower():
        named.add("max_tokens")
    return named - refused or set(OPTIONAL) - refused


@contextmanager
def open_remote(
    url: str, name: str | None, key_variable: str, settings: Settings, decoding: Decoding
) -> Iterator[RemoteModel]:
    """The model `name` of the server at `url`, or else its first."""
    with open_connection(url, key_variable) as connection:
        yield RemoteModel(connection, name, settings, decoding)
