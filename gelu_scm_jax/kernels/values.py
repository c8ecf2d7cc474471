"""The kernel for unit variances at given covariances, from an integration."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gelu_scm_jax.kernels.closed_forms import correlation
from gelu_scm_jax.kernels.integration import Integrated
from gelu_scm_jax.kernels.series import SERIES_REACH, power_series
from gelu_scm_jax.numerics.arrays import Array
from gelu_scm_jax.support.tracing import lenient


class Estimate(NamedTuple):
    value: Array
    error: Array
    size: Array  # what the error is measured against


@jax.jit
def unit_kernel(result: Integrated, c: Array) -> Array:
    """Values come from the table, which is quick, and derivatives from the series if it holds."""
    c = correlation(c, jnp.ones(()), jnp.ones(()))
    return _with_series_derivatives(result.table(c), result, c)


def _differentiable(result: Integrated, c: Array) -> Array:
    holds = (jnp.abs(c) <= SERIES_REACH) | result.series.converged
    from_series = power_series(result.series.coefficients**2, c)
    valid = jnp.where(jnp.isnan(result.table.a0 + c), jnp.nan, 1.0)
    return valid * jnp.where(holds, from_series, result.table(jnp.where(holds, 0.0, c)))


@jax.custom_jvp
def _with_series_derivatives(value: Array, result: Integrated, c: Array) -> Array:
    return value


@_with_series_derivatives.defjvp
@lenient
def _series_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    moved = jax.jvp(_differentiable, primals[1:], tangents[1:])[1]
    return _with_series_derivatives(*primals), moved
