"""The process that `formulas.py` starts. It reads a formula a line, and writes what that is worth."""

import json
import random
import sys
from fractions import Fraction
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy

DIGITS = 30
MAX_EXPONENT = 3000
MAX_BYTES = 1 << 30
SIGNS = (1, -1, 1)  # of the variables, at each point where a formula is tried


def worth(parsed: Any) -> str:
    if isinstance(parsed, sympy.MatrixBase):
        return f"matrix {parsed.shape} {[worth(one) for one in parsed]}"
    if isinstance(parsed, sympy.core.relational.Relational):
        parsed = parsed.reversed if parsed.rel_op in (">", ">=") else parsed
        return f"0 {parsed.rel_op} {worth(parsed.rhs - parsed.lhs)}"
    if not isinstance(parsed, sympy.Expr):  # a set, an interval, a tuple or a truth value
        parts = [worth(one) for one in parsed.args]
        return f"{type(parsed).__name__} {sorted(parts) if isinstance(parsed, sympy.FiniteSet) else parts}"
    exact = parsed.xreplace({one: sympy.Rational(str(one)) for one in parsed.atoms(sympy.Float)}).doit()
    if not exact.free_symbols:
        return _number(exact)
    # Two formulas that agree at a few arbitrary points are equal, and that takes no search for a proof.
    points = [{one: _arbitrary(one, at) for one in exact.free_symbols} for at in range(len(SIGNS))]
    return f"function {[_number(exact.subs(point)) for point in points]}"


def _arbitrary(variable: Any, point: int) -> Any:
    return SIGNS[point] * sympy.Rational(random.Random(f"{variable} {point}").randrange(1, 3000), 1009)


def _number(exact: Any) -> str:
    if exact.is_Rational:
        return str(exact)
    if exact.has(sympy.nan, sympy.zoo):
        raise ValueError("it has no value")
    rounded = exact.evalf(2 * DIGITS).evalf(DIGITS)
    if rounded.is_Float and abs(sympy.log(abs(rounded), 10)) < MAX_EXPONENT:
        return str(Fraction(str(rounded)))
    return f"about {rounded}"


def main() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    conversion = ConversionConfig(lowercase_symbols=False)
    for line in sys.stdin:
        try:
            found = worth(latex2sympy(json.loads(line), conversion_config=conversion))
        except Exception:  # the parser raises nothing more particular
            found = None
        print(json.dumps(found), flush=True)


if __name__ == "__main__":
    main()
