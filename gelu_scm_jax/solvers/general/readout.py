"""The second layer, in which ε_g is quadratic."""

import jax
import jax.numpy as jnp
from jax import Array

from gelu_scm_jax.theory.matrix import Averages, pack, unpack
from gelu_scm_jax.theory.networks import Student
from gelu_scm_jax.theory.problem import Problem

# Keeps the rounding of a silent unit's averages from passing for a signal.
_RIDGE = 2e-15


def with_best_readout(
    problem: Problem, learn: tuple[str, ...], student: Student, averages: Averages
) -> Student:
    """Learned output weights and offset at their least squares.

    ε_g is stationary in them there, so they need no derivative.
    """
    squares, pairs, means = jax.lax.stop_gradient(averages)
    v, offset = problem.v, None
    if "output_weights" in learn:
        ridge = _RIDGE * (squares.size + squares.size.mean())
        with_teacher, among = unpack(pairs.value, problem.shape, squares.value + ridge)
        target = with_teacher @ problem.u
        if "offset" in learn:
            among, target = among - jnp.outer(means, means), target - means * problem.teacher_mean
        v = jnp.linalg.solve(among, target)
    if "offset" in learn:
        offset = problem.teacher_mean - v @ means
    return student.replaced(output_weights=v, offset=offset)


def covariances(problem: Problem, student: Student, averages: Averages) -> Array:
    """Between the weighted outputs of each two units, in the order of `pack`."""
    v = problem.v if student.output_weights is None else student.output_weights
    values, means = averages.pairs.value, averages.means
    if means is not None:
        values -= pack(means[:, None] * problem.teacher_means, means[:, None] * means)
    return pack(v[:, None] * problem.u, v[:, None] * v) * values
