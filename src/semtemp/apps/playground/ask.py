"""The Ask tab."""

import json
import time
from typing import Any

import gradio as gr

from semtemp._util.errors import check_integer
from semtemp.answers.asking import DEFAULT_CANDIDATES
from semtemp.answers.choosing import Choosing
from semtemp.apps.playground.controls import Controls, check_seed, regimes, seed_field
from semtemp.apps.playground.views import render
from semtemp.apps.playground.wiring import live, on
from semtemp.apps.playground.workbench import Workbench, check_length

MAX_ANSWERS = 64
SHOWN_WORDINGS = 3


def add(page: gr.Blocks, tab: gr.Tab, bench: Workbench, controls: Controls) -> None:
    with gr.Row():
        question = gr.Textbox(
            "What is the capital of Australia?", label="Question", max_lines=6, scale=5, min_width=280
        )
        seed = seed_field(page)
        count = gr.Number(DEFAULT_CANDIDATES, label="Answers", min_width=90)
    with gr.Row(elem_classes="actions"):
        start = gr.Button("Ask", variant="primary", size="md")
    asked = gr.Textbox(visible=False)  # a gr.State reports its changes to queued events only

    def note(*values: Any) -> str:
        return json.dumps([*values, time.monotonic()])  # so that asking the same again is a change too

    def view(noted: str, between: float, within: float) -> str:
        if not noted:
            return render("before_asking")
        return meanings(bench, *json.loads(noted)[:-1], between=between, within=within)

    on([start.click, question.submit], note, [question, seed, count, controls.plain], [asked])
    live("meanings", view, [asked, controls.between, controls.within], [tab.select])


def meanings(
    bench: Workbench,
    question: str,
    seed: int,
    count: int,
    temperature: float,
    *,
    between: float,
    within: float,
) -> str:
    """The answers are drawn and grouped once. The two temperatures only weigh them."""
    if not check_length("the question", question).strip():
        raise ValueError("the question is empty; type one")
    drawing, _ = regimes(temperature, between, within)
    count = check_integer("the number of answers", count, 1, MAX_ANSWERS)
    pool = bench.answers(question, check_seed(seed), count, drawing)
    choosing = Choosing(category_temperature=between, token_temperature=within)
    answer = choosing.answer(pool.candidates, pool.labels, pool.seed)
    return render("meanings", answer=answer, choosing=choosing, temperature=temperature, shown=SHOWN_WORDINGS)
