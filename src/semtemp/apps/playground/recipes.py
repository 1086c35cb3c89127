"""What the page has drawn, as a command, as Python and as a vLLM request."""

import json
import shlex

from semtemp.analysis.snippets import as_flags, as_python, as_vllm_request
from semtemp.apps.playground.comparing import Generation
from semtemp.apps.playground.tabulating import Order
from semtemp.apps.playground.workbench import FILE, Workbench
from semtemp.integrations.vllm.served import VARIABLE
from semtemp.partitioning.methods import DEFAULT_METHOD

WRAP = " \\\n  "
PLUGIN = "semtemp.integrations.vllm:SemanticLogitsProcessor"


def command(bench: Workbench, g: Generation) -> str:
    building, file = _partition_file(bench, g)
    parts = [f"semtemp generate {_model_flags(bench)}", as_flags(g.semantic)]
    parts += [f"--partition {file}"] if file else []
    parts.append(f"--seed {g.seed} --max-tokens {g.max_tokens} {'--chat' if g.chat else '--no-chat'}")
    return building + WRAP.join([*parts, _last_word(g.prompt)])


def python(bench: Workbench, g: Generation) -> str:
    options = "".join(f", {name}={value!r}" for name, value in bench.options.items())
    if g.partition == FILE:
        partition = f"semtemp.Partition.load({str(bench.partition_file)!r})"
    else:
        partition = f"model.partition({g.partition!r})"
    return (
        "import semtemp\n\n"
        f"model = semtemp.load({bench.model_name!r}{options})\n"
        f"partition = {partition}\n"
        f"sampler = {as_python(g.semantic, 'partition')}\n"
        f"prompt = {g.prompt!r}\n"
        f"print(model.generate(prompt, sampler, max_tokens={g.max_tokens}, chat={g.chat}, seed={g.seed}))"
    )


def server(bench: Workbench, g: Generation) -> str:
    """The command that starts a server for `request`."""
    building, file = _partition_file(bench, g)
    variable = f"{VARIABLE}={file} " if file else ""
    return f"{building}{variable}vllm serve {_quoted(bench.model_name)}{WRAP}--logits-processors {PLUGIN}"


def request(bench: Workbench, g: Generation) -> str:
    prompt = {"messages": [{"role": "user", "content": g.prompt}]} if g.chat else {"prompt": g.prompt}
    body = {"model": bench.model_name, **prompt, "max_tokens": g.max_tokens, "seed": g.seed}
    body |= as_vllm_request(g.semantic, bench.partition(g.partition).digest)
    return "{\n" + ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in body.items()) + "\n}"


def records_command(bench: Workbench, order: Order) -> str:
    """For the table with memory."""
    saving = f"printf '%s\\n' {_quoted(json.dumps(order.schema, ensure_ascii=False))} > schema.json\n"
    flags = f"--schema schema.json -n {order.rows} --seed {order.seed} --output records.csv"
    return saving + WRAP.join([f"semtemp records {_model_flags(bench)}", flags, _last_word(order.prompt)])


def _model_flags(bench: Workbench) -> str:
    flags = f"--model {_quoted(bench.model_name)}"
    for name, value in bench.options.items():
        flags += f" --{name.replace('_', '-')}" + ("" if value is True else f" {_quoted(value)}")
    return flags


def _partition_file(bench: Workbench, g: Generation) -> tuple[str, str | None]:
    """The line that builds the partition's file if it has none, and the file. The default needs neither."""
    if g.partition == FILE:
        return "", _quoted(str(bench.partition_file))
    if g.partition == DEFAULT_METHOD:
        return "", None
    file = f"{g.partition}.safetensors"
    return (
        f"semtemp partition build {_model_flags(bench)}{WRAP}--method {g.partition} --output {file}\n",
        file,
    )


def _last_word(text: str) -> str:
    return "-- " * text.startswith("-") + _quoted(text)


def _quoted(text: str) -> str:
    """One word for a shell. Control characters are spelt out, or pasting would act on the terminal."""
    if text.replace("\n", "").isprintable():
        return shlex.quote(text)
    spelt = (
        c if c.isprintable() and c not in "\\'" else "".join(f"\\{b:03o}" for b in c.encode()) for c in text
    )
    return f"$'{''.join(spelt)}'"
