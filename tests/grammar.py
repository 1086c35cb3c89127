"""A language model whose every sentence has a known probability, with several phrasings of each meaning."""

import math
from collections import defaultdict
from itertools import product

import numpy as np
import torch
from tokenizers import Tokenizer as Backend
from tokenizers import models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from semtemp import Partition, semantic_freeze
from semtemp.backends.stateful import StatefulRunner
from semtemp.backends.transformers.tokenizer import TransformersTokenizer

END, MEANING = "</s>", r"Lima|Cusco|know"
_LIMA = [
    {"it is": 0.4, "the capital is": 0.3, "I think it is": 0.2, "that would be": 0.1},
    {"Lima": 1},
    {"of course": 0.5, "on the coast": 0.3, "by the sea": 0.2},
]
_CUSCO = [{"it is": 0.7, "the capital is": 0.3}, {"Cusco": 1}, {"of course": 0.6, "in the hills": 0.4}]
_DECLINE = [{"I do not": 0.8, "I really do not": 0.2}, {"know": 1}]
# The likeliest sentence is "I do not know", of the least likely meaning.
SENTENCES = {
    " ".join(parts): share * math.prod(slot[part] for slot, part in zip(slots, parts, strict=True))
    for share, slots in ((0.5, _LIMA), (0.3, _CUSCO), (0.2, _DECLINE))
    for parts in product(*slots)
}
PROBS = np.array(list(SENTENCES.values()))
MEANINGS = Partition([0 if "Lima" in text else 1 if "Cusco" in text else 2 for text in SENTENCES])

_NEXT = defaultdict(lambda: defaultdict(float))  # the mass of each word after each start
for _text, _prob in SENTENCES.items():
    for _at, _word in enumerate([*_text.split(), END]):
        _NEXT[tuple(_text.split()[:_at])][_word] += _prob


def drawn_probs(temperature):
    """Each sentence's probability when every word is drawn at `temperature`."""

    def step(start, word):
        return _NEXT[start][word] ** (1 / temperature) / sum(
            p ** (1 / temperature) for p in _NEXT[start].values()
        )

    words = [[*text.split(), END] for text in SENTENCES]
    return np.array(
        [math.prod(step(tuple(some[:at]), word) for at, word in enumerate(some)) for some in words]
    )


def exact(category_temperature, token_temperature, drawn_at=1):
    """The meanings have their mass under the sampler, and the wordings theirs under the model."""
    scale = np.bincount(MEANINGS.labels, drawn_probs(drawn_at)) / np.bincount(MEANINGS.labels, PROBS)
    return semantic_freeze(PROBS * scale[MEANINGS.labels], MEANINGS, category_temperature, token_temperature)


def chances(answer):
    found = {one.text: one.probability for meaning in answer.meanings for one in meaning.wordings}
    return np.array([found.get(text, 0) for text in SENTENCES])


class GrammarModel:
    name, context_length, end_tokens = "grammar", None, frozenset([0])

    def __init__(self):
        self.words = [END, "?", *sorted({word for text in SENTENCES for word in text.split()})]
        backend = Backend(models.WordLevel({word: id_ for id_, word in enumerate(self.words)}, "?"))
        backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        fast = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END)
        self.tokenizer = TransformersTokenizer(fast, self.name, len(self.words))

    def runner(self):
        return StatefulRunner(self)

    def kind(self, length, new):
        return None

    def advance(self, states, texts, new, last):
        """The state is the sentence so far, which starts after the prompt."""
        said = [
            () if old is None else (*old, self.words[text[-1]])
            for old, text in zip(states, texts, strict=True)
        ]
        return torch.tensor(
            [[[_NEXT[row].get(word, 0.0) for word in self.words]] for row in said]
        ).log(), said
