"""The Code tab: the semantic side of Compare, to take away."""

import json
import shlex
from functools import partial
from typing import Any

import gradio as gr

from semtemp.analysis.snippets import as_flags, as_python, as_vllm_request
from semtemp.apps.playground.compare import Generation
from semtemp.apps.playground.views import render
from semtemp.apps.playground.wiring import live
from semtemp.apps.playground.workbench import FILE, Workbench
from semtemp.partitioning.methods import DEFAULT_METHOD

WRAP = " \\\n  "
COPY_ON_CLICK = """
element.addEventListener("click", async ({target}) => {
    if (!target.matches("button")) return;
    await navigator.clipboard.writeText(target.closest("section").querySelector("pre").textContent);
    target.textContent = "Copied";
    setTimeout(() => { target.textContent = "Copy"; }, 1500);
});
"""


def add(tab: gr.Tab, bench: Workbench, generation_controls: list[Any]) -> None:
    live("code", partial(_code, bench), generation_controls, [tab.select], COPY_ON_CLICK)


def _code(bench: Workbench, *values: Any) -> str:
    generation = Generation.of(bench, *values)
    forms = {"command": command, "python": python, "request": request}
    return render(
        "code", chat=generation.chat, **{name: form(bench, generation) for name, form in forms.items()}
    )


def command(bench: Workbench, g: Generation) -> str:
    model = f"--model {_quoted(bench.model_name)}"
    for name, value in bench.options.items():
        model += f" --{name.replace('_', '-')}" + ("" if value is True else f" {_quoted(value)}")
    building, parts = "", [f"semtemp generate {model}", as_flags(g.semantic)]
    if g.partition == FILE:
        parts.append(f"--partition {_quoted(str(bench.partition_file))}")
    elif g.partition != DEFAULT_METHOD:
        file = f"{g.partition}.safetensors"
        building = f"semtemp partition build {model}{WRAP}--method {g.partition} --output {file}\n"
        parts.append(f"--partition {file}")
    parts.append(f"--seed {g.seed} --max-tokens {g.max_tokens} {'--chat' if g.chat else '--no-chat'}")
    parts.append("-- " * g.prompt.startswith("-") + _quoted(g.prompt))
    return building + WRAP.join(parts)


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


def request(bench: Workbench, g: Generation) -> str:
    prompt = {"messages": [{"role": "user", "content": g.prompt}]} if g.chat else {"prompt": g.prompt}
    body = {"model": bench.model_name, **prompt, "max_tokens": g.max_tokens, "seed": g.seed}
    fields = (f'  "{k}": {json.dumps(v)}' for k, v in (body | as_vllm_request(g.semantic)).items())
    return "{\n" + ",\n".join(fields) + "\n}"


def _quoted(text: str) -> str:
    """One word for a shell. Control characters are spelt out, or pasting would act on the terminal."""
    if text.replace("\n", "").isprintable():
        return shlex.quote(text)
    spelt = (
        c if c.isprintable() and c not in "\\'" else "".join(f"\\{b:03o}" for b in c.encode()) for c in text
    )
    return f"$'{''.join(spelt)}'"
