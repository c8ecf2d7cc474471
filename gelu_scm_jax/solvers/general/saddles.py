"""Starting points for the search for saddles."""

from collections.abc import Sequence

import numpy as np

from gelu_scm_jax.solvers.general.surface import Surface
from gelu_scm_jax.theory.matrix import unexplained


def saddle_starts(
    rng: np.random.Generator, count: int, minima: Sequence[np.ndarray], surface: Surface
) -> list[np.ndarray]:
    """States among the minima, since Newton's method needs to start near its goal.

    The first is the average of the lowest minimum over all permutations. The others take turns:
    site-symmetric states, points between two minima, and random states. The domain is convex, and
    none of these moves disturbs the student's mean weight, in which βf is stiffest.
    """
    layout, problem, (K, M) = surface.layout, surface.problem, surface.layout.shape
    lowest = layout.student(minima[0])
    # The teacher's units can be averaged over only if they are alike.
    R = np.full((K, M), lowest.R.mean(axis=None if problem.is_plain else 0))
    norms = np.trace(lowest.Q)
    Q = np.where(np.eye(K), norms / K, (lowest.Q.sum() - norms) / max(K * K - K, 1))
    center = lowest.replaced(
        R=R, Q=Q, biases=None if lowest.biases is None else lowest.biases.mean()
    )

    def off_center(pattern: np.ndarray, fraction: float) -> np.ndarray:
        direction = (pattern - pattern.mean(axis=0) * (K > 1)) @ problem.root.T
        lengths = 2.0 * np.sqrt(norms / K) * 0.95 ** np.arange(200)
        inside = (t for t in lengths if is_inside(R + t * np.sign(fraction) * direction))
        return layout.vector(center.replaced(R=R + fraction * next(inside, 0.0) * direction))

    def is_inside(R: np.ndarray) -> bool:
        return bool(np.linalg.eigvalsh(unexplained(problem, center.replaced(R=R)))[0] > 0)

    def between_minima() -> np.ndarray:
        first, second = (minima[index] for index in rng.integers(len(minima), size=2))
        rows = np.arange(K)
        moved = rng.choice(K, min(K, rng.choice([2, 2, 3, K])), replace=False)
        rows[moved] = np.roll(moved, 1)
        other = layout.student(second)
        biases = None if other.biases is None else other.biases[rows]
        other = other.replaced(R=other.R[rows], Q=other.Q[rows][:, rows], biases=biases)
        return first + rng.choice([0.5, rng.random()]) * (layout.vector(other) - first)

    sites = (np.arange(K)[:, None] % min(K, M) == np.arange(M) % min(K, M)).astype(float)
    starts = [layout.vector(center)]
    for turn in range(count - 1):
        if turn % 3 == 0:
            # Steps of the golden ratio spread any number of starts evenly over Δ.
            starts.append(off_center(sites, 1.9 * ((turn // 3 + 1) * 0.618034 % 1) - 0.95))
        elif turn % 3 == 1:
            starts.append(between_minima())
        else:
            starts.append(off_center(rng.standard_normal((K, M)), rng.uniform(0.3, 0.95)))
    return starts
