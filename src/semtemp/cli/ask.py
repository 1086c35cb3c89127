"""semtemp ask"""

import reprlib
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from semtemp.answers.asking import DEFAULT_ANSWER_TOKENS, DEFAULT_CANDIDATES, DEFAULT_KEY_VARIABLE, Asking
from semtemp.answers.choosing import Answer, Choosing
from semtemp.answers.grouping import MAX_CHARACTERS, Grouping
from semtemp.answers.judges import Judges
from semtemp.answers.stored import Pools
from semtemp.api.asking import Answering, Drawing, Marked, among, marked
from semtemp.api.batches import open_batch
from semtemp.api.model import engine_of
from semtemp.api.sources import weights_of
from semtemp.cli import options
from semtemp.cli.flags import Flags, with_flags
from semtemp.cli.inputs import Inputs
from semtemp.cli.sections import MODEL
from semtemp.cli.terminal import note_cut_reasoning, print_json, print_table, printable
from semtemp.core.decoding import Decoding
from semtemp.core.prompts import Prompt
from semtemp.core.settings import DEFAULT_TEMPERATURE, SEMANTIC_SETTINGS, Settings
from semtemp.engine.requests import Request, requests_for
from semtemp.runs.rows import Record, require_fields

DRAWING = Flags(
    Settings,
    without=SEMANTIC_SETTINGS,
    helps={
        "temperature": f"Plain temperature, which draws the candidates. [default: {DEFAULT_TEMPERATURE:g}]"
    },
)
DECODING = Flags(Decoding, without=["logprobs"], defaults={"max_tokens": DEFAULT_ANSWER_TOKENS})
MARKS = "right", "draws_right"
GROUPING = Flags(Grouping, defaults=Judges().given(), section="Grouping the candidates by meaning")


@with_flags
def ask(
    question: Annotated[
        str | None, Argument(metavar="QUESTION", help="The question.", show_default=False)
    ] = None,
    *,
    inputs: Inputs,
    candidate_file: Annotated[
        Path | None,
        Option(
            "--candidates",
            metavar="FILE",
            help="Choose among these answers: JSON or CSV with 'text' or 'candidates'.",
        ),
    ] = None,
    model_name: options.ModelOrServed = None,
    server_url: Annotated[
        str | None,
        Option("--server", metavar="URL", help="Use an OpenAI-compatible server.", rich_help_panel=MODEL),
    ] = None,
    key_variable: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The environment variable that holds the server's key.",
            rich_help_panel=MODEL,
        ),
    ] = DEFAULT_KEY_VARIABLE,
    choosing: Annotated[Choosing, Flags(Choosing, section="Choosing the answer")],
    meanings: Annotated[
        bool, Option("--meanings", help="Show the meanings, their shares and the entropy.")
    ] = False,
    n: Annotated[
        int | None,
        Option("-n", metavar="N", help=f"Candidates of each question. [default: {DEFAULT_CANDIDATES}]"),
    ] = None,
    early_stop: Annotated[
        bool, Option(help="At category temperature 0, draw fewer once the leader is settled.")
    ] = True,
    settings: Annotated[Settings, DRAWING],
    decoding: Annotated[Decoding, DECODING],
    grouping: Annotated[Grouping, GROUPING],
    seed: options.Seed = None,
    loading: options.Loading,
    out: options.Output,
) -> None:
    """Draw several answers, group them by meaning, and choose a meaning and then its wording.

    \b
    Example:
      semtemp ask "What is the capital of Peru?" --temperature 0.7 --category-temperature 0 --meanings
    """
    choosing = replace(choosing, grouping=replace(grouping, device=loading.device))
    asking = Asking(choosing, DEFAULT_CANDIDATES if n is None else n, early_stop)
    if (server_url is not None or candidate_file) and loading != options.Loading(loading.device):
        raise ValueError("--device-map, --dtype and --trust-remote-code are for a local model; drop them")
    pools = None
    prompts: Iterator[Prompt]
    total: int | None
    if candidate_file:
        draws = (inputs, settings, decoding) != (Inputs(), Settings(), Decoding(**DECODING.defaults))
        if draws or any(value is not None for value in (model_name, server_url, n)):
            raise ValueError(
                "--candidates draws nothing; drop --prompts, --model, --server, -n, --temperature, "
                "the filters and the other flags that draw"
            )
        pools = Pools(candidate_file, question)
        prompts, total = (pool.prompt for pool in pools), len(pools)
    elif (question is None) == (inputs.prompt_file is None) or (
        question is not None and not question.strip()
    ):
        raise ValueError("give either a QUESTION or --prompts FILE, or else --candidates FILE")
    else:
        prompts, total = inputs.prompts(question), inputs.count()

    shown: list[Record] = []

    def show(request: Request, result: Marked, line: Record) -> None:
        if result.right is not None:
            shown.append({name: line[name] for name in MARKS})
        if out.as_json:
            print_json(line)
        else:
            _show(request, result.answer, heading=total != 1, meanings=meanings)

    with open_batch(out.output, seed) as batch, ExitStack() as stack:
        source: Record
        answering: Answering
        if pools:
            source, answering = {}, partial(among, pools, choosing)
        elif server_url is None:
            engine = engine_of(loading.load(model_name))
            decoding = batch.dated(decoding, engine.tokenizer.prints_date)
            source, answering = Drawing(asking, settings, decoding, total == 1).local(engine)
            source |= weights_of(engine.backend) if out != options.Output() else {}
        else:
            from semtemp.answers.remote import open_remote  # it needs the server extra

            remote = stack.enter_context(
                open_remote(server_url, model_name, key_variable, settings, decoding)
            )
            source, answering = Drawing(asking, settings, decoding, total == 1).remote(remote)
        run = {"command": "ask", **choosing.as_json(), "seed": batch.seed, **source, **loading.recorded}
        requests = requests_for(prompts, 1, batch.seed)
        work = partial(_noted, answering, choosing.grouping)
        batch.resume(run, _check)
        batch.run("Asking", run, requests, total, work, _fields(), show, pools)
        if (results := batch.results) is None:
            _report_accuracy(shown, *MARKS)
        else:
            _report_accuracy(results.rows(), *map(results.name_for, MARKS))


def _noted(
    answering: Answering, grouping: Grouping, requests: Iterable[Request]
) -> Iterator[tuple[Request, Marked]]:
    cut = 0
    for request, answer in answering(requests):
        cut += answer.cut_in_reasoning
        yield request, marked(answer, request.prompt, grouping)
    note_cut_reasoning(cut, "candidate")


def _fields() -> dict[str, Callable[[Marked], object]]:
    names = "abstained", *(one.name for one in fields(Answer))
    found: dict[str, Callable[[Marked], object]] = {name: attrgetter(f"answer.{name}") for name in names}
    del found["cut_in_reasoning"]  # such a candidate is counted as empty and as cut off
    found["meanings"] = lambda result: list(map(asdict, result.answer.meanings))
    return found | {name: attrgetter(name) for name in MARKS}


def _check(row: Record) -> None:
    """Raises a ValueError for a row that is no result of this command."""
    require_fields(row, ["abstained", "text", "confidence", "entropy", "meanings"])
    for name in "confidence", "entropy", *(["draws_right"] if row.get("draws_right") else []):
        try:
            float(row[name])
        except (TypeError, ValueError):
            raise ValueError(f"{name!r} is {reprlib.repr(row[name])}, which is no number") from None


def _report_accuracy(rows: Iterable[Record], right: str, draws_right: str) -> None:
    """A table's rows can hold text."""
    scores = [
        (str(row.get(right)).lower() == "true", float(row[draws_right]))
        for row in rows
        if row.get(draws_right) not in (None, "")
    ]
    if count := len(scores):
        chosen, single = map(sum, zip(*scores, strict=True))
        print(
            f"Right: {chosen:,} of {count:,} ({chosen / count:.0%}). A single draw: {single / count:.0%}.",
            file=sys.stderr,
        )


def _show(request: Request, answer: Answer, *, heading: bool, meanings: bool) -> None:
    if heading:
        print(printable(f"--- prompt {request.prompt_index}\n> {request.prompt.text}"))
    if answer.text is not None:
        print(printable(answer.text))
    else:
        cause = "no candidate has one" if answer.unanswered else "every candidate is empty"
        cause = f"the largest share is {answer.confidence:.0%}" if answer.meanings else cause
        print(f"No answer: {cause}.", file=sys.stdout if heading else sys.stderr)
    if meanings and answer.meanings:
        print()
        rows = (
            [f"{one.share:.0%}", f"{one.probability:.0%}", one.answer, len(one.wordings), one.text]
            for one in answer.meanings
        )
        print_table(["share", "chance", "answer", "wordings", "likeliest wording"], rows)
        print(f"Semantic entropy: {answer.entropy:.2f} nats, from {answer.candidates:,} candidates.")
    notes = {
        "empty, and left out": answer.empty,
        "no answer found, and left out": answer.unanswered,
        "cut off at the limit of tokens": answer.cut_off,
        f"over {MAX_CHARACTERS:,} characters, and compared by start and end": answer.too_long,
    }
    for note, count in notes.items():
        if count:
            print(f"{count:,} of {answer.candidates:,} candidates: {note}.", file=sys.stderr)
