"""ε_g and the entropy of the site-symmetric ansatz at high temperature, for K = 1 … ∞.

These are the formulas of `matrix.py` with R_ii = R, R_in = S and Q_ik = C.
"""

from typing import TYPE_CHECKING, NamedTuple

from gelu_scm_jax.kernels import KernelTable
from gelu_scm_jax.numerics.arrays import Array, namespace
from gelu_scm_jax.numerics.taylor import Number, log_abs

if TYPE_CHECKING:
    from gelu_scm_jax.theory.mismatch import Mismatch

# Stands in for K = ∞. What vanishes as 1/K is then below rounding even when it is set beside a
# nonlinear part of 1e-14, and the squares of what grows as K are still far from overflow.
INFINITE_WIDTH = 1e30
# A Hermite coefficient is the square of a number known to 1e-13, so this share of k is rounding.
NEGLIGIBLE = 1e-26


class Overlaps(NamedTuple):
    """R, S and C, with the combinations in which they cancel at large K or α."""

    R: Number
    S: Number
    C: Number
    mean: Number  # 1 − R − (K−1)S. With another teacher activation, its `aim` replaces the 1
    spread: Number  # 1 + (K−1)C − (R + (K−1)S)²
    room: Number  # 1 − C − Δ²


def finite_width(K: Array) -> Array:
    return namespace(K).minimum(K, INFINITE_WIDTH)


def unexplained(mismatch: "Mismatch | None", mean: Number) -> Number:
    """1 − (R + (K−1)S)², from the mean."""
    if mismatch is None:
        return mean * (2 - mean)
    return ((1 - mismatch.aim) + mean) * ((1 + mismatch.aim) - mean)


def times_width(per_unit: Array, K: Array) -> Array:
    """βf from βf/K."""
    xp = namespace(per_unit, K)
    infinite = xp.where(xp.isnan(per_unit), xp.nan, xp.inf)
    return xp.where(xp.isinf(K), infinite, per_unit * finite_width(K))


def error(
    table: KernelTable,
    mismatch: "Mismatch | None",
    a1: Array,
    K: Array,
    at: Overlaps,
    gaps: list[Array],
) -> Number:
    """ε_g = k(1) − k(R) + (K−1) [k(C)/2 + k(0)/2 − k(S)], with a₀ and a₁ taken out by hand.

    `gaps` are the distances of R, S and C from ±1. With a `mismatch`, R and S enter through k_gh,
    and the terms that no state changes are left out.
    """
    linear = (at.mean * at.mean + at.spread) * (a1 / 2)
    if mismatch is None:
        R, S, C = table.jets(at[:3], gaps)
    else:
        (R, S), (C,) = mismatch.table.jets(at[:2], gaps[:2]), table.jets([at.C], gaps[2:])
        linear = linear + at.mean * mismatch.pull
    return linear + R.drop_at(at.R) + (C.reduced_at(at.C) / 2 - S.reduced_at(at.S)) * (K - 1)


def entropy_per_unit(K: Array, at: Overlaps) -> Number:
    """s/K, with s = ½ ln[1 + (K−1)C − (R + (K−1)S)²] + ((K−1)/2) ln[1 − C − Δ²].

    Weights exist only where both brackets are positive. The first one's size continues the
    stationary states through 1/α = 0.
    """
    return log_abs(at.spread) / (2 * K) + log_abs(at.room) * ((K - 1) / (2 * K))
