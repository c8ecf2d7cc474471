"""Kernels in closed form: GELU, ReLU, leaky ReLU, erf and Hermite series."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from gelu_scm_jax.activations import Activation
from gelu_scm_jax.kernels.gelu import gelu_series, gelu_slopes
from gelu_scm_jax.kernels.series import power_series, series_slopes
from gelu_scm_jax.kernels.table import TERMS, node_gaps
from gelu_scm_jax.numerics.arrays import Array, namespace
from gelu_scm_jax.numerics.polynomials import powers

# Rounding in c/√(q1 q2) that still counts as ±1.
_CORRELATION_SLACK = 2e-14


@dataclass(frozen=True)
class ClosedForm:
    """k = linear · c + rest(c, q1, q2), apart since the first may swamp the second."""

    linear: Array | float
    rest: Callable[[Array, Array, Array], Array]


def has_closed_form(g: Activation) -> bool:
    return g.formula.builtin and g.formula.name in ("gelu", "relu", "leaky_relu", "erf", "hermite")


def closed_form(g: Activation) -> ClosedForm:
    """For any variances. A GELU has to have μ = 0 here."""
    if g.formula.name == "erf":
        return _erf()
    if g.formula.name == "hermite":
        return _hermite(g.coefficients)
    if g.formula.name == "gelu":
        return _gelu(g.gamma)
    return _leaky_relu(g.parameters.get("slope", 0.0))


def series_and_slopes(g: Activation) -> tuple[Array, Array]:
    """What a table is built from: a_0 … a_14, and k̃′ at c = ±(1 − gap) for `node_gaps`."""
    n, gap = np.arange(TERMS + 1), node_gaps()
    if g.formula.name == "erf":
        # k = (2/π) asin(c/2)
        weights = np.array([math.comb(2 * j, j) / 16**j for j in (n // 2).tolist()])
        slope = np.expm1(-np.log1p(-((1 - gap) ** 2) / 4) / 2) / math.pi
        return n % 2 * weights / np.maximum(n, 1) / math.pi, np.stack([slope, slope])
    if g.formula.name == "hermite":
        series = namespace(g).pad(g.coefficients**2, (0, max(n.size - len(g.coefficients), 0)))
        return series, series_slopes(series)
    if g.formula.name == "gelu":
        square = g.gamma * g.gamma
        rho, complement = square / (1 + square), 1 / (1 + square)
        shift = g.mu * g.gamma * complement**0.5
        return gelu_series(rho, shift), gelu_slopes(rho, complement, shift, gap)
    slope, relu = g.parameters.get("slope", 0.0), (np.ones(()), np.zeros(()))
    kink, linear = (1 - slope) ** 2, (1 + slope) ** 2 / 4
    series = kink * (gelu_series(*relu) * (n != 1)) + linear * (n == 1)
    return series, kink * gelu_slopes(*relu, np.zeros(()), gap)


def _erf() -> ClosedForm:
    def rest(c: Array, q1: Array, q2: Array) -> Array:
        return 2 / math.pi * jnp.arcsin(c / jnp.sqrt((1 + q1) * (1 + q2)))

    return ClosedForm(0.0, rest)


def _hermite(coefficients: Array) -> ClosedForm:
    """k = Σ G_m(q1) G_m(q2) cᵐ, with G_m(q) = Σ_j c_(m+2j) √((m+2j)!/m!) ((q − 1)/2)ʲ/j!."""
    count = len(coefficients)
    m, j = np.ogrid[:count, : (count + 1) // 2]
    log_factorial = np.vectorize(lambda n: math.lgamma(n + 1))
    factors = np.exp((log_factorial(m + 2 * j) - log_factorial(m)) / 2 - log_factorial(j))
    matrix = jnp.pad(coefficients, (0, count))[m + 2 * j] * factors

    def rest(c: Array, q1: Array, q2: Array) -> Array:
        q1, q2 = jnp.broadcast_arrays(q1, q2)
        first, second = (jnp.tensordot(matrix, powers((q - 1) / 2, j.size), 1) for q in (q1, q2))
        return power_series(first * second, c + 0 * q1)

    return ClosedForm(0.0, rest)


def _gelu(gamma: Array) -> ClosedForm:
    square = gamma * gamma

    def rest(c: Array, q1: Array, q2: Array) -> Array:
        p = (1 + square * q1) * (1 + square * q2)
        # d = p − γ⁴c², in a form that does not cancel for sharp GELUs.
        rho = correlation(c, q1, q2)
        d = 1 + square * (q1 + q2) + square**2 * q1 * q2 * (1 - rho) * (1 + rho)
        root = jnp.sqrt(d)
        angle = jnp.arctan2(square * c, root)
        return (c * angle + square * (c * c + q1 * q2 * d) / (p * root)) / (2 * math.pi)

    return ClosedForm(0.25, rest)


@jax.custom_jvp
def _arc(c: Array) -> Array:
    """√(1 − c²) + c asin c, whose plain derivative is ∞ − ∞ at c = ±1."""
    return jnp.sqrt((1 - c) * (1 + c)) + c * jnp.arcsin(c)


_arc.defjvps(lambda c_dot, _, c: c_dot * jnp.arcsin(c))


def correlation(c: Array, q1: Array, q2: Array) -> Array:
    """c/√(q1 q2), with rounding past ±1 removed and the derivative kept. NaN farther out."""
    ratio = c / jnp.sqrt(q1 * q2)
    excess = jax.lax.stop_gradient(ratio - jnp.clip(ratio, -1, 1))
    return (ratio - excess) * jnp.where(jnp.abs(excess) < _CORRELATION_SLACK, 1.0, jnp.nan)


def _leaky_relu(slope: Array | float) -> ClosedForm:
    kink = (1 - slope) ** 2

    def rest(c: Array, q1: Array, q2: Array) -> Array:
        return kink * jnp.sqrt(q1 * q2) * _arc(correlation(c, q1, q2)) / (2 * math.pi)

    return ClosedForm((1 + slope) ** 2 / 4, rest)
