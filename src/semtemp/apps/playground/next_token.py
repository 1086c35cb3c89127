"""The Next token tab."""

from functools import partial

import gradio as gr
import numpy as np

from semtemp.analysis.explain import Explainer, comparison
from semtemp.apps.playground.controls import Controls, regimes
from semtemp.apps.playground.views import render
from semtemp.apps.playground.wiring import live, on
from semtemp.apps.playground.workbench import Workbench, check_length
from semtemp.core.partition import Partition
from semtemp.core.vocabulary import Vocabulary

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
WEEKDAY_ANSWERS = {**dict.fromkeys(DAYS, 0.1), "I don't know": 0.3}
EXAMPLES = ("The election will be held in", "The minister spoke to reporters on", "Her name was")
SHOWN_TOKENS = 3


def add(page: gr.Blocks, bench: Workbench, controls: Controls) -> None:
    prompt = gr.Textbox(label="Prompt", placeholder="Type the start of a sentence", max_lines=6)
    with gr.Row(elem_classes="examples"):
        for title, text in {"The weekday example": "", **{text: text for text in EXAMPLES}}.items():
            on([gr.Button(title, size="sm").click], partial(str, text), [], [prompt])
    inputs = [prompt, controls.chat, controls.partition, *controls.temperatures]
    live("chart", partial(chart, bench), inputs, [page.load])


def chart(bench: Workbench, prompt: str, chat: bool, partition_name: str, *temperatures: float) -> str:
    """Without a prompt, the weekday example."""
    plain, semantic = regimes(*temperatures)
    compared = comparison(plain.temperature, semantic)
    if prompt:
        check_length("the prompt", prompt)
        partition, vocabulary = bench.partition(partition_name), bench.model().tokenizer.vocabulary
        explainer = Explainer(partition, vocabulary, *compared, tokens=SHOWN_TOKENS)
        logits = bench.logits(prompt, chat)
    else:
        partition = Partition([0] * len(DAYS) + [1], names={"a weekday": 0})
        vocabulary = Vocabulary("the weekday example", "", list(WEEKDAY_ANSWERS))
        explainer = Explainer(partition, vocabulary, *compared, tokens=len(DAYS))
        logits = np.log(list(WEEKDAY_ANSWERS.values()))
    return render("chart", e=explainer.of_logits(prompt, logits))
