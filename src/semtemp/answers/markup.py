"""A reply as plain text: without reasoning, Markdown and the LaTeX that only lays out."""

import re
import unicodedata

from semtemp.answers.english import MONTHS
from semtemp.core.reasoning import UNMISTAKABLE

_BLOCKS = [(one.opens, one.closes) for one in UNMISTAKABLE]
_TAG = re.compile(r"(?i)</?((?:\w{1,20}:)?(?:think|thought|reason|reflect|scratch|analysis)\w{0,20})>")
_ISO_DATE = re.compile(r"\b([12]\d{3})[-/](0[1-9]|1[0-2])[-/]([0-3]\d)\b")
_RAISED = "\u2070\u00b9\u00b2\u00b3\u2074\u2075\u2076\u2077\u2078\u2079\u207a\u207b"
_SPELLINGS = {
    "\u2212": "-",
    "\u2044": "/",
    "\u2019": "'",
    "\u2018": "'",
    "\u201c": '"',
    "\u201d": '"',
    "{,}": ",",
    "^\\circ": "\u00b0",
    "^{\\circ}": "\u00b0",
    "\\$": "$",
    "\\%": "%",
    "\\approx": "=",
    "\u2248": "=",
    "<answer>": "\nFinal answer: ",
    "</answer>": "\n",
}
_OPERATORS = {
    "plus": "+",
    "times|multiplied by": "*",
    "divided by": "/",
    "(raised )?to the( power( of)?)?": "^",
}
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\(?:text|textbf|mathrm|mathbf|mbox)\{([^{}]*)\}", r" \1"),
        (r"\$\$|\\[()\[\]!]|\\(left|right|displaystyle)\b|`|\[\^\d+\^?\]", ""),
        (r"(?<!\\)\\([,;: ]|quad)", " "),
        (r"\$([^\s$](?:[^$\n]{0,200}[^\s$-])?)\$(?!\d)", r"\1"),  # but not "$5 or $6"
        (r"(?<=[\w)])(\*\*| \*\* )(?=[\d(])", "^"),
        (r"\*\*|__|(?<!\S)(?<!\d )\*(?=\S)|(?<=[^\s\d)])\*(?![\w(\\])", ""),
        (r"(?m)^#### *(?=[-$]?\d[^ \n]*$)", "Final answer: "),  # as in GSM8K
        (r" {2,}", " "),
        (r"~~[^~\n]{1,200}~~", ""),
        (r"(?i)\banything but\b", "not"),
        *((rf"(?<=\d) ({words}) (?=\d+\b)", f" {sign} ") for words, sign in _OPERATORS.items()),
        (r"\b(?:the )?square root of (\d+)\b(?![.,/]\d)", r"sqrt(\1)"),
        (r"(?<=\d) squared\b", "^2"),
        (r"(?<=\d) cubed\b", "^3"),
        (r"(?<=\d)' ?(\d+)\"", r" ft \1 inches"),
    ]
]


def normalise(text: str) -> str:
    """The text without case, spacing and the punctuation of sentences. Signs and decimal points stay."""
    text = unicodedata.normalize("NFKC", _with_plain_numbers(text)).casefold()
    text = re.sub(r"['\u2018\u2019]", "", text)
    return " ".join(re.sub(r"[.,:](?!\d)|[;!?\"\u201c\u201d\u3002*`]", " ", text).split()) or text.strip()


def plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", _with_plain_numbers(text))
    for written, meant in _SPELLINGS.items():
        text = text.replace(written, meant)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = _ISO_DATE.sub(lambda date: f"{int(date[3])} {MONTHS[int(date[2]) - 1].title()} {date[1]}", text)
    return _unboxed(text).strip()


def without_reasoning(text: str) -> str:
    """Also where a block stands inside the reply, or was opened by the chat template."""
    tags = [(f"<{name}>", f"</{name}>") for name in dict.fromkeys(_TAG.findall(text))][:10]
    for opens, closes in _BLOCKS + tags:
        if opens in text or (closes.startswith("</") and closes in text):
            first, *blocks = text.split(opens)
            text = " ".join([first.rpartition(closes)[2], *(one.partition(closes)[2] for one in blocks)])
    return text.strip()


def _with_plain_numbers(text: str) -> str:
    """Unicode's own normal form would make 210 of 2¹⁰, and 21/2 of 2½."""
    text = re.sub(f"( ?)([{_RAISED}]+)", lambda found: found[1] or f"^{{{found[2]}}}", text)  # or a footnote
    return re.sub(r"(?<=\d)(?=[\u00bc-\u00be\u2150-\u215e])", " ", text)


def _unboxed(text: str) -> str:
    """What stands in the last `\\boxed{...}` is all of the answer."""
    _, box, rest = text.rpartition("\\boxed{")
    depth = 1
    for at, character in enumerate(rest if box else ""):
        depth += (character == "{") - (character == "}")
        if not depth:
            return f"Final answer: {rest[:at]}"
    return text
