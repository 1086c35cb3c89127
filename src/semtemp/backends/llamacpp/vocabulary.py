"""A GGUF file's tokens, spelt as in the transformers tokenizer that they were converted from."""

from typing import Any

from semtemp.core.spelling import SPACE_MARK, Entries


def entries_of(llama_cpp: Any, vocabulary: int) -> Entries:
    """What that tokenizer's `get_vocab` returns, so that both forms of a model have one fingerprint.

    llama.cpp's converter makes up "[PAD7]" for an id 7 that the tokenizer lacks, and writes the space marks
    of added tokens as spaces.
    """
    tokens = range(llama_cpp.llama_vocab_n_tokens(vocabulary))
    pieces = [llama_cpp.llama_vocab_get_text(vocabulary, token) for token in tokens]
    space = SPACE_MARK if SPACE_MARK.encode() in pieces else " "
    token_ids = {
        piece.decode(errors="replace").replace(" ", space): token
        for token, piece in enumerate(pieces)
        if not is_padding(piece, token)
    }
    added = llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED | llama_cpp.LLAMA_TOKEN_ATTR_CONTROL
    return Entries(
        token_ids, (one for one in tokens if llama_cpp.llama_vocab_get_attr(vocabulary, one) & added)
    )


def is_padding(piece: bytes, token: int) -> bool:
    return piece == b"[PAD%d]" % token
