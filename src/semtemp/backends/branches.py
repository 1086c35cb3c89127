"""What a model predicts after each of several alternatives for a token."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from semtemp._util.arrays import Integers
from semtemp.backends.protocol import LanguageModel

if TYPE_CHECKING:
    from torch import Tensor


def branch_logits(
    model: LanguageModel, tokens: Sequence[int], lengths: Integers, candidates: Integers
) -> "Tensor":
    """[P, k, V]: the logits after `tokens[: lengths[i]]` followed by `candidates[i, j]`."""
    trunk = int(max(lengths))
    parents = [*range(-1, trunk - 1), *np.repeat(lengths - 1, candidates.shape[1])]
    logits = tree_logits(model, [*tokens[:trunk], *candidates.flat], parents, candidates.size)
    if logits is None:
        return stepwise_logits(model, tokens, lengths, candidates)
    return logits.view(*candidates.shape, -1)


def tree_logits(
    model: LanguageModel, tokens: Sequence[int], parents: Sequence[int], last: int
) -> "Tensor | None":
    """The model's own `tree_logits`, a faster way that it may offer, or else None."""
    faster = getattr(model, "tree_logits", None)
    return faster(tokens, parents, last) if faster else None


def ancestry(parents: Sequence[int]) -> NDArray[np.bool_]:
    """[node, node]: whether the second is the first, or lies on its way to the root."""
    visible = np.eye(len(parents), dtype=np.bool_)
    for node, parent in enumerate(parents):
        if parent >= 0:
            visible[node] |= visible[parent]
    return visible


def stepwise_logits(
    model: LanguageModel, tokens: Sequence[int], lengths: Integers, candidates: Integers
) -> "Tensor":
    """`branch_logits` through the decoder, which any model has. Each prefix is read anew."""
    import torch

    results = []
    for length, alternatives in zip(lengths, candidates, strict=True):
        decoder = model.start([tokens[:length]])
        decoder.keep([0] * len(alternatives))
        decoder.append(torch.tensor(alternatives, device=decoder.logits.device))
        results.append(decoder.logits)
    return torch.stack(results)
