"""A partition's categories in a form to read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from semtemp.core.partition import Partition


def categories_of(
    partition: Partition, words: Sequence[str], limit: int | None, tokens: int | None
) -> list[dict[str, Any]]:
    """The categories of `words`, or else the first `limit`: named ones, then the commonest or largest.

    Each lists the words' own tokens and then the commonest, or else those with the lowest ids.
    """
    vocabulary, names = partition.vocabulary, set(partition.names.values())
    weights = np.ones(len(partition)) if partition.frequencies is None else partition.frequencies
    members: dict[int, list[int]] = {}
    for token in np.delete(np.arange(len(partition)), partition.excluded).tolist():
        members.setdefault(int(partition.labels[token]), []).append(token)
    if words:
        labels = list(dict.fromkeys(label for word in words for label in _labels_of(partition, word)))
    else:
        labels = sorted(
            members, key=lambda label: (label not in names, -weights[members[label]].sum(), label)
        )[:limit]
    asked = {token for word in words for token in vocabulary.tokens_of(word)} if vocabulary else set()
    rows = []
    for label in labels:
        shown = sorted(members[label], key=lambda token: (token not in asked, -weights[token]))[:tokens]
        texts = [vocabulary.texts[token] for token in shown] if vocabulary else shown
        size = len(members[label])
        name = partition.name_of(label)
        rows.append({"category": label, "name": name, "size": size, "tokens": texts, "token_ids": shown})
    return rows


def _labels_of(partition: Partition, word: str) -> list[int]:
    """The categories of a word with and without a space before it, and of that name."""
    tokens = partition.vocabulary.tokens_of(word) if partition.vocabulary else []
    labels = [int(partition.labels[token]) for token in tokens if token not in partition.excluded]
    return [*labels, partition.find(word)]
