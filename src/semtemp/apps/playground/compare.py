"""The Compare tab."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import Any, Self

import gradio as gr

from semtemp._util.errors import check_integer
from semtemp.analysis.explain import Draw, draws
from semtemp.apps.playground.controls import Controls, check_seed, new_seed, regimes, seed_field
from semtemp.apps.playground.jobs import NotReadyError
from semtemp.apps.playground.views import notice, render
from semtemp.apps.playground.wiring import EVENT, STREAM, on, panel
from semtemp.apps.playground.workbench import Workbench, check_length
from semtemp.core.decoding import Decoding
from semtemp.core.prompts import Prompt
from semtemp.core.settings import Settings
from semtemp.engine.requests import requests_for
from semtemp.engine.steps import Completion
from semtemp.sampling.sampler import Sampler

DEFAULT_TOKENS, MAX_TOKENS = 64, 512
SECONDS_BETWEEN_FRAMES = 0.1
SELECT_ON_FOCUS = """
element.addEventListener("focusin", ({target}) => {
    if (target.dataset.step) trigger("select", {side: +target.dataset.side, step: +target.dataset.step});
});
"""


@dataclass(frozen=True)
class Generation:
    prompt: str
    seed: int
    max_tokens: int
    chat: bool
    partition: str
    plain: Settings
    semantic: Settings

    @classmethod
    def of(
        cls,
        bench: Workbench,
        prompt: str,
        seed: int,
        tokens: int,
        chat: bool,
        partition: str,
        *temperatures: float,
    ) -> Self:
        """From the values of the controls, checked."""
        return cls(
            check_length("the prompt", prompt),
            check_seed(seed),
            check_integer("the number of tokens", tokens, 1, MAX_TOKENS),
            bool(chat),
            bench.check_name(partition),
            *regimes(*temperatures),
        )


@dataclass
class Side:
    settings: Settings
    draws: list[Draw] = field(default_factory=list)
    finish_reason: str | None = None


@dataclass
class Comparison:
    """One browser tab's latest pair of continuations."""

    sides: list[Side] = field(default_factory=list)
    stopped: bool = False


def add(page: gr.Blocks, bench: Workbench, controls: Controls) -> list[Any]:
    """Returns the controls that describe a generation, in the order of `Generation.of`."""
    with gr.Row():
        prompt = gr.Textbox("Once upon a time", label="Prompt", max_lines=6, scale=5, min_width=280)
        seed = seed_field(page)
        length = gr.Number(DEFAULT_TOKENS, label="Tokens", min_width=90)
    with gr.Row(elem_classes="actions"):
        start = gr.Button("Generate", variant="primary", size="md")
        stop = gr.Button("Stop", interactive=False, size="md")
        reseed = gr.Button("New seed", size="md")
    texts = panel("texts", render("before_comparing"), SELECT_ON_FOCUS)
    alternatives, latest = panel("alternatives"), gr.State(Comparison())

    # The buttons change before and after the stream, never in it. Gradio's page patches each frame into
    # the one before, so of frames that arrive together it keeps only the last one's update to a button.
    def begin(comparison: Comparison) -> tuple[gr.Button, gr.Button, str]:
        comparison.stopped = False
        return gr.Button(interactive=False), gr.Button(interactive=True), ""

    def generate(comparison: Comparison, *values: Any) -> Iterator[str]:
        comparison.sides = []
        try:
            yield from frames(bench, comparison, Generation.of(bench, *values))
        except Exception as error:
            yield notice(error)

    def rest() -> tuple[gr.Button, gr.Button]:
        return gr.Button(interactive=True), gr.Button(interactive=False)

    def halt(comparison: Comparison) -> gr.Button:
        comparison.stopped = True
        return gr.Button(interactive=False)

    def select(comparison: Comparison, event: gr.EventData) -> str:
        if event.side >= len(comparison.sides) or event.step >= len(comparison.sides[event.side].draws):
            return ""  # a new pair has begun
        return render("alternatives", side=comparison.sides[event.side], step=event.step)

    inputs = [prompt, seed, length, controls.chat, controls.partition, *controls.temperatures]
    on([reseed.click], new_seed, [], [seed])
    begun = on(
        [start.click, prompt.submit], begin, [latest], [start, stop, alternatives], trigger_mode="once"
    )
    begun.then(generate, [latest, *inputs], [texts], **STREAM).then(rest, [], [start, stop], **EVENT)
    on([stop.click], halt, [latest], [stop])
    on([texts.select], select, [latest], [alternatives])
    return inputs


def frames(bench: Workbench, comparison: Comparison, g: Generation) -> Iterator[str]:
    """The two continuations as they grow, a token of each in turn."""
    [request] = requests_for([Prompt(g.prompt)], 1, g.seed)
    decoding = Decoding(max_tokens=g.max_tokens, chat=g.chat)
    sides = comparison.sides = [Side(g.plain), Side(g.semantic)]
    frame = partial(render, "texts", sides=sides, opening="" if g.chat else g.prompt)
    partition = None
    while partition is None and not comparison.stopped:
        try:
            partition = bench.partition(g.partition)
        except NotReadyError as waiting:
            yield notice(waiting)
    if partition is not None:
        yield frame(stopped=False)
        samplers = Sampler(**g.plain.given()), Sampler(partition, **g.semantic.given())
        shown_at = 0.0
        for events in zip_longest(*(draws(bench.model(), request, s, decoding) for s in samplers)):
            for side, event in zip(sides, events, strict=True):
                if isinstance(event, Completion):
                    side.finish_reason = event.finish_reason
                elif event:
                    side.draws.append(event)
            if comparison.stopped:
                break
            if time.monotonic() - shown_at > SECONDS_BETWEEN_FRAMES:
                yield frame(stopped=False)
                shown_at = time.monotonic()
    yield frame(stopped=comparison.stopped)
