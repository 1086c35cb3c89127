"""The Records tab."""

from functools import partial

import gradio as gr

from semtemp.apps.playground import recipes
from semtemp.apps.playground.controls import number_field, seed_field
from semtemp.apps.playground.inputs import ROWS
from semtemp.apps.playground.tabulating import Tables, tabulate
from semtemp.apps.playground.views import COPY_ON_CLICK, render
from semtemp.apps.playground.wiring import Launcher
from semtemp.apps.playground.workbench import Workbench

DEFAULT_ROWS = 20


def add(page: gr.Blocks, bench: Workbench) -> None:
    def view(tables: Tables, is_going: bool) -> str:
        command = None if is_going else recipes.records_command(bench, tables.order)
        return render("tables", order=tables.order, tables=tables.both, command=command)

    with gr.Row():
        prompt = gr.Textbox(
            "Make up a person at random.", label="Prompt", max_lines=6, scale=4, min_width=240
        )
        names = gr.Textbox("first name, city, job", label="Fields", max_lines=6, scale=4, min_width=240)
        fields = [prompt, names, seed_field(page), number_field(ROWS, DEFAULT_ROWS)]
    with gr.Row(elem_classes="actions"):
        launcher = Launcher("Make the tables", partial(tabulate, bench), fields)
    launcher.show("tables", view, script=COPY_ON_CLICK)
