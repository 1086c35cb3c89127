"""One model for several threads, which take turns pass by pass, so that long work holds up nobody."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from semtemp._util.arrays import Floats
from semtemp.backends.protocol import Decoder, LanguageModel

if TYPE_CHECKING:
    from torch import Tensor


class SharedModel:
    def __init__(self, model: LanguageModel) -> None:
        self.name, self.tokenizer = model.name, model.tokenizer
        self.context_length, self.end_tokens = model.context_length, model.end_tokens
        self._model, self._turn = model, threading.Lock()

    @property
    def can_pad(self) -> bool:
        with self._turn:
            return self._model.can_pad

    def start(self, prompts: Sequence[Sequence[int]]) -> Decoder:
        with self._turn:
            return _SharedDecoder(self._model.start(prompts), self._turn)

    def tree_logits(self, *arguments: Any) -> "Tensor | None":
        faster = getattr(self._model, "tree_logits", None)
        with self._turn:
            return faster(*arguments) if faster else None

    def input_embeddings(self) -> Floats:
        with self._turn:
            return self._model.input_embeddings()

    def output_embeddings(self) -> Floats:
        with self._turn:
            return self._model.output_embeddings()

    def weights_digest(self) -> str:
        return self._model.weights_digest()


class _SharedDecoder:
    def __init__(self, decoder: Decoder, turn: threading.Lock) -> None:
        self.logits, self._decoder, self._turn = decoder.logits, decoder, turn

    def keep(self, rows: Sequence[int]) -> None:
        with self._turn:
            self._decoder.keep(rows)
        self.logits = self._decoder.logits

    def append(self, tokens: "Tensor") -> None:
        with self._turn:
            self._decoder.append(tokens)
        self.logits = self._decoder.logits
