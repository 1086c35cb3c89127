"""semtemp generate"""

import sys
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from typer import Option

from semtemp._util.progress import progress
from semtemp.backends import DEFAULT_MODEL, open_model
from semtemp.cli import options, sources
from semtemp.cli.terminal import print_json, printable
from semtemp.core.partition import Partition
from semtemp.core.presets import PRESETS, find_preset
from semtemp.engine.loop import DEFAULT_BATCH_SIZE, DEFAULT_MAX_TOKENS, Decoding
from semtemp.engine.requests import MAX_SAMPLES, Completion, finished, fresh_seed, in_order, requests_for
from semtemp.partitioning.cache import cached
from semtemp.runs.prompts import count_prompts
from semtemp.runs.results import Record, open_results, record


def generate(
    prompt: options.PromptText = None,
    prompt_file: options.PromptFile = None,
    model_name: options.ModelOrServed = None,
    server_url: options.PluginServer = None,
    preset_name: Annotated[
        str | None,
        Option(
            "--preset",
            metavar="NAME",
            help=f"Settings that the flags below then change: {', '.join(PRESETS)}.",
        ),
    ] = None,
    partition_file: options.PartitionFile = None,
    category_temperature: options.CategoryTemperature = None,
    token_temperature: options.TokenTemperature = None,
    overrides: options.Overrides = None,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    min_p: options.MinP = None,
    truncate: options.Truncate = None,
    n: Annotated[int, Option("-n", metavar="N", min=1, max=MAX_SAMPLES, help="Samples of each prompt.")] = 1,
    max_tokens: Annotated[int, Option(metavar="N", help="The most tokens in a sample.")] = DEFAULT_MAX_TOKENS,
    stop: options.Stop = None,
    seed: options.Seed = None,
    chat: options.Chat = None,
    batch_size: options.BatchSize = DEFAULT_BATCH_SIZE,
    device: options.Device = None,
    dtype: options.Dtype = None,
    trust_remote_code: options.TrustRemoteCode = False,
    as_json: options.Json = False,
    output: options.Results = None,
) -> None:
    """Continue a prompt, or each prompt of a file.

    \b
    Example:
      semtemp generate "Once upon a time" --category-temperature 0.5 --token-temperature 1.0
    """
    preset = None if preset_name is None else find_preset(preset_name.lower())
    settings = options.settings_from(
        overrides,
        preset,
        category_temperature=category_temperature,
        token_temperature=token_temperature,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        min_p=min_p,
        truncate=truncate,
    )
    with options.as_flags():
        decoding = Decoding(max_tokens=max_tokens, stop=stop or (), chat=chat, batch_size=batch_size)
    if str(output) == "-":
        output, as_json = None, True
    prompts = options.prompts_from(prompt, prompt_file)
    if server_url is not None and (device or dtype or trust_remote_code):
        raise ValueError(
            "--device, --dtype and --trust-remote-code are for a local model; drop them or --server"
        )
    partition = Partition.load(partition_file) if partition_file and server_url is None else None

    with ExitStack() as stack:
        results = stack.enter_context(open_results(output)) if output else None
        if seed is None:
            seed = results.run["seed"] if results is not None and results.run else fresh_seed()
        if server_url is None:
            name = DEFAULT_MODEL if model_name is None else model_name
            model = open_model(name, device=device, dtype=dtype, trust_remote_code=trust_remote_code)
            if preset and partition is None:
                partition = cached(model, preset.method)
            source = sources.local(model, partition, settings, decoding)
        else:
            from semtemp.engine.remote.vllm import connect  # it needs the server extra

            server = stack.enter_context(connect(server_url, model_name))
            served = Path(preset.method) if preset and not partition_file else partition_file
            source = sources.remote(server, served, settings, decoding)
        chat = source.has_chat_template if chat is None else chat
        run = {
            **source.identity,
            **settings.as_json(),
            "seed": seed,
            "max_tokens": max_tokens,
            "stop": decoding.stop,
            "chat": chat,
            **({"dtype": dtype} if dtype else {}),
        }
        requests = requests_for(prompts, n, seed)
        count = count_prompts(prompt_file) if prompt_file else 1
        total = count * n if count else None

        if results is not None:
            results.check_run(run)
            completions = finished(source.decode(results.unfinished(requests)))
            for completion in stack.enter_context(closing(_tracked(completions, total, len(results)))):
                results.write(_record(completion, run))
            results.finish()
            print(f"{output} holds {len(results):,} results.", file=sys.stderr)
        elif prompt is not None and n == 1 and not as_json:
            _stream(source.decode(requests), "" if chat else prompt)
        else:
            completions = in_order(finished(source.decode(requests)), n)
            if total != 1 and not sys.stdout.isatty():  # on a terminal the results themselves show progress
                completions = stack.enter_context(closing(_tracked(completions, total)))
            for completion in completions:
                if as_json:
                    print_json(_record(completion, run))
                else:
                    _show(completion, chat)


def _tracked(
    completions: Iterable[Completion], total: int | None, done: int = 0
) -> Generator[Completion, None, None]:
    with progress("Generating", total, done) as tracker:
        for completion in completions:
            yield completion
            tracker.advance()


def _record(completion: Completion, run: Record) -> Record:
    names = ("text", "token_ids", "finish_reason")
    return record(completion.request, {name: getattr(completion, name) for name in names}, run)


def _stream(events: Iterable[str | Completion], opening: str) -> None:
    for event in events:  # nothing is printed until the model has accepted the prompt
        print(printable(opening + (event if isinstance(event, str) else "\n")), end="", flush=True)
        opening = ""


def _show(completion: Completion, chat: bool) -> None:
    prompt = completion.request.prompt.text
    print(f"--- prompt {completion.prompt_index}, sample {completion.sample_index}")
    print(printable(f"> {prompt}\n{completion.text}" if chat else prompt + completion.text))
