"""The Categories tab."""

from functools import partial

import gradio as gr

from semtemp.apps.playground.controls import Controls
from semtemp.apps.playground.views import render
from semtemp.apps.playground.wiring import live
from semtemp.apps.playground.workbench import Workbench, check_length
from semtemp.partitioning.listing import categories_of

LEADING_CATEGORIES = 5
TOKENS_OF_LEADING, TOKENS_OF_FOUND = 10, 50


def add(tab: gr.Tab, bench: Workbench, controls: Controls) -> None:
    word = gr.Textbox(label="Word", placeholder="Find the category of a word, such as Monday", max_lines=1)
    live("listing", partial(listing, bench), [word, controls.partition], [tab.select])
    with gr.Row(elem_classes="actions"):
        score = gr.Button("Score the partitions", size="md")
    live("scores", lambda: render("scores", scores=bench.scores()), [], [score.click])


def listing(bench: Workbench, word: str, partition_name: str) -> str:
    """The word's categories, or without a word the leading ones."""
    word = check_length("the word", word or "").strip()
    partition = bench.partition(partition_name)
    words, tokens = ([word], TOKENS_OF_FOUND) if word else ([], TOKENS_OF_LEADING)
    rows = categories_of(partition, words, LEADING_CATEGORIES, tokens)
    return render("listing", partition=partition, rows=rows, word=word)
