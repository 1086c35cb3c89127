"""A trained LSTM's folder as a language model."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from semtemp._util.arrays import Floats
from semtemp.backends import weights
from semtemp.backends.devices import precision_of
from semtemp.backends.lstm.folder import read_folder
from semtemp.backends.lstm.network import LstmNetwork
from semtemp.backends.lstm.tokenizer import WordTokenizer
from semtemp.backends.stateful import StatefulRunner
from semtemp.backends.tokenizer import Tokenizer


class LstmModel:
    """It is trained on one stream of lines, so no token ends its text and no length limits it."""

    context_length: int | None = None
    end_tokens: frozenset[int] = frozenset()

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype | None = None) -> None:
        saved = read_folder(name)
        self.name, self.words, self.training = name, saved.words, saved.training
        self.network, self.precision = saved.network.to(device, dtype), precision_of(dtype)
        self.tokenizer: Tokenizer = WordTokenizer(saved.words, name)

    def runner(self) -> StatefulRunner:
        return StatefulRunner(_Steps(self.network))

    def input_embeddings(self) -> Floats:
        return self.network.embedding.weight.to("cpu", torch.float32, copy=True).numpy()

    def output_embeddings(self) -> Floats:
        return self.network.output.weight.to("cpu", torch.float32, copy=True).numpy()

    def weights_digest(self) -> str:
        return weights.digest(self.network)


class _Steps:
    """The network as a `Recurrence`."""

    def __init__(self, network: LstmNetwork) -> None:
        self._network = network

    def kind(self, length: int, new: int) -> None:
        return None

    def advance(
        self, states: Sequence[Any], texts: Sequence[Sequence[int]], new: int, last: int
    ) -> tuple[Tensor, list[Any]]:
        state = self._network.empty_state(len(texts)) if states[0] is None else torch.stack(list(states), -2)
        tokens = torch.tensor([text[-new:] for text in texts], device=state.device)
        hidden, state = self._network(tokens.T, state)
        return self._network.output(hidden[-last:]).transpose(0, 1), list(state.unbind(-2))
