"""What acts on a sequence's logits before the sampler does."""

from collections.abc import Sequence

from semtemp._util.arrays import Floats


class Rule:
    """Sees one sample's tokens, and changes its next logits. A job's rules act in their order."""

    def apply(self, prompt: Sequence[int], tokens: Sequence[int], logits: Floats) -> None:
        """Change `logits` [V] in place. `tokens` are those drawn after `prompt` so far."""
