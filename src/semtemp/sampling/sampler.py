"""The sampler: its settings, its random numbers and the choice of kernel."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from semtemp._util.arrays import Array, as_rows, flatten_leading, like, refuse_logits, without_torch
from semtemp._util.errors import check_integer
from semtemp.core.partition import Partition, as_partition, check_fit
from semtemp.core.settings import DEFAULT_TRUNCATE, Settings, Truncate
from semtemp.sampling.kernels import kernel_for
from semtemp.sampling.kernels.regime import prepare

if TYPE_CHECKING:
    import torch

Generator: TypeAlias = "np.random.Generator | torch.Generator"

UNIFORMS_PER_ROW = 2  # one for the category and one for the token

_unseeded = np.random.default_rng()


def _reseed() -> None:
    global _unseeded
    _unseeded = np.random.default_rng()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reseed)  # or every forked worker would draw the same tokens


class Sampler:
    """Draws tokens with plain temperature, or with one temperature between categories and one within.

    Args:
        partition: the categories. With plain temperature only its excluded tokens matter.
        category_temperature: between categories; 1 unless given. 0 is argmax, and infinity is uniform.
        token_temperature: within a category; 1 unless given.
        overrides: token temperatures for single categories, each under a key that `Partition.find` takes.
        temperature: plain temperature, in place of the three above.
        top_k: keep the k likeliest tokens.
        top_p: then keep the fewest likeliest tokens that hold this share of the probability.
        min_p: then keep the tokens that have at least this share of the likeliest one's probability.
        truncate: whether those filters act "after" the temperatures or "before" them.
        seed: makes the draws repeatable.
    """

    def __init__(
        self,
        partition: Partition | None = None,
        *,
        category_temperature: float | None = None,
        token_temperature: float | None = None,
        overrides: Mapping[Any, float] | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        truncate: Truncate = DEFAULT_TRUNCATE,
        seed: int | None = None,
    ) -> None:
        self._settings = Settings(
            category_temperature=category_temperature,
            token_temperature=token_temperature,
            overrides=overrides,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            min_p=min_p,
            truncate=truncate,
        )
        if partition is None and self._settings.semantic:
            raise ValueError(
                f"{self._settings.semantic} needs a partition, such as model.partition(); "
                "for plain temperature, give temperature"
            )
        self._partition = None if partition is None else as_partition(partition)
        self._regime = prepare(self._partition, self._settings)
        self._seed = None if seed is None else check_integer("seed", seed, 0)
        self._seeded = None if seed is None else np.random.default_rng(self._seed)

    @property
    def partition(self) -> Partition | None:
        return self._partition

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def seed(self) -> int | None:
        return self._seed

    def sample(self, logits: Array, generator: "Generator | Sequence[Generator] | None" = None) -> Array:
        """Draw a token id from each row: [..., V] to [...].

        `generator` is a NumPy or torch generator, or a list with one for each row.
        """
        logits = as_rows(logits, "logits")
        rows = self._rows(logits)
        uniforms = _uniforms(generator if generator is not None else self._seeded or _unseeded, len(rows))
        tokens = kernel_for(rows).sample(rows, self._regime, uniforms)
        _check_rows(tokens, -1, logits)
        return like(tokens.reshape(logits.shape[:-1]), logits)

    def log_probs(self, logits: Array) -> Array:
        """The normalised log-probabilities that `sample` draws from: [..., V] to [..., V]."""
        logits = as_rows(logits, "logits")
        rows = self._rows(logits)
        result, valid = kernel_for(rows).log_probs(rows, self._regime)
        _check_rows(valid, False, logits)
        return like(result.reshape(logits.shape), logits)

    def _rows(self, logits: Array) -> Array:
        rows = without_torch(logits)
        if self._partition is not None:
            check_fit(self._partition, rows.shape[-1])
        return flatten_leading(rows)

    def __repr__(self) -> str:
        arguments = [] if self._partition is None else [repr(self._partition)]
        arguments += [f"{name}={value!r}" for name, value in self._settings.given().items()]
        return f"Sampler({', '.join(arguments)}, seed={self._seed})"


def _check_rows(marks: Array, invalid: int, logits: Array) -> None:
    # On a device, this one number a row is all that the host reads.
    if invalid in (on_host := marks.tolist()):
        refuse_logits(on_host.index(invalid), tuple(logits.shape))


def _uniforms(generator: object, rows: int) -> Array:
    """[rows, 2] in float64. A row always takes two numbers, whatever the settings."""
    if isinstance(generator, np.random.Generator):
        return generator.random((rows, UNIFORMS_PER_ROW))
    if isinstance(generator, list | tuple):
        if len(generator) != rows:
            raise ValueError(f"generator has {len(generator)} entries for {rows} rows; give one for each")
        return np.array([_uniforms(one, 1) for one in generator]).reshape(rows, UNIFORMS_PER_ROW)
    import torch

    if not isinstance(generator, torch.Generator):
        raise ValueError(f"generator must be a NumPy or torch Generator or a list of them, got {generator!r}")
    whole = torch.randint(2**53, (rows, UNIFORMS_PER_ROW), generator=generator, device=generator.device)
    return whole.numpy(force=True) / 2**53
