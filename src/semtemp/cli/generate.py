"""semtemp generate"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from operator import attrgetter
from typing import Annotated

from typer import Option

from semtemp.api import sources
from semtemp.api.batches import open_batch
from semtemp.api.model import engine_of
from semtemp.cli import options
from semtemp.cli.flags import Flags, with_flags
from semtemp.cli.inputs import Inputs, PromptText
from semtemp.cli.terminal import print_json, print_table, printable
from semtemp.core.decoding import Decoding
from semtemp.engine.requests import MAX_SAMPLES, Request, requests_for
from semtemp.engine.steps import Completion, Step, in_order
from semtemp.runs.results import Record


@with_flags
def generate(
    prompt: PromptText = None,
    *,
    inputs: Inputs,
    model_name: options.ModelOrServed = None,
    server_url: options.PluginServer = None,
    sampling: options.Sampling,
    changes: options.SamplerFlags,
    n: Annotated[int, Option("-n", metavar="N", min=1, max=MAX_SAMPLES, help="Samples of each prompt.")] = 1,
    decoding: Annotated[Decoding, Flags(Decoding)],
    seed: options.Seed = None,
    loading: options.Loading,
    out: options.Output,
) -> None:
    """Continue a prompt, or each prompt of a file.

    \b
    Example:
      semtemp generate "Once upon a time" --category-temperature 0.5 --token-temperature 1.0
    """
    settings, prompts, count = sampling.settings(changes), inputs.prompts(prompt), inputs.count()
    if server_url is not None and loading != options.Loading():
        raise ValueError(
            "--device, --dtype and --trust-remote-code are for a local model; drop them or --server"
        )
    with open_batch(out.output, seed) as batch, ExitStack() as stack:
        if server_url is None:
            model = loading.load(model_name)
            source = sources.local(engine_of(model), sampling.sampler(model, settings))
        else:
            from semtemp.engine.remote.vllm import connect  # it needs the server extra

            server = stack.enter_context(connect(server_url, model_name))
            source = sources.remote(server, sampling.served_partition, settings)
        decoding = batch.dated(decoding, source.prints_date)
        run = {
            **source.identity,
            "seed": batch.seed,
            **decoding.recorded(source.has_chat_template),
            **loading.recorded,
        }
        requests, is_chat = requests_for(prompts, n, batch.seed), run["chat"]
        is_single = prompt is not None and n == 1
        if is_single and source.steps and out == options.Output():
            _stream(source.steps(requests, decoding), is_chat)
            return

        def work(requests: Iterable[Request]) -> Iterator[tuple[Request, Completion]]:
            finished = source.complete(requests, decoding)
            return ((one.request, one) for one in (finished if out.output else in_order(finished, n)))

        def show(request: Request, completion: Completion, line: Record) -> None:
            if out.as_json:
                print_json(line)
                return
            if not is_single:
                print(f"--- prompt {request.prompt_index}, sample {request.sample_index}")
            quoted = "" if is_single else f"> {request.prompt.text}\n"
            print(printable((quoted if is_chat else request.prompt.text) + completion.text))
            _show_tokens(completion)

        batch.run("Generating", run, requests, count * n if count else None, work, _fields(decoding), show)


def _fields(decoding: Decoding) -> dict[str, Callable[[Completion], object]]:
    fields: dict[str, Callable[[Completion], object]]
    fields = {name: attrgetter(name) for name in ("text", "token_ids", "finish_reason")}
    if decoding.logprobs:
        fields["tokens"] = lambda completion: list(map(asdict, completion.tokens or ()))
    return fields


def _stream(steps: Iterable[Step], is_chat: bool) -> None:
    for place, step in enumerate(steps):  # nothing is printed until the model has accepted the prompt
        opening = "" if place or is_chat else step.request.prompt.text
        print(printable(opening + step.text), end="", flush=True)
        if step.completion:
            print()
            _show_tokens(step.completion)


def _show_tokens(completion: Completion) -> None:
    if completion.tokens:
        rows = (
            [
                repr(t.text),
                t.id,
                f"{t.log_prob:.3f}",
                f"{t.draw_log_prob:.3f}",
                "" if t.category is None else t.category,
            ]
            for t in completion.tokens
        )
        print_table(["token", "id", "log_prob", "draw_log_prob", "category"], rows)
