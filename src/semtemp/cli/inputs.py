"""The flags that give a command its prompts."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from semtemp.cli.flags import Bundle
from semtemp.cli.sections import PROMPTS
from semtemp.core.prompts import Prompt
from semtemp.runs.items import Format
from semtemp.runs.prompts import count_prompts, read_prompts
from semtemp.runs.templates import Template

PromptText = Annotated[str | None, Argument(metavar="PROMPT", help="The prompt.", show_default=False)]


@dataclass(frozen=True)
class Inputs(Bundle):
    prompt_file: Annotated[
        Path | None,
        Option(
            "--prompts",
            metavar="FILE",
            help="Text with a prompt a line, or JSON or CSV with 'prompt' or 'messages'; '-' is a pipe.",
            rich_help_panel=PROMPTS,
        ),
    ] = None
    prompts_format: Annotated[
        Format | None,
        Option(
            case_sensitive=False,
            help="The file's format, if its name and start don't show it.",
            rich_help_panel=PROMPTS,
        ),
    ] = None
    template: Annotated[
        str | None,
        Option(
            metavar="TEXT",
            help="Make each prompt from its fields, as in 'Write about {topic}.'",
            rich_help_panel=PROMPTS,
        ),
    ] = None

    def prompts(self, text: str | None) -> Iterator[Prompt]:
        """`text` is the command's argument."""
        if self.prompt_file is None and text is not None:
            if self.prompts_format:
                raise ValueError("--prompts-format is for --prompts FILE; drop it, or give a file")
            template = None if self.template is None else Template(self.template)
            return iter([template.prompt(text, "the prompt") if template else Prompt(text)])
        if self.prompt_file is None or text is not None:
            raise ValueError("give either a PROMPT or --prompts FILE")
        prompts = read_prompts(self.prompt_file, self.prompts_format, self.template)
        return chain([next(prompts)], prompts)  # a file that won't open is reported before a model loads

    def count(self) -> int | None:
        """For a progress bar; None where that is not known."""
        return count_prompts(self.prompt_file, self.prompts_format, self.template) if self.prompt_file else 1
