"""The settings beside the tabs. Their values live in the browser, so each browser tab has its own."""

import gradio as gr

from semtemp._util.errors import check_integer
from semtemp.analysis.explain import DEFAULT_COMPARED_TEMPERATURE
from semtemp.apps.playground.wiring import on
from semtemp.apps.playground.workbench import Workbench
from semtemp.core.settings import DEFAULT_TEMPERATURE, Settings
from semtemp.engine.requests import fresh_seed

HOTTEST = 3
SEEDS = 999_999  # short enough to read out
LARGEST_SEED = 2**53 - 1  # a browser rounds larger numbers


class Controls:
    def __init__(self, bench: Workbench) -> None:
        with gr.Group(elem_classes="semantic"):
            self.between = _slider("Category temperature", "Between categories", DEFAULT_COMPARED_TEMPERATURE)
            self.within = _slider("Token temperature", "Within a category", DEFAULT_TEMPERATURE)
        with gr.Group(elem_classes="plain"):
            self.plain = _slider("Plain temperature", "To compare with", DEFAULT_COMPARED_TEMPERATURE)
        self.temperatures = [self.plain, self.between, self.within]
        self.partition = gr.Radio(bench.partition_names, value=bench.default_partition, label="Partition")
        self.chat = gr.Checkbox(label="Use the chat template")


def regimes(plain: float, between: float, within: float) -> tuple[Settings, Settings]:
    """The plain and the semantic settings, from the values of `Controls.temperatures`."""
    if None in (plain, between, within):
        raise ValueError("a temperature is empty; type a number, or move its slider")
    return Settings(temperature=plain), Settings(category_temperature=between, token_temperature=within)


def seed_field(page: gr.Blocks) -> gr.Number:
    """Each browser tab gets a seed of its own as it loads."""
    seed = gr.Number(0, label="Seed", min_width=120)
    on([page.load], new_seed, [], [seed])
    return seed


def new_seed() -> int:
    return 1 + fresh_seed() % SEEDS


def check_seed(seed: int) -> int:
    return check_integer("the seed", seed, 0, LARGEST_SEED)


def _slider(label: str, info: str, value: float) -> gr.Slider:
    return gr.Slider(0, HOTTEST, value, step=0.05, label=label, info=info, buttons=[])
