"""The page's HTML. All text reaches it through views.html, which escapes it, and none through Markdown."""

import math
import os
import traceback
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from semtemp._util.errors import first_line
from semtemp.apps.playground.jobs import NotReadyError

# A token gets the full colour when its probability was multiplied or divided by this.
FULL_COLOUR_RATIO = 4


def render(view: str, **values: Any) -> str:
    """One macro of views.html."""
    return str(getattr(_environment.get_template("views.html").module, view)(**values))


def notice(error: Exception) -> str:
    """What stands in for a view that has to wait, or has failed."""
    if isinstance(error, NotReadyError):
        return render("waiting", message=str(error))
    if isinstance(error, ValueError | ModuleNotFoundError):
        return render("failure", message=str(error))
    if os.environ.get("SEMTEMP_DEBUG"):
        traceback.print_exception(error)
    return render("failure", message=f"{type(error).__name__}: {first_line(error)}")


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _spelt(text: str) -> str:
    """With escapes for what can't be seen."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _tint(before: float, after: float) -> float:
    """From -1 for a probability that fell to 1 for one that rose."""
    if not before or not after:
        return float(bool(after)) - float(bool(before))
    return max(-1.0, min(1.0, math.log(after / before, FULL_COLOUR_RATIO)))


_environment = Environment(
    loader=PackageLoader("semtemp.apps.playground", "."),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {"percent": _percent, "spelt": _spelt, "tint": _tint, "commas": "{:,}".format}
