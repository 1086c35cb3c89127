"""Figures, for the commands that take --plot."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from semtemp._util.errors import require
from semtemp._util.files import check_writable, replacing

FORMATS = (".png", ".svg", ".pdf")
# One colour for each regime in every figure, told apart also by people who confuse red and green.
COLOURS = {"model": "#999999", "temperature": "#D55E00", "semantic": "#0072B2"}


def check_plot(path: Path | None) -> None:
    """Refuse a plot that could not be drawn before long work, not after it."""
    if path is None:
        return
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"a plot's name must end in {', '.join(FORMATS)}, got {str(path)!r}")
    require("matplotlib", "eval")
    check_writable(path)


@contextmanager
def canvas(width: float, height: float) -> Iterator[Any]:
    """A matplotlib figure, in inches. Its text is never read as TeX."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    style: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with rc_context(style | {"svg.hashsalt": "semtemp"}):  # the salt makes an SVG the same each time
        yield Figure(figsize=(width, height), dpi=120, layout="constrained")


@contextmanager
def figure(path: Path, width: float = 7, height: float = 4) -> Iterator[Any]:
    """A `canvas` that is saved when the block ends."""
    check_plot(path)
    with canvas(width, height) as drawn:
        yield drawn
        with replacing(path) as file:
            drawn.savefig(file, format=path.suffix[1:].lower())
