"""The study: five tasks on two model families, each one `semtemp sweep`. It resumes.

python -m benchmarks.study --prose wikitext-2-valid.txt pride-and-prejudice.txt --output study
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import semtemp
from benchmarks.study import prose, records, stories

HERE = Path(__file__).parent
MODELS = {"smollm": "HuggingFaceTB/SmolLM2-135M-Instruct", "distilgpt2": "distilbert/distilgpt2"}
JUDGE = ["--judge", "openai-community/gpt2"]
TASKS = ("prose", "stories", "names", "records", "rows")
PROMPTS_PER_TEXT = 16


def arguments_for(task: str, model: str, folder: Path, texts: list[Path]) -> list[object]:
    """Write the task's files into `folder`."""
    arguments: list[object] = ["--grid", shutil.copy(HERE / f"{task}.toml", folder)]
    if task == "prose":
        prompts, rests = zip(*(prose.openings(path, PROMPTS_PER_TEXT) for path in texts), strict=True)
        lines = [{"prompt": prompt} for some in prompts for prompt in some]
        size = min(map(len, rests))
        reference = _write(
            folder / "reference.jsonl", [{"text": text} for some in rests for text in some[:size]]
        )
        arguments += ["--no-chat", "-n", 3, "--max-tokens", 24, "--reference", reference, *JUDGE]
    elif task == "stories":
        loaded, chat = semtemp.load(model), "Instruct" in model
        loaded.partition("names", base=loaded.partition("learned")).save(
            folder / "learned-and-names.safetensors"
        )
        lines = stories.prompts(chat)
        arguments += ["-n", 16, "--max-tokens", 22 if chat else 12, "--variety", "names", *JUDGE]
    elif task == "names":
        lines = stories.prompts(chat := "Instruct" in model, stories.OTHER_SUBJECTS)
        arguments += ["-n", 32, "--max-tokens", 22 if chat else 12, "--variety", "names", *JUDGE]
    else:
        parts, n = (records.EXAMPLES, 6) if task == "records" else (records.OTHER_EXAMPLES, 20)
        lines = records.prompts(parts)
        arguments += ["--no-chat", "-n", n, "--max-tokens", 24, "--stop", "}", "--variety", "names"]
        arguments += ["--no-judge", "--check", f"{records.__file__}:is_valid"]
    return [*arguments, "--prompts", _write(folder / "prompts.jsonl", lines)]


def _write(path: Path, lines: list[dict[str, Any]]) -> Path:
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags go to semtemp sweep.", allow_abbrev=False
    )
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--prose", type=Path, nargs="+", default=[], help="texts with a paragraph a line")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    options, others = parser.parse_known_args()
    if "prose" in options.tasks and not options.prose:
        parser.error("the task prose needs --prose")
    for task in options.tasks:
        for short in options.models:
            (folder := options.output / f"{task}-{short}").mkdir(parents=True, exist_ok=True)
            print(f"\n== {task}, {MODELS[short]}", flush=True)
            arguments = arguments_for(task, MODELS[short], folder, options.prose)
            arguments += ["--model", MODELS[short], "--output", folder, "--batch-size", 128, *others]
            subprocess.run([sys.executable, "-m", "semtemp", "sweep", *map(str, arguments)], check=True)


if __name__ == "__main__":
    main()
