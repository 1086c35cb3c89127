"""The LSTM language model of Zaremba, Sutskever and Vinyals (2014)."""

import torch
from torch import Tensor, nn

LAYERS = 2


class LstmNetwork(nn.Module):
    """Untied embeddings, and dropout on the connections that are not recurrent."""

    def __init__(self, vocabulary_size: int, hidden_size: int, keep_probability: float = 1.0) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, hidden_size)
        # One module a layer: cuDNN's dropout between stacked layers has a state that can't be saved.
        self.layers = nn.ModuleList(nn.LSTM(hidden_size, hidden_size) for _ in range(LAYERS))
        self.dropout = nn.Dropout(1 - keep_probability)
        self.output = nn.Linear(hidden_size, vocabulary_size)

    def initialise(self, scale: float) -> None:
        for name, parameter in self.named_parameters():
            if "bias_hh" in name:
                # torch gives each gate two biases and the paper one; training both would double its rate.
                nn.init.zeros_(parameter.requires_grad_(False))
            else:
                nn.init.uniform_(parameter, -scale, scale)

    def empty_state(self, batch: int) -> Tensor:
        """[layer, output or cell, 1, batch, hidden]"""
        return self.output.weight.new_zeros(LAYERS, 2, 1, batch, self.output.in_features)

    def forward(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens [time, batch] to the output layer's input [time, batch, hidden], and the next state."""
        hidden = self.embedding(tokens)
        states = []
        for layer, (output, cell) in zip(self.layers, state, strict=True):
            hidden, after = layer(self.dropout(hidden), (output, cell))
            states.append(torch.stack(after))
        return self.dropout(hidden), torch.stack(states)
