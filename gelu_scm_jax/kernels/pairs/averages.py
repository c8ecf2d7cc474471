"""Pair averages of prepared activations. Pure JAX, with no checks."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gelu_scm_jax.activations import Activation
from gelu_scm_jax.kernels.pairs.gates import Gate, gate_averages, gate_means
from gelu_scm_jax.kernels.series import normal_density
from gelu_scm_jax.kernels.values import Estimate

Unit = Gate | Activation
_TERMS = 96


def _series(g: Unit, q: Array, b: Array | None) -> tuple[Array, Array]:
    z = np.linspace(-11, 11, 161)
    rows = [np.ones_like(z), z]
    for n in range(2, _TERMS):
        rows.append((z * rows[-1] - np.sqrt(n - 1) * rows[-2]) / np.sqrt(n))
    x = jnp.sqrt(q)[:, None] * z + (0.0 if b is None else b[:, None])
    values, weights = (g.g if isinstance(g, Gate) else g)(x), normal_density(z) * (z[1] - z[0])
    return values @ (np.array(rows) * weights).T, values**2 @ weights


def pair_averages(
    g: Unit, h: Unit, c: Array, q1: Array, q2: Array, b: Array | None, d: Array | None
) -> Estimate:
    """⟨g(x_i + b_i) h(y_j + d_j)⟩ for covariances c_ij and variances q1_i and q2_j."""
    if isinstance(g, Gate) and isinstance(h, Gate):
        return gate_averages(g, h, c, q1[:, None], q2, None if b is None else b[:, None], d)
    (first, square1), (second, square2) = _series(g, q1, b), _series(h, q2, d)
    rho = c / jnp.sqrt(q1[:, None] * q2)

    def step(total: Array, terms: tuple[Array, Array]) -> tuple[Array, None]:
        return total * rho + terms[0][:, None] * terms[1], None

    value = jax.lax.scan(step, jnp.zeros_like(rho), (first.T, second.T), reverse=True)[0]
    tails = jnp.outer(square1 - (first**2).sum(1), square2 - (second**2).sum(1))
    # The rule is about as far off as the larger of the two tails.
    tails = jnp.abs(tails) + jnp.abs(jnp.outer(square1, square2 - (second**2).sum(1))) * 1e-2
    sizes = jax.lax.stop_gradient((tails, jnp.outer(square1, square2)))
    return Estimate(value, *map(jnp.sqrt, sizes))


def self_averages(g: Unit, Q: Array, b: Array | None) -> Estimate:
    """The pair averages of a layer with itself, for its covariance matrix Q."""
    return pair_averages(g, g, Q, jnp.diagonal(Q), jnp.diagonal(Q), b, b)


def means(g: Unit, q: Array, b: Array | None) -> Array:
    """⟨g(x_i + b_i)⟩ for variances q_i."""
    return gate_means(g, q, b) if isinstance(g, Gate) else _series(g, q, b)[0][:, 0]
