"""Polynomial interpolation and Gauss-Legendre rules on panels."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import chebyshev, legendre


def chebyshev_nodes(count: int) -> np.ndarray:
    """Ascending nodes inside (−1, 1)."""
    return chebyshev.chebpts1(count)


@cache
def _matrices(count: int) -> tuple[np.ndarray, np.ndarray]:
    from_values = np.linalg.inv(chebyshev.chebvander(chebyshev_nodes(count), count - 1)).T
    to_powers = np.zeros((count, count))
    for degree in range(count):
        to_powers[degree, : degree + 1] = chebyshev.cheb2poly(np.eye(degree + 1)[degree])
    return from_values, to_powers


def chebyshev_coefficients(values: Array) -> Array:
    """From values at the Chebyshev nodes, along the last axis."""
    return values @ _matrices(values.shape[-1])[0]


def power_coefficients(values: Array) -> Array:
    """The interpolant in powers of t ∈ [−1, 1], from values at the Chebyshev nodes."""
    # In two steps: the product of the two matrices would lose four digits.
    return chebyshev_coefficients(values) @ _matrices(values.shape[-1])[1]


def horner(coefficients: Sequence[Any], t: Any, derivatives: int = 0) -> list[Array]:
    """Σ_i coefficients[i] tⁱ, followed by its Taylor coefficients at t up to `derivatives`."""
    sums = [coefficients[-1]] + [0.0] * derivatives
    for coefficient in coefficients[-2::-1]:
        sums = [total * t + lower for total, lower in zip(sums, [coefficient, *sums], strict=False)]
    return sums


def gauss_legendre(edges: Array, count: int) -> tuple[Array, Array]:
    """Nodes and weights of `count` points on each panel between the ascending edges."""
    nodes, weights = legendre.leggauss(count)
    half = jnp.diff(edges)[..., None] / 2
    shape = (*edges.shape[:-1], -1)
    return (edges[..., :-1, None] + half * (1 + nodes)).reshape(shape), (half * weights).reshape(
        shape
    )
