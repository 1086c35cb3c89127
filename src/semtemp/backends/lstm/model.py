"""A trained LSTM's folder as a language model."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from semtemp._util.arrays import Floats
from semtemp.backends import weights
from semtemp.backends.lstm.folder import is_lstm_folder, read_folder
from semtemp.backends.lstm.network import LstmNetwork
from semtemp.backends.lstm.tokenizer import WordTokenizer
from semtemp.backends.tokenizer import Tokenizer

__all__ = ["LstmModel", "is_lstm_folder"]


class LstmModel:
    """It is trained on one stream of lines, so no token ends its text and no length limits it."""

    context_length: int | None = None
    end_tokens: frozenset[int] = frozenset()
    can_pad = True

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype | None = None) -> None:
        saved = read_folder(name)
        self.name, self.words, self.training = name, saved.words, saved.training
        self.network = saved.network.to(device, dtype)
        self.tokenizer: Tokenizer = WordTokenizer(saved.words, name)

    def start(self, prompts: Sequence[Sequence[int]]) -> "LstmDecoder":
        return LstmDecoder(self.network, prompts)

    def input_embeddings(self) -> Floats:
        return self.network.embedding.weight.to("cpu", torch.float32, copy=True).numpy()

    def output_embeddings(self) -> Floats:
        return self.network.output.weight.to("cpu", torch.float32, copy=True).numpy()

    def weights_digest(self) -> str:
        return weights.digest(self.network)


class LstmDecoder:
    """Prompts are aligned at their ends, and each row joins the batch where its prompt begins."""

    logits: Tensor

    def __init__(self, network: LstmNetwork, prompts: Sequence[Sequence[int]]) -> None:
        self._network, self._state = network, network.empty_state(len(prompts))
        for unread, unread_after in pairwise([*sorted(set(map(len, prompts)), reverse=True), 0]):
            rows = [row for row, prompt in enumerate(prompts) if len(prompt) >= unread]
            pieces = [prompts[row][-unread : -unread_after or None] for row in rows]
            tokens = torch.tensor(pieces, device=self._state.device).T  # [time, rows]
            hidden, self._state[..., rows, :] = network(tokens, self._state[..., rows, :])
        self.logits = network.output(hidden[-1])

    def keep(self, rows: Sequence[int]) -> None:
        self._state, self.logits = self._state[..., list(rows), :], self.logits[list(rows)]

    def append(self, tokens: Tensor) -> None:
        hidden, self._state = self._network(tokens[None].to(self._state.device), self._state)
        self.logits = self._network.output(hidden[0])
