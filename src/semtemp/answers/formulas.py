"""What a formula is worth, by SymPy.

A formula is parsed by a grammar of LaTeX, and never run as code. A short one can still take for ever, as
9^9^9^9 does, and nothing interrupts Python's arithmetic. So the work is done by a process that can be ended.
"""

import atexit
import json
import os
import re
import subprocess
import sys
import threading
from functools import lru_cache
from pathlib import Path

MAX_LENGTH = 200
SECONDS = 5.0  # for one formula
SECONDS_TO_START = 120.0
MAX_OVERRUNS = 3  # among one question's replies

_COMMANDS = {
    "\u00d7": r"\times ",
    "\u00b7": r"\cdot ",
    "\u00f7": r"\div ",
    "\u03c0": r"\pi ",
    "\u221e": r"\infty ",
    "\u2264": r"\le ",
    "\u2265": r"\ge ",
    "\u2260": r"\ne ",
    "<=": r"\le ",
    ">=": r"\ge ",
}
FUNCTIONS = "sqrt|sin|cos|tan|log|ln|exp|pi"
_OPERAND = r"(-?[\d.]+|\([^()]*\))"


class _Worker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self.overruns = 0

    def ask(self, latex: str) -> str | None:
        with self._lock:
            if self._process is None:
                self._start()
            line = self._exchange(latex, SECONDS)
            if not line:
                self.overruns += 1
                self.end()
            return json.loads(line) if line else None

    def end(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("algebra.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        if not self._exchange(r"\frac{x^2}{\sqrt{2}} + (1 - 2) \times 3", SECONDS_TO_START):
            self.end()
            raise ValueError("SymPy does not start; install latex2sympy2-extended, or group by text")

    def _exchange(self, latex: str, seconds: float) -> str:
        """The worker's line, which is empty if it was ended."""
        assert self._process and self._process.stdin and self._process.stdout  # noqa: PT018
        timer = threading.Timer(seconds, self._process.kill)
        timer.start()
        try:
            print(json.dumps(latex), file=self._process.stdin, flush=True)
            return str(self._process.stdout.readline())
        except BrokenPipeError:
            return ""
        except BaseException:  # an interrupt, after which its line would be taken for the next formula's
            self.end()
            raise
        finally:
            timer.cancel()


_workers: dict[int, _Worker] = {}  # by process, since a forked one must not share its parent's pipes


def _worker() -> _Worker:
    if os.getpid() not in _workers:
        atexit.register(_workers.setdefault(os.getpid(), _Worker()).end)
    return _workers[os.getpid()]


def renew_patience() -> None:
    """Call it for each question. After a few overruns, its other formulas are compared as text."""
    _worker().overruns = 0


def worth(formula: str) -> str:
    """Equal for equal formulas: a fraction for a number. One that can't be worked out stands for itself."""
    is_label = ":" in formula or re.fullmatch(
        r"0[xb]\w+|\d+([./]\d+){2,}", formula
    )  # a time, a date or a version
    is_tried = not is_label and len(formula) <= MAX_LENGTH and _worker().overruns < MAX_OVERRUNS
    return (is_tried and _worked_out(_as_latex(formula))) or f"text {''.join(formula.split())}"


@lru_cache(maxsize=10_000)
def _worked_out(latex: str) -> str | None:
    return _worker().ask(latex)


def _as_latex(formula: str) -> str:
    for written, command in _COMMANDS.items():
        formula = formula.replace(written, command)
    formula = re.sub(r"(?<=[\d)}]) ?[xX] ?(?=\d)", r"\\times ", formula.replace("\u221a", "sqrt"))
    formula = re.sub(rf"(?<![\\a-z])({FUNCTIONS})(?![a-z])", r"\\\1", formula)
    formula = re.sub(rf"(\^|\\sqrt) ?{_OPERAND}", r"\1{\2}", formula)
    return re.sub(r"(?<![\d.])(\d+) (\d+)/(\d+)", r"(\1+\\frac{\2}{\3})", formula)
