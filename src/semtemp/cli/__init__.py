"""The command line. Its modules parse, call and show; none imports torch before a command runs."""

import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from semtemp.cli import ask, explain, generate, lstm, partition, playground, records, reproduce, serve, sweep
from semtemp.cli.terminal import printable

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(generate.generate)
app.command()(records.records)
app.command()(ask.ask)
app.command()(explain.explain)
app.command()(sweep.sweep)
app.command()(serve.serve)
app.command()(playground.playground)
app.add_typer(partition.app, name="partition")
app.add_typer(lstm.app, name="lstm")
app.add_typer(reproduce.app, name="reproduce")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"semtemp {version('semtemp')}")
        raise typer.Exit


@app.callback()
def semtemp(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Sample from language models with one temperature between categories of tokens and one within.

    \b
    Example:
      semtemp generate "Once upon a time" --category-temperature 0.5 --token-temperature 1.0
    """


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    try:
        app(prog_name="semtemp")
    except Exception as error:
        if os.environ.get("SEMTEMP_DEBUG"):
            raise
        print(f"error: {printable(_describe(error))}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:  # Python would report this a second time as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ValueError | ModuleNotFoundError):
        return str(error)
    if isinstance(error, MemoryError) or "out of memory" in str(error) or "allocate memory" in str(error):
        return "out of memory; try a smaller --batch-size, --dtype bfloat16 or a smaller model"
    return f"{type(error).__name__}: {error} (set SEMTEMP_DEBUG=1 for the traceback)"
