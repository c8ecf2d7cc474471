"""Pair averages of prepared activations. Pure JAX, with no checks."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gelu_scm_jax.kernels.pairs.curves import Curve, curve_of
from gelu_scm_jax.kernels.pairs.gates import Gate, gate_averages, gate_means
from gelu_scm_jax.kernels.pairs.polynomials import Polynomial, mean_derivatives, polynomial_averages
from gelu_scm_jax.kernels.pairs.price import Fields, aligned, average
from gelu_scm_jax.kernels.values import Estimate


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Unit:
    """An activation's closed form, its curve, or both if its partner shares no closed form."""

    closed: Gate | Polynomial | None
    curve: Curve | None = None


def share_a_closed_form(g: Unit, h: Unit) -> bool:
    return g.closed is not None and type(g.closed) is type(h.closed)


def closed_averages(g: Any, h: Any, fields: Fields) -> Estimate:
    """For two gates or two polynomials, and aligned fields."""
    if isinstance(g, Gate):
        return gate_averages(g, h, *fields)
    return polynomial_averages(g, h, *fields)


def _curve(g: Unit) -> Curve:
    if g.curve is not None:
        return g.curve
    assert g.closed is not None
    return curve_of(g.closed.g)


def _outer(c: Array, q1: Array, q2: Array, b: Array | None, d: Array | None) -> Fields:
    return aligned(Fields(c, q1[:, None], q2, None if b is None else b[:, None], d))


def pair_averages(
    g: Unit, h: Unit, c: Array, q1: Array, q2: Array, b: Array | None, d: Array | None
) -> Estimate:
    """⟨g(x_i + b_i) h(y_j + d_j)⟩ for covariances c_ij and variances q1_i and q2_j."""
    fields = _outer(c, q1, q2, b, d)
    if share_a_closed_form(g, h):
        return closed_averages(g.closed, h.closed, fields)
    return average(_curve(g), _curve(h), fields)


def self_averages(g: Unit, Q: Array, b: Array | None) -> Estimate:
    """The pair averages of a layer with itself, for its covariance matrix Q."""
    fields = _outer(Q, Q.diagonal(), Q.diagonal(), b, b)
    if g.closed is not None:
        return closed_averages(g.closed, g.closed, fields)
    return average(_curve(g), None, fields, layer=True)


def means(g: Unit, q: Array, b: Array | None) -> Array:
    """⟨g(x_i + b_i)⟩ for variances q_i."""
    fields = aligned(Fields(None, q, None, b, None))
    if g.closed is None:
        return jnp.asarray(average(_curve(g), None, fields).value)
    if isinstance(g.closed, Gate):
        return gate_means(g.closed, fields.q1, fields.b)
    return mean_derivatives(g.closed, fields.q1, fields.b)[0][0]
