"""The search's two sets of coordinates, and its starting points.

*Overlaps* are R_in and Q_ik with i > k, in one flat vector. Gradients and Hessians are reported
in them. *Free* coordinates cover the same domain one to one, and have no boundary: unit i points
along (r_i1 … r_iM, l_i1 … l_i,i−1, 1), in a basis that starts with the teacher's weights.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from gelu_scm_jax.kernels import KernelTable
from gelu_scm_jax.theory.matrix import matrix_generalization_error, pack, unpack
from gelu_scm_jax.theory.problem import Shape


@dataclass(frozen=True)
class Surface:
    """βf at one α, for one shape (K, M) of R."""

    table: KernelTable
    alpha: float
    shape: Shape

    @cached_property
    def rounding(self) -> float:
        """A bound on the noise in βf, from the size of the terms that cancel in ε_g."""
        variance = float(self.table.a1) + float(self.table.nonlinear_variance)
        return 4e-15 * sum(self.shape) * (1 + self.alpha * variance)

    @property
    def resolution(self) -> float:
        """Polished points whose βf differs by more than this are distinct."""
        return 1e-11 + 4 * self.rounding


def overlap_error(overlaps: Array, table: KernelTable, shape: Shape) -> Array:
    return matrix_generalization_error(table, *unpack(overlaps, shape))


def free_objective(free: Array, table: KernelTable, alpha: Array, shape: Shape) -> Array:
    """βf of the free coordinates."""
    overlaps, lengths = _overlaps_and_lengths(free, shape)
    # These coordinates hold the Cholesky factor of Q − R Rᵀ, whose diagonal is 1/length.
    return alpha * shape[0] * overlap_error(overlaps, table, shape) + jnp.sum(jnp.log(lengths))


def to_overlaps(free: Any, shape: Shape) -> Any:
    return _overlaps_and_lengths(free, shape)[0]


def to_free(overlaps: np.ndarray, shape: Shape) -> np.ndarray:
    R, Q = unpack(overlaps, shape)
    factor = np.linalg.cholesky(Q - R @ R.mT)
    diagonal = np.linalg.diagonal(factor)[..., None]
    return pack(R / diagonal, factor / diagonal)


def _overlaps_and_lengths(free: Any, shape: Shape) -> tuple[Any, Any]:
    xp = free.__array_namespace__()
    along, across = unpack(free, shape)
    weights = xp.concatenate([along, across * np.tri(shape[0])], axis=-1)
    lengths = xp.sqrt(xp.sum(weights**2, axis=-1, keepdims=True))
    weights = weights / lengths
    return pack(weights[..., : shape[1]], weights @ weights.mT), lengths


def random_starts(rng: np.random.Generator, count: int, shape: Shape) -> np.ndarray:
    """Free coordinates of random students, every other one leaning toward the teacher's units.

    Specialized minima have narrow basins, which students of random direction seldom reach.
    """
    K, M = shape
    spread = rng.uniform(0.3, 1.5, (count, 1, 1)) / np.sqrt(K + M)
    along, across = (spread * rng.standard_normal((count, K, width)) for width in (M, K))
    for index, start in enumerate(along[1::2]):
        # The first, and a third of the rest, share the teachers out evenly and with one sign.
        teachers, flipped = np.arange(K) % M, np.zeros(K, dtype=bool)
        if index:
            teachers = teachers if rng.random() < 0.7 else rng.integers(M, size=K)
            flipped = rng.random(K) < rng.choice([0.0, 1.0, rng.random()], p=[0.5, 0.1, 0.4])
        start[np.arange(K), teachers] += rng.uniform(0.5, 3.0) * np.where(flipped, -1, 1)
    return pack(along, across)
