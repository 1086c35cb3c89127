"""Sentence embeddings."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


def embed(
    texts: Sequence[str], model: str = DEFAULT_EMBEDDER, device: str | None = None
) -> NDArray[np.float32]:
    """Unit vectors [len(texts), dim]. A text is read as far as the model's length limit."""
    embedder = _embedder(model, device)
    rows = {text: row for row, text in enumerate(sorted(set(texts)))}  # so that order changes no last bit
    vectors = embedder.encode(list(rows) or [""], normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(vectors, np.float32)[[rows[text] for text in texts]]


@lru_cache(maxsize=2)
def _embedder(name: str, device: str | None) -> Any:
    from sentence_transformers import SentenceTransformer

    from semtemp.backends.devices import choose_device
    from semtemp.backends.hub import loading

    chosen = choose_device(device)
    with loading(name):
        if not name:
            raise ValueError("its name is empty")
        return SentenceTransformer(name, device=str(chosen))
