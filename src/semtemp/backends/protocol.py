"""What the layers above need from a language model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from semtemp._util.arrays import Floats
from semtemp.backends.tokenizer import Tokenizer

if TYPE_CHECKING:
    from torch import Tensor


class Decoder(Protocol):
    """A batch of sequences, part of the way through."""

    logits: "Tensor"  # [B, V], of each row's next token

    def keep(self, rows: Sequence[int]) -> None:
        """Make the batch these of its rows, in this order. A row may be named more than once."""

    def append(self, tokens: "Tensor") -> None:
        """Add one token [B] to each row."""


class LanguageModel(Protocol):
    name: str
    tokenizer: Tokenizer
    context_length: int | None
    end_tokens: frozenset[int]

    @property
    def can_pad(self) -> bool:
        """Whether prompts of different lengths may share a batch."""

    def start(self, prompts: Sequence[Sequence[int]]) -> Decoder: ...

    def input_embeddings(self) -> Floats:
        """[V, hidden] in float32; the caller may change it."""

    def output_embeddings(self) -> Floats:
        """[V, hidden] in float32; the caller may change it."""

    def weights_digest(self) -> str:
        """Changes when a weight does."""
