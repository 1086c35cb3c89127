"""How the page's controls reach its views."""

from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr
from gradio.components import Component
from gradio.events import Dependency

from semtemp.apps.playground.jobs import NotReadyError
from semtemp.apps.playground.views import notice

SECONDS_BETWEEN_POLLS = 0.5
EVENT: dict[str, Any] = {
    "api_visibility": "private",
    "preprocess": False,  # handlers check the raw values, and say on the page what is wrong
    "queue": False,
    "show_progress": "hidden",
    "trigger_mode": "always_last",
}
# For the page's one stream. Queued events share a connection that Gradio closes when none is pending, and
# one that joins as it closes gets no result, so a second queued event would now and then hang.
STREAM: dict[str, Any] = EVENT | {
    "concurrency_limit": None,  # or one browser tab would wait for another
    "queue": True,
    "trigger_mode": "once",
}


def on(
    triggers: Sequence[Any],
    handler: Callable[..., Any],
    inputs: Sequence[Component],
    outputs: Sequence[Component],
    **options: Any,
) -> Dependency:
    event: Dependency = gr.on(triggers, handler, inputs, outputs, **EVENT | options)
    return event


def panel(elem_id: str, value: str = "", script: str | None = None) -> gr.HTML:
    return gr.HTML(value, elem_id=elem_id, elem_classes="view", apply_default_css=False, js_on_load=script)


def live(
    elem_id: str,
    view: Callable[..., str],
    inputs: Sequence[Any],
    triggers: Sequence[Any],
    script: str | None = None,
) -> None:
    """A panel that shows `view(*inputs)`: after a trigger, when an input changes, and when a wait is over."""
    output, timer = panel(elem_id, script=script), gr.Timer(SECONDS_BETWEEN_POLLS, active=False)

    def redraw(*values: Any) -> tuple[str, gr.Timer]:
        try:
            return view(*values), gr.Timer(active=False)
        except Exception as error:
            return notice(error), gr.Timer(active=isinstance(error, NotReadyError))

    triggers = [*triggers, timer.tick, *(component.change for component in inputs)]
    on(triggers, redraw, inputs, [output, timer])
