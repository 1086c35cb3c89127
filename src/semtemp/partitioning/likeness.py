"""A small model of how alike two tokens' futures are, which carries over to tokens that were never tried.

Each token gets a point and a radius, from its input embedding and, if it was tried, a correction of its
own. The likeness of two tokens is exp(-distance - both radii). A word's first half has a large radius: it
is like nothing else.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, softplus

from semtemp._util.arrays import Floats, Integers
from semtemp._util.progress import progress

INPUTS, HIDDEN, DIMENSIONS = 256, 128, 32
WHITENING_ROWS = 16_384
ROWS_AT_ONCE = 4096
STEPS, BATCH = 300, 128
RATE, WEIGHT_DECAY, DROPOUT = 0.01, 0.1, 0.2
CORRECTION_PENALTY = 0.01
RADIUS_WEIGHT = MEANING_WEIGHT = 1.5
PAIR_WEIGHT_POWER = 0.35  # likely pairs matter more, but unlikely ones teach as much about their tokens


def meanings_of(input_embeddings: Floats, seed: int) -> Floats:
    """[V, INPUTS]: the leading principal components at equal variance, with rows of length 1."""
    embeddings = torch.from_numpy(input_embeddings)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        sample = embeddings[torch.randperm(len(embeddings))[:WHITENING_ROWS]]
        mean = sample.mean(0)
        _, spreads, axes = torch.svd_lowrank(sample - mean, min(INPUTS, *sample.shape), niter=4)
    projection = axes / spreads.clamp(min=1e-3 * spreads[0].item())
    components = torch.cat([(rows - mean) @ projection for rows in embeddings.split(ROWS_AT_ONCE)])
    return nn.functional.normalize(components).numpy()


@torch.inference_mode(False)
@torch.enable_grad()
def fit(
    meanings: Floats, candidates: Integers, probs: Floats, likeness: Floats, seed: int, steps: int = STEPS
) -> Floats:
    """[V, 1 + DIMENSIONS], from contexts' candidates and probabilities [N, k] and likeness [N, k, k]."""
    with torch.random.fork_rng([]), progress("Fitting", steps) as tracker:
        torch.default_generator.manual_seed(seed)
        inputs = torch.from_numpy(meanings) * meanings.shape[1] ** 0.5
        tried, index = torch.from_numpy(candidates).unique(return_inverse=True)
        p, targets = torch.from_numpy(probs).float(), torch.from_numpy(likeness)
        weights = (p[:, :, None] * p[:, None, :]) ** PAIR_WEIGHT_POWER * (1 - torch.eye(p.shape[1]))
        weights *= len(weights) / weights.sum()

        network = nn.Sequential(
            nn.Dropout(DROPOUT),
            nn.Linear(inputs.shape[1], HIDDEN),
            nn.GELU(),
            nn.Linear(HIDDEN, 1 + DIMENSIONS),
        )
        corrections = torch.zeros(len(tried), 1 + DIMENSIONS, requires_grad=True)
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY)
        optimiser.add_param_group({"params": [corrections], "weight_decay": 0})
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [RATE, 3 * RATE], steps, pct_start=0.1)
        for _ in range(steps):
            batch = torch.randint(len(targets), (BATCH,))
            tokens, where = index[batch].unique(return_inverse=True)
            places = network(inputs[tried[tokens]]) + corrections.index_select(0, tokens)
            predicted = _likeness(nn.functional.embedding(where, places)).clamp(1e-6, 1 - 1e-6)
            misfit = binary_cross_entropy(predicted, targets[batch], weights[batch], reduction="sum") / BATCH
            optimiser.zero_grad()
            (misfit + CORRECTION_PENALTY * corrections.square().sum() / len(targets)).backward()
            optimiser.step()
            schedule.step()
            tracker.advance()
    with torch.no_grad():
        everywhere: Tensor = network.eval()(inputs).index_add_(0, tried, corrections)
        return everywhere.numpy()


def predict(places: Floats, candidates: Integers) -> Floats:
    """The likeness [N, k, k] of each context's candidates [N, k]."""
    blocks = torch.from_numpy(candidates).split(ROWS_AT_ONCE)
    return torch.cat([_likeness(torch.from_numpy(places)[block]) for block in blocks]).numpy()


def points(places: Floats, meanings: Floats) -> Floats:
    """What to cluster. Likeness says nothing of tokens that never meet, so meaning keeps those apart."""
    radii, spots = _radii_and_spots(torch.from_numpy(places))
    parts = spots, radii[:, None] * RADIUS_WEIGHT, torch.from_numpy(meanings) * MEANING_WEIGHT
    return torch.cat(parts, 1).numpy()


def radii_and_spots(places: Floats) -> tuple[Floats, Floats]:
    radii, spots = _radii_and_spots(torch.from_numpy(places))
    return radii.numpy(), spots.numpy()


def _radii_and_spots(places: Tensor) -> tuple[Tensor, Tensor]:
    # The constants put an untrained network's likeness near the middle.
    return softplus(places[..., 0] - 1) / 2, places[..., 1:] / 4


def _likeness(places: Tensor) -> Tensor:
    radii, spots = _radii_and_spots(places)
    norms = spots.square().sum(-1)
    squares = (norms[..., :, None] + norms[..., None, :] - 2 * spots @ spots.mT).clamp(min=0)
    return torch.exp(-(squares + 1e-3).sqrt() - radii[..., :, None] - radii[..., None, :])
