"""Kernels in closed form: GELU, ReLU, leaky ReLU and erf."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gelu_scm_jax.activations import Activation
from gelu_scm_jax.kernels.table import TERMS
from gelu_scm_jax.numerics.arrays import namespace
from gelu_scm_jax.support.checks import is_traced


@dataclass(frozen=True)
class ClosedForm:
    """k = linear · c + rest(c, q1, q2), and what a table needs of rest at unit variances.

    The linear part stands apart because it would swamp the rest for a nearly linear g. `series`
    is rest's Taylor series, and `slopes(gap)` is k̃′ at c = 1 − gap and c = gap − 1. It is written
    in the gap, whose digits c would lose.
    """

    linear: Array | float
    rest: Callable[[Array, Array, Array], Array]
    series: Any
    slopes: Callable[[np.ndarray], Any]


def has_closed_form(g: Activation) -> bool:
    if not g.formula.builtin:
        return False
    if g.formula.name == "gelu":
        return not is_traced(g.mu) and not np.any(g.mu)
    return g.formula.name in ("relu", "leaky_relu", "erf")


def closed_form(g: Activation) -> ClosedForm:
    if g.formula.name == "erf":
        return _erf()
    if g.formula.name == "gelu":
        return _gelu(g.gamma)
    return _leaky_relu(g.parameters.get("slope", 0.0))


def _arcsine_weights() -> tuple[np.ndarray, np.ndarray]:
    """j and the Taylor coefficients of 1/√(1 − x²) in x²ʲ."""
    j = np.arange(TERMS // 2 + 1)
    return j, np.array([math.comb(2 * i, i) / 4**i for i in j.tolist()])


def _erf() -> ClosedForm:
    def rest(c: Array, q1: Array, q2: Array) -> Array:
        return 2 / math.pi * jnp.arcsin(c / jnp.sqrt((1 + q1) * (1 + q2)))

    def slopes(gap: np.ndarray) -> np.ndarray:
        return np.stack([np.expm1(-np.log1p(-((1 - gap) ** 2) / 4) / 2) / math.pi] * 2)

    j, weights = _arcsine_weights()
    return ClosedForm(0.0, rest, np.kron(weights / (2 * j + 1) / 4.0**j / math.pi, [0, 1]), slopes)


def _gelu_series(rho: Any) -> Any:
    """a_n = ⟨g⁽ⁿ⁾⟩²/n! without a_1, for ρ = γ²/(1 + γ²). ReLU is ρ = 1."""
    xp, (j, weights) = namespace(rho), _arcsine_weights()
    powers = xp.stack([rho ** (2 * i + 1) for i in j.tolist()])
    higher = powers * (1 + (2 * j + 1) * (1 - rho)) ** 2 * (weights / ((2 * j + 1) * (2 * j + 2)))
    even = xp.concatenate([powers[:1], higher[:-1]]) / (2 * math.pi)
    return (even[:, None] * np.array([1.0, 0.0])).ravel()


def _gelu_slopes(rho: Any, complement: Any, gap: np.ndarray) -> Any:
    """k̃′ for the same ρ, where complement = 1 − ρ."""
    xp, sine = namespace(rho), rho * (1 - gap)
    cosine = xp.sqrt((complement + rho * gap) * (1 + sine))
    tangent = sine / cosine
    rounded = complement * tangent * (1 + rho + complement * (2 + tangent**2))
    return np.array([1.0, -1.0])[:, None, None] * (xp.arctan(tangent) + rounded) / (2 * math.pi)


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

    rho = square / (1 + square)
    return ClosedForm(0.25, rest, _gelu_series(rho), partial(_gelu_slopes, rho, 1 / (1 + square)))


@jax.custom_jvp
def _arc(c: Array) -> Array:
    """√(1 − c²) + c asin c, whose plain derivative is ∞ − ∞ at c = ±1."""
    return jnp.sqrt((1 - c) * (1 + c)) + c * jnp.arcsin(c)


_arc.defjvps(lambda c_dot, _, c: c_dot * jnp.arcsin(c))


def correlation(c: Array, q1: Array, q2: Array) -> Array:
    """c/√(q1 q2), with rounding past ±1 removed and the derivative kept. NaN farther out."""
    ratio = c / jnp.sqrt(q1 * q2)
    excess = jax.lax.stop_gradient(ratio - jnp.clip(ratio, -1, 1))
    return (ratio - excess) * jnp.where(jnp.abs(excess) < 2e-14, 1.0, jnp.nan)


def _leaky_relu(slope: Array | float) -> ClosedForm:
    kink = (1 - slope) ** 2

    def rest(c: Array, q1: Array, q2: Array) -> Array:
        return kink * jnp.sqrt(q1 * q2) * _arc(correlation(c, q1, q2)) / (2 * math.pi)

    def slopes(gap: np.ndarray) -> Array:
        return kink * _gelu_slopes(1.0, 0.0, gap)

    return ClosedForm((1 + slope) ** 2 / 4, rest, kink * _gelu_series(1.0), slopes)
