"""semtemp ask"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from semtemp._util.progress import progress
from semtemp.answers.asking import (
    DEFAULT_ANSWER_TOKENS,
    DEFAULT_CANDIDATES,
    DEFAULT_KEY_VARIABLE,
    Asking,
    Draw,
)
from semtemp.answers.candidates import Candidate
from semtemp.answers.choosing import Answer, Choosing
from semtemp.answers.drawing import draw
from semtemp.answers.embeddings import DEFAULT_EMBEDDER
from semtemp.answers.encoders import DEFAULT_ENTAILER, DEFAULT_READER
from semtemp.answers.grouping import DEFAULT_METHOD, MAX_CHARACTERS, Grouping
from semtemp.answers.stored import Pool, read_pools
from semtemp.backends import DEFAULT_MODEL, open_model
from semtemp.cli import options
from semtemp.cli.terminal import print_json, print_table, printable
from semtemp.core.settings import DEFAULT_TEMPERATURE, Settings
from semtemp.engine.loop import DEFAULT_BATCH_SIZE, Decoding
from semtemp.engine.requests import Request, fresh_seed, requests_for
from semtemp.runs.prompts import count_prompts
from semtemp.runs.results import Record, open_results, record
from semtemp.sampling.sampler import Sampler

Answers = Iterator[tuple[Request, Answer]]


def ask(
    question: Annotated[
        str | None, Argument(metavar="QUESTION", help="The question.", show_default=False)
    ] = None,
    prompt_file: options.PromptFile = None,
    candidate_file: Annotated[
        Path | None,
        Option(
            "--candidates",
            metavar="FILE",
            help="Choose among these answers: JSON Lines with 'text' or 'candidates'.",
        ),
    ] = None,
    model_name: options.ModelOrServed = None,
    server_url: Annotated[
        str | None, Option("--server", metavar="URL", help="Use an OpenAI-compatible server.")
    ] = None,
    key_variable: Annotated[
        str, Option(metavar="NAME", help="The environment variable that holds the server's key.")
    ] = DEFAULT_KEY_VARIABLE,
    category_temperature: Annotated[
        float, Option(metavar="T1", help="Between meanings; 0 takes the commonest.")
    ] = DEFAULT_TEMPERATURE,
    token_temperature: Annotated[
        float, Option(metavar="T2", help="Between a meaning's wordings; 0 takes the likeliest.")
    ] = DEFAULT_TEMPERATURE,
    min_confidence: Annotated[float, Option(metavar="P", help="Abstain if no meaning has this share.")] = 0.0,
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
    temperature: Annotated[
        float | None,
        Option(
            metavar="T",
            help=f"Plain temperature, which draws the candidates. [default: {DEFAULT_TEMPERATURE:g}]",
        ),
    ] = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    min_p: options.MinP = None,
    truncate: options.Truncate = None,
    max_tokens: Annotated[
        int, Option(metavar="N", help="The most tokens in a candidate.")
    ] = DEFAULT_ANSWER_TOKENS,
    stop: options.Stop = None,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"Group by answer, text, embedding or entailment. [default: {DEFAULT_METHOD}]",
        ),
    ] = None,
    extract: Annotated[
        str | None, Option(metavar="REGEX", help="Group by its last match, in place of a method.")
    ] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="X", help="The least cosine for embedding, or probability for entailment."),
    ] = None,
    embedder: Annotated[str, Option(metavar="M", help="The model that embeds texts.")] = DEFAULT_EMBEDDER,
    entailer: Annotated[
        str, Option(metavar="M", help="The model that judges entailment.")
    ] = DEFAULT_ENTAILER,
    reader: Annotated[
        str, Option(metavar="M", help="The model that finds the answer in a text.")
    ] = DEFAULT_READER,
    seed: options.Seed = None,
    chat: options.Chat = None,
    batch_size: options.BatchSize = DEFAULT_BATCH_SIZE,
    device: options.Device = None,
    dtype: options.Dtype = None,
    trust_remote_code: options.TrustRemoteCode = False,
    as_json: options.Json = False,
    output: options.Results = None,
) -> None:
    """Draw several answers, group them by meaning, and choose a meaning and then its wording.

    \b
    Example:
      semtemp ask "What is the capital of Peru?" --temperature 0.7 --category-temperature 0 --meanings
    """
    settings = options.settings_from(
        None, temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p, truncate=truncate
    )
    with _as_flags():
        judges = {"embedder": embedder, "entailer": entailer, "reader": reader, "device": device}
        grouping = Grouping(method=method, extract=extract, threshold=threshold, **judges)  # type: ignore[arg-type]
        choosing = Choosing(category_temperature, token_temperature, min_confidence, grouping)
        asking = Asking(choosing, DEFAULT_CANDIDATES if n is None else n, early_stop)
        decoding = Decoding(max_tokens=max_tokens, stop=stop or (), chat=chat, batch_size=batch_size)
    if str(output) == "-":
        output, as_json = None, True
    if (server_url is not None or candidate_file) and (dtype or trust_remote_code):
        raise ValueError("--dtype and --trust-remote-code are for a local model; drop them")
    if candidate_file:
        draws = settings != Settings() or decoding != Decoding(max_tokens=DEFAULT_ANSWER_TOKENS)
        if draws or any(value is not None for value in (prompt_file, model_name, server_url, n)):
            raise ValueError(
                "--candidates draws nothing; drop --prompts, --model, --server, -n, --temperature, "
                "the filters and the other flags that draw"
            )
        pools, digest = read_pools(candidate_file, question)
        prompts, total = iter([pool.prompt for pool in pools]), len(pools) or None
    else:
        if (question is None) == (prompt_file is None) or not (prompt_file or (question or "").strip()):
            raise ValueError("give either a QUESTION or --prompts FILE, or else --candidates FILE")
        prompts = options.prompts_from(question, prompt_file)
        total = count_prompts(prompt_file) if prompt_file else 1

    with ExitStack() as stack:
        results = stack.enter_context(open_results(output)) if output else None
        if seed is None:
            seed = results.run["seed"] if results is not None and results.run else fresh_seed()
        run: Record = {"command": "ask", **choosing.as_json(), "seed": seed}
        answer_all: Callable[[Iterable[Request]], Answers]
        drawing: Draw
        if candidate_file:
            answer_all, run = partial(_choose, pools, choosing), run | {"candidates": digest}
        else:
            if server_url is None:
                name = DEFAULT_MODEL if model_name is None else model_name
                model = open_model(name, device=device, dtype=dtype, trust_remote_code=trust_remote_code)
                drawing = partial(draw, model, sampler=Sampler(**settings.given()), decoding=decoding)
                together = max(1, batch_size // asking.rounds[0])
                run |= {
                    "model": model.name,
                    "chat": model.tokenizer.has_chat_template if chat is None else chat,
                }
            else:
                from semtemp.answers.remote import open_remote  # it needs the server extra

                with _as_flags():
                    remote = stack.enter_context(
                        open_remote(server_url, model_name, key_variable, settings, decoding)
                    )
                drawing, together = remote.draw, batch_size
                run |= {"model": remote.name, "chat": chat is not False, "engine": "openai"}
            shown = partial(_tracked, drawing) if total == 1 else drawing
            answer_all = partial(asking.answers, draw=shown, together=together)
            run |= {**settings.as_json(), "n": asking.n, "early_stop": early_stop}
            run |= {"max_tokens": max_tokens, "stop": decoding.stop, **({"dtype": dtype} if dtype else {})}
        requests = requests_for(prompts, 1, seed)
        if results is not None:
            results.check_run(run)
            requests = results.unfinished(requests)
        # On a terminal the results themselves show progress.
        is_long = total != 1 and (results is not None or not sys.stdout.isatty())
        with progress("Asking", total, len(results or ())) if is_long else nullcontext() as tracker:
            for request, answer in answer_all(requests):
                line = record(request, {"abstained": answer.abstained, **asdict(answer)}, run)
                if results is not None:
                    results.write(line)
                elif as_json:
                    print_json(line)
                else:
                    _show(request, answer, heading=total != 1, meanings=meanings)
                if tracker:
                    tracker.advance()
        if results is not None:
            results.finish()
            print(f"{output} holds {len(results):,} results.", file=sys.stderr)


@contextmanager
def _as_flags() -> Iterator[None]:
    try:
        with options.as_flags():
            yield
    except ValueError as error:
        message = re.sub(r"^(?=method|extract|threshold)|^(?=min_confidence)", "--", str(error))
        raise ValueError(
            re.sub(r"^n\b", "-n", message.replace("min_confidence", "min-confidence"))
        ) from error


def _tracked(drawing: Draw, requests: list[Request]) -> Iterator[tuple[Request, Candidate]]:
    with progress("Drawing", len(requests)) as tracker:
        for drawn in drawing(requests):
            yield drawn
            tracker.advance()


def _choose(pools: list[Pool], choosing: Choosing, requests: Iterable[Request]) -> Answers:
    for request in requests:
        candidates = pools[request.prompt_index].candidates
        labels = choosing.labels(candidates, request.prompt.text)
        yield request, choosing.answer(candidates, labels, request.seed)


def _show(request: Request, answer: Answer, *, heading: bool, meanings: bool) -> None:
    if heading:
        print(printable(f"--- prompt {request.prompt_index}\n> {request.prompt.text}"))
    if answer.text is not None:
        print(printable(answer.text))
    else:
        cause = (
            f"the largest share is {answer.confidence:.0%}" if answer.meanings else "every candidate is empty"
        )
        print(f"No answer: {cause}.", file=sys.stdout if heading else sys.stderr)
    if meanings and answer.meanings:
        print()
        rows = (
            [f"{one.share:.0%}", f"{one.probability:.0%}", len(one.wordings), one.text]
            for one in answer.meanings
        )
        print_table(["share", "chance", "wordings", "likeliest wording"], rows)
        print(f"Semantic entropy: {answer.entropy:.2f} nats, from {answer.candidates:,} candidates.")
    notes = {
        "empty, and left out": answer.empty,
        "cut off at the limit of tokens": answer.cut_off,
        f"over {MAX_CHARACTERS:,} characters, and compared by start and end": answer.too_long,
    }
    for note, count in notes.items():
        if count:
            print(f"{count:,} of {answer.candidates:,} candidates: {note}.", file=sys.stderr)
