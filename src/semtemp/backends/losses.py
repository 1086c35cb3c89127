"""A model's loss on given continuations of one context."""

from collections.abc import Sequence

import torch

from semtemp.backends.branches import tree_logits
from semtemp.backends.protocol import LanguageModel
from semtemp.backends.sharing import sharing_prefixes

TOKENS_PER_PASS = 512  # each has a row of logits


def continuation_losses(
    model: LanguageModel, context: Sequence[int], rows: Sequence[Sequence[int]]
) -> list[list[float]]:
    """In nats, for each token of each row. Rows that begin alike share that work."""
    step = max(1, TOKENS_PER_PASS // max(1, *map(len, rows)))
    losses: list[list[float]] = []
    for start in range(0, len(rows), step):
        if (found := _as_a_tree(model, context, rows[start : start + step])) is None:
            return losses + stepwise_losses(model, context, rows[start:])
        losses += found
    return losses


def _as_a_tree(
    model: LanguageModel, context: Sequence[int], rows: Sequence[Sequence[int]]
) -> list[list[float]] | None:
    fork = len(context) - 1
    nodes: dict[tuple[int, int], int] = {}  # by parent and token
    paths = []  # for each row, the node that predicts each token
    for row in rows:
        paths.append(path := [fork])
        for token in row[:-1]:
            path.append(nodes.setdefault((path[-1], token), len(context) + len(nodes)))
    tokens, parents = [*context, *(t for _, t in nodes)], [*range(-1, fork), *(p for p, _ in nodes)]
    if (logits := tree_logits(model, tokens, parents, len(nodes) + 1)) is None:
        return None
    losses = -logits.float().log_softmax(dim=-1)
    return [
        losses[[n - fork for n in path[: len(row)]], row].tolist()
        for path, row in zip(paths, rows, strict=True)
    ]


def stepwise_losses(
    model: LanguageModel, context: Sequence[int], rows: Sequence[Sequence[int]]
) -> list[list[float]]:
    """The same through the decoder, which any model has."""
    losses: list[list[float]] = [[] for _ in rows]
    decoder, going = sharing_prefixes(model).start([context] * len(rows)), list(range(len(rows)))
    device = decoder.logits.device
    for step in range(max(map(len, rows))):
        decoder.keep(kept := [place for place, row in enumerate(going) if step < len(rows[row])])
        going = [going[place] for place in kept]
        if step:
            decoder.append(torch.tensor([rows[row][step - 1] for row in going], device=device))
        for row, log_probs in zip(going, decoder.logits.float().log_softmax(dim=-1), strict=True):
            losses[row].append(-float(log_probs[rows[row][step]]))
    return losses
