"""The Gibbs distribution of a student, as a density over unconstrained coordinates.

The chain moves free vectors v. Under a Gaussian prior they are the weights, rescaled. On spheres
the weights are their directions, w = √N v/|v|. The density of v is then the Gibbs weight of w times
a function of the lengths |v| alone, so w has exactly the Gibbs distribution on the spheres, and
blackjax's Euclidean kernel needs no constraint.

The sum of the units is far stiffer than their differences. The position therefore holds v in a
basis of unit space whose first row is that sum, where a diagonal mass can tell the two apart.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from gelu_scm_jax.simulation.network import (
    Lesson,
    Readout,
    as_student,
    error_on_examples,
    on_spheres,
)
from gelu_scm_jax.theory import matrix
from gelu_scm_jax.theory.problem import Problem

# Lengths follow |v|^(N − 1 + REPULSION) exp(−|v|²/2). This keeps v away from 0 even at N = 2,
# where the direction would turn too fast for any step size.
REPULSION = 32
# Of the Gaussian prior on learned output weights, biases and offset. Without one, the bias of a
# dead unit would have no distribution. Its weight does not grow with N, so the theory has no such
# term.
LEARNED_PRIOR_WIDTH = 100.0
# Of ε_g in a learned parameter. Masses adapt upward from this, so it is at the low end.
_SOFT_CURVATURE = 1 / 64


class Position(NamedTuple):
    vectors: Any
    learned: dict[str, Any]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Gibbs:
    """The prior times exp(−strength · loss), with strength = βP = αKN.

    Given a readout, the loss is the training error. Without one, it is ε_g.
    """

    problem: Problem
    readout: Readout | None
    strength: float

    def log_density(self, task: Lesson, position: Position) -> Array:
        weights, learned = self.network(position)
        if self.readout is None:
            student = as_student(self.problem, weights, task.teacher, learned)
            loss = matrix.error(self.problem, student).value
        else:
            loss = error_on_examples(replace(self.readout, **learned), weights, task)
        return self.log_prior(position) - self.strength * loss

    def log_prior(self, position: Position) -> Array:
        weights, learned = self.network(position)
        if self.problem.prior_variance is None:
            squares = jnp.sum(_free_vectors(position) ** 2, axis=-1)
            density = jnp.sum(REPULSION * jnp.log(squares) - squares) / 2
        else:
            density = -jnp.sum(weights**2) / (2 * self.problem.prior_variance)
        return density - sum(jnp.sum(x**2) for x in learned.values()) / (2 * LEARNED_PRIOR_WIDTH**2)

    def network(self, position: Position) -> tuple[Float[Array, "... K N"], dict[str, Any]]:
        """The weights, and what else is learned."""
        vectors, free = _free_vectors(position), self.problem.prior_variance is not None
        weights = vectors * self._weight_unit() if free else on_spheres(vectors)
        return weights, {name: x * self._learned_unit() for name, x in position.learned.items()}

    def position(self, weights: Float[np.ndarray, "... K N"], learned: dict[str, Any]) -> Position:
        """The inverse of `network`."""
        K, N = weights.shape[-2:]
        free = self.problem.prior_variance is not None
        length = 1 / self._weight_unit() if free else math.sqrt(1 + REPULSION / N)
        scaled = {name: x / self._learned_unit() for name, x in learned.items()}
        return Position(length * _sum_and_differences(K) @ weights, scaled)

    # In these units, thermal fluctuations are of order 1, whatever α, N and the prior.
    def _weight_unit(self) -> Any:
        return (1 + 1 / self.problem.prior_variance) ** -0.5

    def _learned_unit(self) -> Any:
        return (self.strength * _SOFT_CURVATURE + LEARNED_PRIOR_WIDTH**-2) ** -0.5


def _sum_and_differences(K: int) -> np.ndarray:
    from scipy.linalg import helmert

    return helmert(K, full=True)


def _free_vectors(position: Position) -> Float[Array, "... K N"]:
    return _sum_and_differences(position.vectors.shape[-2]).T @ position.vectors
