"""The LSTM's sizes and schedules, after Zaremba, Sutskever and Vinyals (2014). Imports no torch."""

from dataclasses import asdict, dataclass

DEFAULT_VOCABULARY_SIZE = 10_000
MAX_VOCABULARY_SIZE = 100_000
MAX_SEED = 2**32 - 1
COOLING_EPOCHS = 0.3


@dataclass(frozen=True)
class Recipe:
    hidden_size: int
    steps: int
    init_scale: float
    clip: float
    keep_probability: float
    flat_epochs: int
    epochs: int
    decay: float
    batch: int = 20

    def rate(self, epoch: int, share_done: float = 0.0) -> float:
        """The learning rate in an epoch, counted from 1."""
        return self.decay ** max(epoch - self.flat_epochs, 0)

    def cut_short(self, epochs: int) -> "Recipe":
        """The first epochs, with the rate falling to zero at their end, which quiets the steps' noise."""
        return _CooledRecipe(**asdict(self) | {"epochs": epochs}, last_epoch=epochs)


@dataclass(frozen=True, kw_only=True)
class _CooledRecipe(Recipe):
    last_epoch: int  # unlike `epochs`, it shapes the rates, so a checkpoint must agree on it

    def rate(self, epoch: int, share_done: float = 0.0) -> float:
        epochs_left = self.last_epoch - epoch + 1 - share_done
        return super().rate(epoch) * min(epochs_left / COOLING_EPOCHS, 1)


RECIPES = {
    "small": Recipe(200, 20, 0.1, 5, 1.0, 4, 13, 0.5),
    "medium": Recipe(650, 35, 0.05, 5, 0.5, 6, 39, 0.8),
    "large": Recipe(1500, 35, 0.04, 10, 0.35, 14, 55, 1 / 1.15),
}
# For the generated grammars, which have a few dozen words. Wide batches settle on their exact shares.
TINY = Recipe(32, 10, 0.5, 5, 1.0, 3, 15, 0.62, batch=100)

# What TensorFlow's tutorial reports for each size on the Penn Treebank's test text.
PUBLISHED_PERPLEXITY = {"small": 115.91, "medium": 82.07, "large": 78.29}
