"""Drawing each question's candidates, in rounds until the leading meaning is settled."""

import asyncio
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from typing import Any, TypeAlias

from semtemp._util.errors import check_integer
from semtemp.answers.candidates import Candidate
from semtemp.answers.choosing import Answer, Choosing
from semtemp.answers.grouping import Grouping, Vote
from semtemp.core.decoding import DEFAULT_BATCH_SIZE, Decoding
from semtemp.core.prompts import Messages, Prompt
from semtemp.core.reasoning import CUT_OFF_IN_PYTHON
from semtemp.core.settings import DEFAULT_TEMPERATURE, Settings
from semtemp.engine.requests import Request, fresh_seed, requests_for

Draw: TypeAlias = Callable[[list[Request]], Iterable[tuple[Request, Candidate]]]

DEFAULT_CANDIDATES = 16
DEFAULT_ANSWER_TOKENS = 64
DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
FIRST_ROUND = 8
RISK = 0.05  # of stopping early with the less likely of two meanings ahead


@dataclass(frozen=True)
class Asking:
    choosing: Choosing
    n: int = DEFAULT_CANDIDATES
    early_stop: bool = True

    def __post_init__(self) -> None:
        check_integer("n", self.n, 1, self.choosing.grouping.limit)

    @property
    def rounds(self) -> list[int]:
        """How many candidates there are after each round."""
        if not self.early_stop or self.choosing.category_temperature > 0:
            return [self.n]
        doublings = (FIRST_ROUND << step for step in range(self.n))
        return [*takewhile(lambda count: count < self.n, doublings), self.n]

    def answers(
        self, questions: Iterable[Request], draw: Draw, together: int
    ) -> Iterator[tuple[Request, Answer]]:
        """Each question with its answer, in order. `together` of them are drawn for at once."""
        waiting = iter(questions)
        while block := list(islice(waiting, together)):
            yield from zip(block, self._answers(block, draw), strict=True)

    def answer(self, question: str | Messages, draw: Draw, seed: int | None) -> Answer:
        requests = requests_for(
            [Prompt(question, where="the question")], 1, fresh_seed() if seed is None else seed
        )
        [answer] = self._answers(list(requests), draw)
        if answer.cut_in_reasoning:
            warnings.warn(CUT_OFF_IN_PYTHON, stacklevel=3)
        return answer

    def _answers(self, questions: list[Request], draw: Draw) -> list[Answer]:
        requests = [requests_for([question.prompt], self.n, question.seed) for question in questions]
        pools: list[list[Candidate]] = [[] for _ in questions]
        labels: dict[int, list[Vote]] = {}
        unsettled = list(range(len(questions)))
        for count in self.rounds:
            wanted = [
                replace(request, prompt_index=index)
                for index in unsettled
                for request in islice(requests[index], count - len(pools[index]))
            ]
            for request, candidate in sorted(draw(wanted), key=lambda pair: pair[0].sample_index):
                pools[request.prompt_index].append(candidate)
            labels |= {i: self.choosing.labels(pools[i], questions[i].prompt.text) for i in unsettled}
            # Each look takes its part of the risk.
            unsettled = [
                i for i in unsettled if count < self.n and doubt(labels[i]) > RISK / (len(self.rounds) - 1)
            ]
            if not unsettled:
                break
        return [self.choosing.answer(pools[i], labels[i], one.seed) for i, one in enumerate(questions)]


def doubt(votes: Sequence[Vote]) -> float:
    """The chance of so large a lead over the runner-up, if the two were equally likely: a sign test."""
    from scipy.special import bdtr

    counts = Counter(vote for vote in votes if vote.answer is not None)
    leader, second = [*(count for _, count in counts.most_common(2)), 0, 0][:2]
    return float(bdtr(second, leader + second, 0.5)) if leader else 1.0


def ask_server(
    url: str,
    question: str | Messages,
    *,
    model: str | None = None,
    key_variable: str = DEFAULT_KEY_VARIABLE,
    temperature: float | None = None,
    top_p: float | None = None,
    n: int = DEFAULT_CANDIDATES,
    category_temperature: float = DEFAULT_TEMPERATURE,
    token_temperature: float = DEFAULT_TEMPERATURE,
    min_confidence: float = 0.0,
    early_stop: bool = True,
    max_tokens: int = DEFAULT_ANSWER_TOKENS,
    stop: str | Sequence[str] = (),
    chat: bool | None = None,
    system: str | None = None,
    template_options: Mapping[str, Any] | None = None,
    seed: int | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    **grouping: Any,
) -> Answer:
    """`Model.ask` on an OpenAI-compatible server, which draws with `temperature` and `top_p`.

    `model` defaults to the server's first. The key is read from the environment variable `key_variable`.
    """
    from semtemp.answers.remote import open_remote  # it needs the server extra

    choosing = Choosing(
        category_temperature=category_temperature,
        token_temperature=token_temperature,
        min_confidence=min_confidence,
        grouping=Grouping(**grouping),
    )
    asking, settings = Asking(choosing, n, early_stop), Settings(temperature=temperature, top_p=top_p)
    decoding = Decoding(
        max_tokens=max_tokens,
        stop=stop,
        chat=chat,
        system=system,
        template_options=template_options,
        batch_size=batch_size,
    )

    def ask() -> Answer:
        with open_remote(url, model, key_variable, settings, decoding) as remote:
            return asking.answer(question, remote.draw, seed)

    with ThreadPoolExecutor(1) as thread:
        run: Callable[[], Answer] = ask
        with suppress(RuntimeError):
            asyncio.get_running_loop()  # a notebook has one, and a thread cannot run two
            run = thread.submit(ask).result
        return run()
