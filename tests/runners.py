"""What every runner must do, held against a plain forward pass."""

import numpy as np
from numpy.testing import assert_allclose


def check_runner(runner, forward, tolerance, longest=60, rounds=25):
    """Add, fork, rewind, drop and step at random. `forward(tokens)` is the logits [T, V] after each token."""
    rng, held, done = np.random.default_rng(0), {}, set()
    for _ in range(rounds):
        for action in rng.choice(["add", "fork", "fork", "rewind", "drop"], 3):
            chosen = int(rng.choice(list(held))) if held else None
            if action == "add" or chosen is None:
                held[runner.add()] = []
            elif action == "fork" and len(held) < 8:
                held[runner.fork(chosen)] = list(held[chosen])
            elif action == "rewind":
                del held[chosen][rng.integers(len(held[chosen]) + 1) :]
                runner.rewind(chosen, len(held[chosen]))
            else:
                runner.drop(chosen)
                del held[chosen]
            done.add(action)
        sizes = {one: rng.choice([0, 1, 1, 1, 3, longest // 3]) for one in held}
        new = {
            one: rng.integers(256, size=size).tolist()
            for one, size in sizes.items()
            if size and len(held[one]) + size <= longest
        }
        if not new:
            continue
        wanted = {one: np.flatnonzero(rng.random(len(new[one])) < 0.5).tolist() for one in new}
        wanted = wanted if rng.random() < 0.3 else None
        found, expected = runner.step(new, wanted), []
        for one, tokens in new.items():
            held[one] += tokens
            expected.append(np.asarray(forward(held[one]))[-len(tokens) :][wanted[one] if wanted else [-1]])
        assert (found.dtype, found.flags.writeable) == (np.float32, True)
        assert_allclose(found, np.concatenate(expected), atol=tolerance)
    assert len(done) == 4
