"""The kernel for any two variances, from kernels for unit variances.

With f(x) = g(√q1 x) and h(x) = g(√q2 x), each scaled to unit size, ⟨f h⟩ = (k_(f+2h) − k_(f−2h))/8.
The 2 keeps f − 2h from vanishing at q1 = q2, where its derivatives do not.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gelu_scm_jax.activations import Activation
from gelu_scm_jax.activations.base import Formula, declared_kinks
from gelu_scm_jax.kernels.closed_forms import correlation
from gelu_scm_jax.kernels.integration import Integrated, integrate
from gelu_scm_jax.kernels.series import gauss_hermite_rule
from gelu_scm_jax.kernels.values import Estimate, unit_kernel
from gelu_scm_jax.numerics.arrays import Array
from gelu_scm_jax.support.tracing import outside_trace

_POLARIZATION = np.array([[1.0, 2.0], [1.0, -2.0]])


def _combination(x: Array, g: Activation, scales: Array, weights: Array) -> Array:
    return weights[0] * g(scales[0] * x) + weights[1] * g(scales[1] * x)


def _combination_kinks(g: Activation, scales: Array, weights: Array) -> Array:
    return declared_kinks(g) / scales[:, None]


def _combined(g: Activation, scales: Any, weights: Any) -> Activation:
    formula = Formula("combination", _combination, _combination_kinks, builtin=True)
    return Activation(formula, {"g": g, "scales": scales, "weights": weights})


@jax.jit
def _sizes(g: Activation, scales: Array) -> Array:
    """Roughly the root mean squares of f and h. Any positive numbers would give the same kernel."""
    x, weights = gauss_hermite_rule()
    near = np.abs(x) < 8
    sizes = jnp.sqrt(g(scales[..., None] * x[near]) ** 2 @ weights[near])
    sizes = jnp.maximum(sizes, 1e-6 * jnp.minimum(sizes.max(-1, keepdims=True), 1e6))
    return jax.lax.stop_gradient(jnp.where((sizes > 0) & jnp.isfinite(sizes), sizes, 1.0))


def concrete_kernel(
    integrated: Callable[[Activation], Integrated], g: Activation, c: Any, q1: Any, q2: Any
) -> Estimate:
    """One integration for each distinct pair of variances, however many c share it."""
    variances = np.stack(np.broadcast_arrays(q1, q2), axis=-1)
    distinct, pairs = np.unique(variances.reshape(-1, 2), axis=0, return_inverse=True)
    sizes = np.asarray(outside_trace(_sizes, g, np.sqrt(distinct)))
    results = [
        integrated(_combined(g, scales, row / size))
        for scales, size in zip(np.sqrt(distinct), sizes, strict=True)
        for row in _POLARIZATION
    ]
    stacked = jax.tree.map(lambda *leaves: np.reshape(leaves, (-1, 2, *leaves[0].shape)), *results)
    return _polarized(stacked, sizes, pairs.reshape(variances.shape[:-1]), c, q1, q2)


@partial(jax.jit, static_argnames="method")
def traced_kernel(g: Activation, c: Array, q1: Array, q2: Array, method: str) -> Estimate:
    def pair(arguments: tuple[Array, Array]) -> Integrated:
        scales, sizes = arguments
        rows = np.vstack([_POLARIZATION, np.eye(2)]) / sizes
        results = jax.lax.map(lambda row: integrate(_combined(g, scales, row), method), rows)
        both = jax.tree.map(lambda leaf: leaf[:2], results)
        # Where kinks of f and h coincide, one edge cannot follow both. Their own series can.
        coefficients = _POLARIZATION @ results.series.coefficients[2:]
        return both._replace(series=both.series._replace(coefficients=coefficients))

    variances = jnp.stack(jnp.broadcast_arrays(q1, q2), axis=-1)
    scales = jnp.sqrt(variances).reshape(-1, 2)
    sizes, pairs = _sizes(g, scales), np.arange(len(scales)).reshape(variances.shape[:-1])
    return _polarized(jax.lax.map(pair, (scales, sizes)), sizes, pairs, c, q1, q2)


@jax.jit
def _polarized(
    results: Integrated, sizes: Array, pairs: Array, c: Array, q1: Array, q2: Array
) -> Estimate:
    def at(pair: Array, rho: Array) -> tuple[Array, ...]:
        result = jax.tree.map(lambda leaf: leaf[pair], results)
        plus, minus = jax.vmap(unit_kernel, (0, None))(result, rho)
        unit = sizes[pair].prod() / 8
        return unit * (plus - minus), unit * result.error.sum(), unit * result.size.sum()

    return Estimate(*jnp.vectorize(at)(pairs, correlation(c, q1, q2)))
