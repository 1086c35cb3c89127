"""The page's layout."""

from functools import partial

import gradio as gr

from semtemp.apps.playground import ask, categories, compare, export, next_token, records
from semtemp.apps.playground.controls import Controls
from semtemp.apps.playground.views import render
from semtemp.apps.playground.wiring import live, panel
from semtemp.apps.playground.workbench import Workbench


def build(bench: Workbench) -> gr.Blocks:
    page: gr.Blocks = gr.Blocks(title="semtemp", analytics_enabled=False, fill_width=True)
    with page:
        with gr.Row(elem_id="header"):
            panel("title", render("title"))
            live("status", partial(_status, bench), [], [page.load])
        with gr.Row(elem_id="body"):
            work = gr.Column(scale=3, min_width=560, elem_id="work")
            with gr.Column(scale=1, min_width=270, elem_id="controls"):
                controls = Controls(bench)
            with work, gr.Tabs(overflow_behavior="wrap"):
                with gr.Tab("Next token"):
                    next_token.add(page, bench, controls)
                with gr.Tab("Compare"):
                    comparing = compare.add(page, bench, controls)
                with gr.Tab("Records", elem_id="records"):
                    records.add(page, bench)
                with gr.Tab("Categories") as tab:
                    categories.add(tab, bench, controls)
                with gr.Tab("Ask"):
                    ask.add(page, bench, controls)
                with gr.Tab("Code") as tab:
                    export.add(tab, bench, comparing)
    page.queue(api_open=False)
    return page


def _status(bench: Workbench) -> str:
    bench.partition(bench.default_partition)
    return render("ready", model_name=bench.model_name)
