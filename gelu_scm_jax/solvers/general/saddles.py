"""Starting points for the search for saddles."""

from collections.abc import Sequence

import numpy as np

from gelu_scm_jax.theory.matrix import Shape, pack, unpack


def saddle_starts(
    rng: np.random.Generator, count: int, minima: Sequence[np.ndarray], shape: Shape
) -> list[np.ndarray]:
    """Overlaps among the minima, since Newton's method needs to start near its goal.

    The first is the average of the lowest minimum over all permutations. The others take turns:
    site-symmetric states, points between two minima, and random states. The domain is convex, and
    none of these moves disturbs the student's mean weight, in which βf is stiffest.
    """
    K, M = shape
    R, Q = unpack(minima[0], shape)
    center = pack(np.full(shape, R.mean()), np.full((K, K), (Q.sum() - K) / max(K * K - K, 1)))

    def off_center(pattern: np.ndarray, fraction: float) -> np.ndarray:
        pattern = pattern - pattern.mean(axis=0) * (K > 1)
        direction = pack(pattern, np.zeros((K, K)))
        lengths = 2.0 * 0.95 ** np.arange(200)
        inside = (
            t for t in lengths if _is_inside(center + t * np.sign(fraction) * direction, shape)
        )
        return center + fraction * next(inside, 0.0) * direction

    def between_minima() -> np.ndarray:
        first, second = (minima[index] for index in rng.integers(len(minima), size=2))
        rows = np.arange(K)
        moved = rng.choice(K, min(K, rng.choice([2, 2, 3, K])), replace=False)
        rows[moved] = np.roll(moved, 1)
        R, Q = unpack(second, shape)
        return first + rng.choice([0.5, rng.random()]) * (pack(R[rows], Q[rows][:, rows]) - first)

    sites = (np.arange(K)[:, None] % min(K, M) == np.arange(M) % min(K, M)).astype(float)
    starts = [center]
    for turn in range(count - 1):
        if turn % 3 == 0:
            # Steps of the golden ratio spread any number of starts evenly over Δ.
            starts.append(off_center(sites, 1.9 * ((turn // 3 + 1) * 0.618034 % 1) - 0.95))
        elif turn % 3 == 1:
            starts.append(between_minima())
        else:
            starts.append(off_center(rng.standard_normal(shape), rng.uniform(0.3, 0.95)))
    return starts


def _is_inside(overlaps: np.ndarray, shape: Shape) -> bool:
    R, Q = unpack(overlaps, shape)
    return bool(np.linalg.eigvalsh(Q - R @ R.T)[0] > 0)
