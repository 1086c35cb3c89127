"""Task success: a prompt's accepted answers, or the user's own function."""

import reprlib
import runpy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from semtemp._util.errors import first_line
from semtemp.analysis.sweep.words import words_of
from semtemp.core.prompts import Prompt

# A false value is a failure. Text names the answer that was given, and any other value is a plain success.
Check: TypeAlias = Callable[[str, Prompt], object]


def answer_check(prompts: Sequence[Prompt]) -> Check | None:
    """None if no prompt has answers. Otherwise a text's first accepted answer, as whole words in any case."""
    accepted = {id(prompt): _answers(prompt) for prompt in prompts}
    if not any(accepted.values()):
        return None
    if lacking := next((prompt for prompt in prompts if not accepted[id(prompt)]), None):
        raise ValueError(f'{lacking.where} has no "answer", and other prompts have; give each prompt one')

    def check(text: str, prompt: Prompt) -> str | None:
        spaced = _spaced(text)
        found = [
            (at, -len(answer), answer) for answer in accepted[id(prompt)] if (at := spaced.find(answer)) >= 0
        ]
        return min(found)[2].strip() if found else None

    return check


def users_check(where: str) -> Check:
    """`where` is FILE.py:FUNCTION. The function gets the text, and the prompt's line as a dict."""
    file, _, name = where.rpartition(":")
    if not file or not name.isidentifier():
        raise ValueError(f"--check must be FILE.py:FUNCTION, such as checks.py:is_valid, got {where!r}")
    Path(file).open("rb").close()
    try:
        function = runpy.run_path(file).get(name)
    except Exception as error:
        raise ValueError(f"{file} fails as it loads: {type(error).__name__}: {first_line(error)}") from error
    if not callable(function):
        raise ValueError(f"{file} has no function {name}; define {name}(text, line)")

    def check(text: str, prompt: Prompt) -> object:
        try:
            return function(text, {**prompt.fields, "prompt": prompt.text})
        except Exception as error:
            raise ValueError(
                f"{where} raised {type(error).__name__} ({first_line(error)}) on {reprlib.repr(text)}; "
                "make it return False for such text, and run again: the samples are kept"
            ) from error

    return check


def _answers(prompt: Prompt) -> list[str]:
    given = [value for key, value in prompt.fields.items() if key.strip().lower() in ("answer", "answers")]
    answers = [
        one for value in given if value is not None for one in (value if type(value) is list else [value])
    ]
    for answer in answers:
        if not isinstance(answer, str | int | float) or not words_of(str(answer)):
            raise ValueError(
                f"{prompt.where}: an answer must be words or a number, got {reprlib.repr(answer)}"
            )
    return [_spaced(str(answer)) for answer in answers]


def _spaced(text: str) -> str:
    return f" {' '.join(words_of(text))} "
