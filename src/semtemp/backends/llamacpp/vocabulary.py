"""A GGUF file's tokens, spelt as in the transformers tokenizer that they were converted from."""

from collections.abc import Sequence

from semtemp.core.spelling import SPACE_MARK


def token_ids(pieces: Sequence[bytes]) -> dict[str, int]:
    """What that tokenizer's `get_vocab` returns, so that both forms of a model have one fingerprint.

    llama.cpp's converter makes up "[PAD7]" for an id 7 that the tokenizer lacks, and writes the space marks
    of added tokens as spaces.
    """
    space = SPACE_MARK if SPACE_MARK.encode() in pieces else " "
    return {
        piece.decode(errors="replace").replace(" ", space): token
        for token, piece in enumerate(pieces)
        if not is_padding(piece, token)
    }


def is_padding(piece: bytes, token: int) -> bool:
    return piece == b"[PAD%d]" % token
