"""The kinds of token that can be told from their text, with no partition."""

import re
import reprlib
import string
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from semtemp._util.arrays import Integers
from semtemp.core.spelling import raw_entries, spelt_bytes, tekken_in
from semtemp.core.vocabulary import Vocabulary

KINDS = ("end", "line-breaks", "punctuation", "digits", "urls")  # the last is mostly told from the history
MAX_URL_TOKENS = 64  # so that a loop inside a URL is still broken
_OPEN_URL = re.compile(rb"""(://|\bwww\.)[^\s"<>`)\]]*\Z""")
_URL_STARTS = (b"http", b"https", b"www", b"://")
_CONTROL_NAME = re.compile(r"<\|.+\|>|</?s>|<(eos|bos|end_of_\w+|start_of_\w+)>")


@dataclass(frozen=True, eq=False)
class Lexicon:
    """`pieces` has each token's bytes, or a control token's name. `ends` are the end and control tokens."""

    pieces: Sequence[bytes] = field(repr=False)
    ends: Collection[int] = field(repr=False)

    def of_kinds(self, kinds: Collection[str]) -> NDArray[np.bool_]:
        """[V]: whether a token is of one of `kinds`."""
        return np.array([*(kind in kinds for kind in KINDS), False])[self._kinds]

    def holding(self, text: bytes) -> NDArray[np.bool_]:
        """[V]: whether a token has `text` in it."""
        joined, owners = self._joined
        starts = np.flatnonzero(joined[: max(len(joined) - len(text) + 1, 0)] == text[0])
        for offset, byte in enumerate(text[1:], 1):
            starts = starts[joined[starts + offset] == byte]
        marks, first = np.zeros(len(self.pieces), np.bool_), owners[starts]
        marks[first[first == owners[starts + len(text) - 1]]] = True
        return marks

    def piece(self, token: int) -> bytes:
        """Empty for the padding of an output layer that is wider than its tokenizer."""
        return self.pieces[token] if token < len(self.pieces) else b""

    def ends_in_url(self, history: Integers) -> bool:
        word = b""
        for token in reversed(history[-MAX_URL_TOKENS:].tolist()):
            if token in self.ends or b" " in (word := self.piece(token) + word):
                break
        return bool(_OPEN_URL.search(word))

    @cached_property
    def _joined(self) -> tuple[NDArray[np.uint8], Integers]:
        """All the tokens' bytes end to end, and the token of each."""
        owners = np.repeat(np.arange(len(self.pieces), dtype=np.int32), list(map(len, self.pieces)))
        return np.frombuffer(b"".join(self.pieces), np.uint8), owners

    @cached_property
    def _kinds(self) -> NDArray[np.int8]:
        places = {kind: place for place, kind in enumerate(KINDS)}
        kinds = np.array([places.get(_kind(piece), -1) for piece in self.pieces], np.int8)
        kinds[[token for token in self.ends if token < len(kinds)]] = places["end"]
        return kinds


def _kind(piece: bytes) -> str:
    if piece.lstrip(b" ") in _URL_STARTS:
        return "urls"
    if piece[-1:].isalpha():  # most tokens
        return ""
    text = piece.decode(errors="replace")
    # Many tokenizers write the space before a number as a token of its own.
    if text.strip().isdecimal() or text == " ":
        return "digits"
    marks = "".join(text.split())
    if not all(one in string.punctuation or unicodedata.category(one)[0] == "P" for one in marks):
        return ""
    return "line-breaks" if "\n" in text else "punctuation" if marks else ""


@lru_cache(maxsize=4)
def of_vocabulary(vocabulary: Vocabulary) -> Lexicon:
    """A partition's vocabulary doesn't mark the control tokens, so they are told by their usual names."""
    texts = [text or "" for text in vocabulary.texts]
    ends = {token for token, text in enumerate(texts) if _CONTROL_NAME.fullmatch(text)}
    return Lexicon([text.encode(errors="replace") for text in texts], ends)


_of_tokenizers: WeakKeyDictionary[Any, Lexicon] = WeakKeyDictionary()


def of_tokenizer(tokenizer: Any) -> Lexicon:
    """Of a transformers tokenizer, or of another library's wrapper around one."""
    if not hasattr(tokenizer, "get_vocab"):
        raise ValueError(f"tokenizer must be a transformers tokenizer, got {reprlib.repr(tokenizer)}")
    if tokenizer not in _of_tokenizers:
        entries = raw_entries(tokenizer)
        width = max(entries.values()) + 1
        pieces = spelt_bytes(entries, width) or [tokenizer.decode([token]).encode() for token in range(width)]
        added = {} if tekken_in(tokenizer) else getattr(tokenizer, "added_tokens_decoder", {})
        ends = {*tokenizer.all_special_ids, *(token for token, entry in added.items() if entry.special)}
        _of_tokenizers[tokenizer] = Lexicon(pieces, ends)
    return _of_tokenizers[tokenizer]
