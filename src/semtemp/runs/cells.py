"""What reading and writing tables share: their separators, and values as cells."""

import csv
import re
from collections.abc import Iterable, Iterator

from semtemp._util.files import to_json

SEPARATORS = ",;\t|"
SEPARATOR_OF_SUFFIX = {".csv": ",", ".tsv": "\t"}
BINARY_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".parquet")
MAX_TITLE_ROWS = 20
RUN_FIELD = "semtemp"  # in results, it holds the format's version and the run's settings

# Apostrophes before a formula count too, so that taking one away always gives the text back.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@\uff0d\uff1d\uff0b\uff20])")
_NEGATIVE_NUMBER = re.compile(r"'*-(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


def as_text(value: object) -> str:
    """Text as it is, nothing for null, and anything else as JSON."""
    text = value if isinstance(value, str) else to_json(value, ensure_ascii=False)
    if text == "null" and not isinstance(value, str):
        return ""
    return text.encode(errors="backslashreplace").decode()


def guarded(text: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if _is_like_formula(text) else text


def unguarded(cell: str) -> str:
    return cell.removeprefix("'") if _is_like_formula(cell) else cell


def _is_like_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NEGATIVE_NUMBER.fullmatch(text)


def split_rows(lines: Iterable[str], separator: str, *, trim: bool = False) -> Iterator[list[str]]:
    """Raises csv.Error for a stray quote, which would otherwise swallow the rows after it."""
    csv.field_size_limit(2**31 - 1)  # the callers limit whole rows
    return csv.reader(lines, delimiter=separator, skipinitialspace=trim, strict=True)
