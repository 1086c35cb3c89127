"""Regular expressions as JavaScript and Python write them, for the two Rust libraries that read them here."""

import re
from functools import lru_cache

import jsonschema_rs

_PIECE = re.compile(
    r"""\\[pPux]\{[^}]*\} | \\k<\w+> | \(\?P=\w+\) | \\.  # an escape or a back-reference
    | \[\^?(?:\\.|[^\]\\])*\]                             # a class
    | \(\?<?[=!]                                          # the start of a look-around
    | \{(?:\d+,?\d*|,\d+)\} | .""",
    re.VERBOSE | re.DOTALL,
)
_IN_CLASS = re.compile(r"(\\[wdsWDS])-(?!\]$)|-(\\[wdsWDS])|\[:\w+:\]|\\.|(?<!^)(\[)", re.DOTALL)
_SPELLINGS = {"{": r"\{", "}": r"\}", "[^]": r"[\s\S]", r"\A": "^", r"\Z": "$", r"\z": "$"}
_LOOK_AROUNDS = ("(?=", "(?!", "(?<=", "(?<!")
_BACK_REFERENCE = re.compile(r"\\[1-9]|\\k<\w+>|\(\?P=\w+\)")


def portable(pattern: str) -> str:
    """The same pattern, without the lenient spellings that Rust refuses, such as [\\w-.] or a bare brace."""

    def in_class(found: re.Match[str]) -> str:
        return (
            rf"{found[1] or ''}\-{found[2] or ''}"
            if found[1] or found[2]
            else "\\" * bool(found[3]) + found[0]
        )

    def respelt(piece: str) -> str:
        if piece in _SPELLINGS:
            return _SPELLINGS[piece]
        if piece.startswith("{,"):
            return "{0" + piece[1:]
        return _IN_CLASS.sub(in_class, piece) if piece.startswith("[") else piece

    result = "".join(map(respelt, _PIECE.findall(pattern)))
    try:
        _validator(result)
    except ValueError:
        raise ValueError(f"the pattern {pattern[:200]!r} is not a valid regex; correct it") from None
    return result


def matches(pattern: str, text: str) -> bool:
    return _validator(pattern).is_valid(text)


@lru_cache(maxsize=1024)
def _validator(pattern: str) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for({"pattern": pattern})


def regular(pattern: str) -> list[str]:
    """Patterns without look-arounds and back-references, which all match whatever `pattern` matches.

    A look-ahead at the start, as in a password's ^(?=.*[0-9]), is a pattern of its own, so nothing is lost.
    """
    kept, aheads, depth, has_branches = list[str](), list[str](), 0, False
    look: tuple[int, int] | None = None  # the depth and the place in `kept` of the look-around under way
    for piece in _PIECE.findall(pattern):
        if _BACK_REFERENCE.fullmatch(piece):
            piece = "(?:.*)"
        elif piece.startswith("("):
            look = look or ((depth, len(kept)) if piece in _LOOK_AROUNDS else None)
            depth += 1
        elif piece == ")":
            depth -= 1
        has_branches |= piece == "|" and not depth
        kept += [] if piece in (r"\b", r"\B") else [piece]
        if look and look[0] == depth:
            if kept[: look[1] + 1] == ["^", "(?="]:
                aheads += regular("^(?:" + "".join(kept[2:]))
            kept, look = kept[: look[1]], None
    return ["".join(kept), *([] if has_branches else aheads)]


def one_of(texts: list[str]) -> str:
    return "^(?:" + "|".join(re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", text) for text in texts) + ")$"
