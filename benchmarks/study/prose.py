"""Openings of real paragraphs, and how their authors went on."""

import random
import re
from collections.abc import Iterator
from pathlib import Path

from semtemp._util.files import read_lines

PROMPT_WORDS, REFERENCE_WORDS = 12, 24


def openings(path: Path, count: int) -> tuple[list[str], list[str]]:
    """`count` prompts, and the continuations of all the file's other paragraphs."""
    paragraphs = list(_paragraphs(path))
    random.Random(0).shuffle(paragraphs)
    prompts = [" ".join(words[:PROMPT_WORDS]) for words in paragraphs[:count]]
    return prompts, [" ".join(words[PROMPT_WORDS:]) for words in paragraphs[count:]]


def _paragraphs(path: Path) -> Iterator[list[str]]:
    for _, line in read_lines(path):
        words = _untokenised(line).split()[: PROMPT_WORDS + REFERENCE_WORDS]
        if len(words) == PROMPT_WORDS + REFERENCE_WORDS and not any("<unk>" in word for word in words):
            yield words


def _untokenised(line: str) -> str:
    """WikiText sets punctuation apart, and writes a hyphen as @-@."""
    line = re.sub(r" @(.)@ ", r"\1", line)
    line = re.sub(r'" (.*?) "', r'"\1"', line)
    return re.sub(r"(?<=[(\[$]) | (?=[,.;:!?%)\]]|'s\b|' )", "", line)
