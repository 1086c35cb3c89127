"""A user's text, as a bounded and even sample of short passages."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from semtemp._util.files import StrPath, even_sample, read_lines

PASSAGE_LENGTH = 320
MOST_PASSAGES = 4096
_PIECE = re.compile(rf"\s*\S{{1,{PASSAGE_LENGTH}}}")


@dataclass(frozen=True)
class Passages:
    name: str
    texts: list[str]  # shuffled

    @property
    def digest(self) -> str:
        return hashlib.sha256("\0".join(self.texts).encode()).hexdigest()


def read_passages(path: StrPath) -> Passages:
    if not (kept := even_sample(_passages(path), MOST_PASSAGES)):
        raise ValueError(f"{path} holds no text")
    return Passages(str(path), kept)


def _passages(path: StrPath) -> Iterator[str]:
    passage = ""
    for _, line in read_lines(path):
        for piece in _PIECE.finditer("\n" + line.rstrip()):
            passage += piece[0]
            if len(passage) >= PASSAGE_LENGTH:
                yield passage.lstrip()
                passage = ""
    if passage:
        yield passage.lstrip()
