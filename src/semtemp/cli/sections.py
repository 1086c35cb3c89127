"""Help in sections, as plain text. Typer's own panels would read brackets in a help text as markup."""

from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

from semtemp.core.declaring import declared
from semtemp.core.decoding import Decoding, Formatting
from semtemp.core.settings import Settings

MODEL = "Model"
PROMPTS = "Prompts"
OUTPUT = "Output"
DECODING = "Length, stop strings and batches"
SAMPLING = "Categories, temperatures and filters"
REPETITION = "Against loops and stock phrases"
# A command's own sections come before these.
SHARED = MODEL, PROMPTS, OUTPUT, DECODING, SAMPLING, REPETITION

_SAMPLER = list(declared(Settings))
OF_SETTING = {
    **dict.fromkeys(declared(Decoding), DECODING),
    **dict.fromkeys(declared(Formatting), PROMPTS),
    **dict.fromkeys(_SAMPLER, SAMPLING),
    **dict.fromkeys([*_SAMPLER[_SAMPLER.index("repetition_penalty") :], "ban"], REPETITION),
    "logprobs": OUTPUT,
}


class Command(TyperCommand):
    """Lists each flag under its `rich_help_panel`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write(formatter, _parameters(self, ctx), first=["Arguments", "Options"])


class Commands(TyperGroup):
    """Lists each command under its `rich_help_panel`, before the flags."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        rows = [(one.rich_help_panel, (name, one.short_help)) for name, one in commands.items()]
        _write(formatter, rows + _parameters(self, ctx))


def _parameters(command: Any, ctx: Any) -> list[tuple[str, Any]]:
    return [
        (one.rich_help_panel or f"{one.param_type_name.title()}s", one.get_help_record(ctx))
        for one in command.get_params(ctx)
    ]


def _write(formatter: Any, rows: list[tuple[str, Any]], first: Iterable[str] = ()) -> None:
    own = [heading for heading, _ in rows if heading not in SHARED]
    for heading in dict.fromkeys([*first, *own, *SHARED]):
        if listed := [row for under, row in rows if under == heading]:
            with formatter.section(heading):
                formatter.write_dl(listed)
