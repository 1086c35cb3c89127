"""From evidence to categories that leak little and that a person recognises.

`learned` follows the score alone, and ends with most nouns in one category. Here a category has a largest
size, its tokens are written alike, and a token or a category joins only one that is near in meaning.
"""

import math
from dataclasses import dataclass

import numpy as np

from semtemp._util.arrays import Floats, Integers
from semtemp._util.progress import progress
from semtemp.partitioning import likeness
from semtemp.partitioning.learned import MEASURED_SHARE, nearest_centres
from semtemp.partitioning.measuring import Measurements
from semtemp.partitioning.regrouping import Contexts, Limits, move_units
from semtemp.partitioning.scoring import pooled_entropy

FITTING_STEPS = 1000
ALONE = -1


@dataclass(frozen=True)
class Recipe:
    tokens_per_cluster: int = 12  # at the start
    largest: int = 250
    least_cosine: float = 0.25  # of a token's meaning and its category's, or of two categories'
    largest_radius: float = 0.45  # beyond it a token is like nothing else, as the first half of a word is
    meaning_weight: float = 1.5
    first_price: float = 0.2
    price_step: float = 0.02
    most_steps: int = 20
    wanted_pooled: float = 0.21
    inertia: float = 0.02


def fitted(meanings: Floats, found: Measurements) -> tuple[Floats, Contexts]:
    """Each text's radius and point, and every context with its candidates' likeness."""
    candidates, probs, tried = found.candidates, found.probs, found.tried
    places = likeness.fit(meanings, candidates[tried], probs[tried], found.likeness, 0, FITTING_STEPS)
    alike = likeness.predict(places, candidates)
    alike[tried] += MEASURED_SHARE * (found.likeness - alike[tried])
    np.einsum("naa->na", alike)[:] = 1
    return places, Contexts(candidates, probs, alike)


def shape_of(text: str) -> str:
    """Tokens of two shapes seldom fit in one place."""
    bare = text.removeprefix(" ")
    if not bare.strip():
        return "blank"
    case = "lower" if bare.islower() else "upper" if bare.isupper() and len(bare) > 1 else "title"
    return f"{bare != text} {case if bare.isalpha() else 'mixed' if any(map(str.isalnum, bare)) else 'marks'}"


def grouped(
    texts: list[str | None],
    meanings: Floats,
    places: Floats,
    contexts: Contexts,
    listed: Integers,
    recipe: Recipe,
) -> Integers:
    """A label for each text, or ALONE. `listed` has the labels that are given, and ALONE for the rest."""
    mass = np.bincount(contexts.candidates.ravel(), contexts.probs.ravel(), len(texts))
    radii, spots = likeness.radii_and_spots(places)
    is_text = np.array([text is not None for text in texts])
    free = np.flatnonzero(is_text & (listed == ALONE) & (mass > 0) & (radii < recipe.largest_radius))
    shapes = np.unique([shape_of(texts[row] or "") for row in free], return_inverse=True)[1]
    points = np.hstack([spots[free], radii[free, None], meanings[free] * recipe.meaning_weight])

    own = _clusters(points, shapes, mass[free] ** 0.25, recipe.tokens_per_cluster)
    count = 2 * (own.max() + 1)  # half of them empty, for tokens that fit nowhere
    labels = count + np.where(listed == ALONE, listed.max() + 1 + np.arange(len(texts)), listed)
    labels[free] = own
    mover = _Mover(contexts, free, meanings[free], shapes, mass[free] ** 0.25, count, recipe)
    wanted = recipe.wanted_pooled * pooled_entropy(contexts.candidates * 0, contexts.probs)
    with progress("Regrouping", recipe.most_steps) as tracker:
        for step in range(recipe.most_steps):
            price = recipe.first_price + step * recipe.price_step
            labels = mover.merged(mover.moved(labels, price), price)
            tracker.advance()
            if pooled_entropy(labels[contexts.candidates], contexts.probs) >= wanted:
                break
    labels = mover.without_strays(mover.moved(labels, price))
    is_listed = listed != ALONE
    is_shared = np.bincount(labels)[labels] > 1
    return np.where(is_listed, listed, np.where(is_shared, listed.max() + 1 + labels, ALONE))


def _clusters(points: Floats, shapes: Integers, weights: Floats, size: int) -> Integers:
    labels = np.zeros(len(points), np.int64)
    for shape in np.unique(shapes):
        own = shapes == shape
        labels[own] = (
            labels.max() + 1 + nearest_centres(points[own], weights[own], math.ceil(own.sum() / size), 0)
        )
    return np.unique(labels, return_inverse=True)[1]


@dataclass(frozen=True)
class _Mover:
    """`meanings`, `shapes` and `weights` are those of the `free` texts, whose labels are below `count`."""

    contexts: Contexts
    free: Integers
    meanings: Floats
    shapes: Integers
    weights: Floats
    count: int
    recipe: Recipe

    def moved(self, labels: Integers, price: float) -> Integers:
        units = np.argsort(np.argsort(labels >= self.count, kind="stable"))  # the free texts come first
        return self._move(labels, units, self.meanings, self.shapes, price)

    def merged(self, labels: Integers, price: float) -> Integers:
        return self._move(labels, labels, *self._centres(labels), price)

    def without_strays(self, labels: Integers) -> Integers:
        """A text that is far from the rest of its category stands alone."""
        own = labels[self.free]
        rest = self._sums(labels)[own] - self.meanings * self.weights[:, None]
        is_far = (rest * self.meanings).sum(1) < self.recipe.least_cosine * np.linalg.norm(rest, axis=1)
        labels = labels.copy()
        labels[self.free[is_far]] = labels.max() + 1 + np.arange(is_far.sum())
        return labels

    def _move(
        self, labels: Integers, units: Integers, meanings: Floats, shapes: Integers, price: float
    ) -> Integers:
        centres, kinds = self._centres(labels)
        allowed, used = np.zeros((len(meanings), self.count), bool), np.flatnonzero(kinds != ALONE)
        allowed[:, used] = (meanings @ centres[used].T >= self.recipe.least_cosine) & (
            shapes[:, None] == kinds[used]
        )
        limits = Limits(allowed, self.recipe.largest)
        return move_units(self.contexts, labels, units, self.count, price, self.recipe.inertia, limits)

    def _sums(self, labels: Integers) -> Floats:
        sums = np.zeros((self.count, self.meanings.shape[1]), np.float32)
        np.add.at(sums, labels[self.free], (self.meanings * self.weights[:, None]).astype(np.float32))
        return sums

    def _centres(self, labels: Integers) -> tuple[Floats, Integers]:
        """Each category's meaning, of length 1, and its shape."""
        sums, shapes = self._sums(labels), np.full(self.count, ALONE)
        shapes[labels[self.free]] = self.shapes
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9), shapes
