"""The Categories tab."""

import re
from contextlib import suppress
from functools import partial

import gradio as gr

from semtemp.apps.playground.controls import Controls
from semtemp.apps.playground.inputs import check_text
from semtemp.apps.playground.views import render
from semtemp.apps.playground.wiring import live
from semtemp.apps.playground.workbench import Workbench
from semtemp.backends.tokenizer import Tokenizer
from semtemp.core.partition import Partition
from semtemp.partitioning.listing import categories_of

LEADING_CATEGORIES, MAX_CATEGORIES = 8, 12
TOKENS_OF_LEADING, TOKENS_OF_FOUND = 10, 50
NUMBERED = re.compile(r"category\W*([0-9]{1,18})", re.IGNORECASE)


def add(tab: gr.Tab, bench: Workbench, controls: Controls) -> None:
    word = gr.Textbox(label="Word", placeholder="A word or a category's name, such as Monday", max_lines=1)
    live("listing", partial(listing, bench), [word, controls.partition], [tab.select])
    with gr.Row(elem_classes="actions"):
        score = gr.Button("Score the partitions", size="md")
    live("scores", lambda: render("scores", scores=bench.scores()), [], [score.click])


def listing(bench: Workbench, text: str, partition_name: str) -> str:
    """The categories of whatever was typed, or else the leading ones."""
    text, partition = check_text("Word", text).strip(), bench.partition(partition_name)
    tokenizer, named = bench.engine().tokenizer, _named(partition, text)
    is_numbered = named and NUMBERED.fullmatch(text)
    own, others = _tokens(tokenizer, text) if text and not is_numbered else ([], [])
    found = [token for token in dict.fromkeys([*others, *own]) if token not in partition.excluded]
    labels = list(dict.fromkeys([*named, *partition.labels[found].tolist()]))
    keys, size = [f"category:{label}" for label in labels], TOKENS_OF_FOUND if text else TOKENS_OF_LEADING
    rows = (
        categories_of(partition, keys[:MAX_CATEGORIES], LEADING_CATEGORIES, size) if keys or not text else []
    )
    for row in rows:
        first = [token for token in found if partition.labels[token] == row["category"]]
        row["token_ids"] = list(dict.fromkeys([*first, *row["token_ids"]]))
    return render(
        "listing",
        partition=partition,
        text=text,
        own=own,
        found=found,
        rows=rows,
        left_out=len(labels[MAX_CATEGORIES:]),
        spelling=bench.spelling,
    )


def _named(partition: Partition, text: str) -> list[int]:
    """The categories that the text names, as the page shows them or by number, in any letter case."""
    labels = [label for name, label in partition.names.items() if name.casefold() == text.casefold()]
    with suppress(ValueError):
        labels.append(partition.find(int(number[1]) if (number := NUMBERED.fullmatch(text)) else text))
    return labels if text else []


def _tokens(tokenizer: Tokenizer, text: str) -> tuple[list[int], list[int]]:
    """The text's tokens inside a sentence, and the single tokens that spell it in any letter case."""
    cases = dict.fromkeys([text, text.lower(), text.capitalize(), text.upper()])
    singles = [token for case in cases for token in tokenizer.vocabulary.tokens_of(case)]
    if exact := tokenizer.vocabulary.tokens_of(text):
        return exact[:1], singles
    # Some tokenizers put a space before every text, so this one is read after a word.
    before, joined = tokenizer.tokenize("a"), tokenizer.tokenize(f"a {text}")
    return [token for token in joined[len(before) :] if token < tokenizer.width], singles
