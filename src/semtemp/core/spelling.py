"""The bytes that a tokenizer's raw entries stand for, read from the vocabulary alone."""

import re
from collections.abc import Mapping

SPACE_MARK = "\N{LOWER ONE EIGHTH BLOCK}"  # SentencePiece's
# Byte-level BPE writes a printable byte as itself, and the others as the characters from 256 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
_TO_LATIN_1 = {256 + place: byte for place, byte in enumerate(_OTHERS)}
_SPACE = chr(256 + _OTHERS.index(32))
_BYTE = re.compile("<0x([0-9A-F]{2})>")


def spelt_bytes(token_ids: Mapping[str, int], width: int) -> list[bytes] | None:
    """For each id below `width`, and empty where it has no entry. None unless byte-level or SentencePiece."""
    marked, spaced = (sum(entry.startswith(mark) for entry in token_ids) for mark in (SPACE_MARK, _SPACE))
    if not marked and not spaced:
        return None
    read, found = _piece if marked > spaced else _byte_level, [b""] * width
    for entry, token in token_ids.items():
        if token < width:
            found[token] = read(entry)
    return found


def _piece(entry: str) -> bytes:
    byte = _BYTE.fullmatch(entry)
    return bytes.fromhex(byte[1]) if byte else entry.replace(SPACE_MARK, " ").encode()


def _byte_level(entry: str) -> bytes:
    try:
        return entry.translate(_TO_LATIN_1).encode("latin-1")
    except UnicodeEncodeError:  # an added token is written as it reads
        return entry.encode()
