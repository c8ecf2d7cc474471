"""Random starting points, in the free coordinates."""

import numpy as np

from gelu_scm_jax.solvers.general.space import free_vector
from gelu_scm_jax.solvers.general.surface import Surface


def random_starts(rng: np.random.Generator, count: int, surface: Surface) -> np.ndarray:
    """Random students, every other one leaning toward the teacher's units.

    Specialized minima have narrow basins, which students of random direction seldom reach.
    """
    problem, (K, M) = surface.problem, surface.layout.shape
    spread = rng.uniform(0.3, 1.5, (count, 1, 1)) / np.sqrt(K + M)
    along, across = (spread * rng.standard_normal((count, K, width)) for width in (M, K))
    teacher_norms = problem.T.diagonal()
    directions = problem.root / np.sqrt(teacher_norms)[:, None]
    leaders, signs = np.tile(np.arange(K) % M, (count, 1)), np.ones((count, K))
    for index in range(1, count, 2):
        # The first, and a third of the rest, share the teachers out evenly and with one sign.
        if index > 1:
            if rng.random() >= 0.7:
                leaders[index] = rng.integers(M, size=K)
            elif not problem.is_plain:
                # Where units differ, it matters who follows whom.
                leaders[index] = rng.permutation(M)[rng.permutation(K) % M]
            flipped = rng.random(K) < rng.choice([0.0, 1.0, rng.random()], p=[0.5, 0.1, 0.4])
            signs[index, flipped] = -1
        along[index] += rng.uniform(0.5, 3.0) * signs[index, :, None] * directions[leaders[index]]

    leaning = (np.arange(count) % 2)[:, None]
    norms, biases = np.ones((count, K)), np.zeros((count, K))
    if surface.layout.free_norms:
        # Between what the teacher and the prior ask for.
        share = rng.random((count, 1)) ** (1 + 2 * leaning)
        norms = teacher_norms[leaders] ** (1 - share) * problem.prior_variance**share
    if "biases" in surface.layout.learn:
        biases = rng.standard_normal((count, K)) * rng.random((count, 1)) * (1.5 - leaning)
        if problem.d is not None:
            biases += signs * problem.d[leaders]
    return free_vector(along, across, norms, biases, surface.layout)
