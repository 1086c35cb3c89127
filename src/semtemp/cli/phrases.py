"""The phrases of --ban-file, one on each line."""

import os
import re
from itertools import islice
from pathlib import Path

from semtemp._util.errors import SettingError
from semtemp._util.files import read_lines
from semtemp.core.declaring import Setting
from semtemp.core.decoding import MAX_BANS

_FILE_NAME = re.compile(r".+\.\w{1,5}")
# Read as they stand, these would be banned as a whole, and the phrases in them would still appear.
_OTHER_FORMATS = {
    "JSON": re.compile(r'[\[{]\s*(("|[\[{]\s*").*)?'),
    "several columns": re.compile(r'.*\t.*|"[^"]*"\s*[,;]\s*".*|.*[,;]\s*-?\d[\d.]*(?<!\d,\d{3})'),
}
_ROW = re.compile(r'[^"\[{][^,;]*[,;].+')
# What a list gains in a chat client, a spreadsheet or Markdown.
_QUOTED = re.compile(r'["\u201c](.+)["\u201d][,;]?')
_BULLET = re.compile(r"([-*\u2022]|\d+[.)])\s+(.+)")


def with_file(name: str, setting: Setting, given: list[str] | None, path: Path | None) -> list[str] | None:
    """The values of the flag `name` and those of its file, or None if there are neither."""
    for value in given or ():
        if _FILE_NAME.fullmatch(value) and os.path.isfile(value):  # noqa: PTH113 - it takes any text
            raise ValueError(f"--{name} {value} names a file; give it to --{name}-file")
    if path is None:
        return given
    lines = ((number, line.strip()) for number, line in read_lines(path) if not line.startswith("# "))
    if not 0 < len(kept := list(islice(lines, MAX_BANS + 1))) <= MAX_BANS:
        raise ValueError(f"{path} must hold from 1 to {MAX_BANS:,} phrases, one on each line")
    if len(kept) == 1 and _ROW.fullmatch(kept[0][1][:1000]):
        raise ValueError(f"{path} is one line with commas or semicolons; write one phrase on each line")
    values = [_value(name, setting, line, f"{path}, line {number}") for number, line in kept]
    return [*(given or ()), *values]


def _value(name: str, setting: Setting, line: str, where: str) -> str:
    try:
        for form, pattern in _OTHER_FORMATS.items():
            if pattern.fullmatch(line[:1000]):
                raise SettingError(f"it looks like {form}; write one phrase on each line")
        line = bullet[2] if (bullet := _BULLET.fullmatch(line)) else line
        line = quoted[1].replace('""', '"') if (quoted := _QUOTED.fullmatch(line)) else line
        setting.check(name, line)
    except SettingError as error:
        raise ValueError(f"{where}: {error}") from None
    return line
