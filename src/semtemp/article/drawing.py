"""Drawing from an LSTM through the decoding loop, for the experiments."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from semtemp._util.arrays import Array
from semtemp._util.progress import progress
from semtemp.backends.lstm.model import LstmModel
from semtemp.core.partition import Partition, replace
from semtemp.core.prompts import Prompt
from semtemp.engine.loop import Decoding, decode
from semtemp.engine.requests import Completion, Request, in_order, requests_for
from semtemp.sampling.sampler import Sampler

BATCH_SIZE = 200
COOL = 0.5  # the article's low temperature


def draw(
    title: str,
    model: LstmModel,
    prompts: Sequence[str],
    sampler: Sampler,
    *,
    seed: int,
    max_tokens: int,
    n: int = 1,
    stop: Sequence[str] = (),
    watch: Callable[[list[Request], Array], None] | None = None,
) -> list[Completion]:
    """`n` completions of each prompt, in order."""
    decoding = Decoding(max_tokens=max_tokens, stop=stop, batch_size=BATCH_SIZE)
    events = decode(model, requests_for(map(Prompt, prompts), n, seed), sampler, decoding, watch)
    completions = []
    with progress(title, len(prompts) * n) as tracker:
        for completion in in_order((event for event in events if isinstance(event, Completion)), n):
            completions.append(completion)
            tracker.advance()
    return completions


def pooling(model: LstmModel, words: Iterable[str]) -> Partition:
    """These words in one category, and every other word in its own."""
    labels, tokens = np.arange(len(model.words)), [model.words.index(word) for word in words]
    labels[tokens] = min(tokens)
    return Partition(labels)


def allowing_only(model: LstmModel, partition: Partition, words: Iterable[str]) -> Partition:
    tokens = [model.words.index(word) for word in words]
    return replace(partition, excluded=np.delete(np.arange(len(partition)), tokens))


def shuffled(partition: Partition, seed: int) -> Partition:
    """The control: categories of the same sizes, with random members."""
    return Partition(np.random.default_rng(seed).permutation(partition.labels))
