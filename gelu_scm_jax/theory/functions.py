"""ε_g and βf of the site-symmetric ansatz, as pure functions of R, S and C."""

from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from gelu_scm_jax.numerics.arrays import Array, blank_unless, namespace, run, to_jax
from gelu_scm_jax.support.checks import numbers
from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.support.tracing import lenient
from gelu_scm_jax.theory import replica
from gelu_scm_jax.theory.ensemble import Ensemble, ensemble_of
from gelu_scm_jax.theory.model import Committee, warn_if_inaccurate
from gelu_scm_jax.theory.symmetric import (
    Overlaps,
    entropy_per_unit,
    error,
    finite_width,
    times_width,
)

# A solved state has q ≥ Δ² to this accuracy.
_Q_SLACK = 1e-12


@lenient
def generalization_error(model: Committee, R: ArrayLike, S: ArrayLike, C: ArrayLike) -> jax.Array:
    """ε_g = k(1) − k(R) + (K−1) [k(C)/2 + k(0)/2 − k(S)], and k̃(1) − k̃(R) at K = ∞.

    It is NaN where an overlap exceeds 1 in size, and at K = ∞ unless S = C = 0.
    """
    return to_jax(run(_error, _checked(model), *_arrays(R=R, S=S, C=C)))


@lenient
def free_energy(
    model: Committee,
    alpha: ArrayLike,
    R: ArrayLike,
    S: ArrayLike,
    C: ArrayLike,
    *,
    q: ArrayLike | None = None,
) -> jax.Array:
    """βf = αK ε_g − s per input dimension. It is +∞ at K = ∞, and NaN outside its domain.

    At β > 0 it is the replica-symmetric free energy, which needs q too.
    """
    return to_jax(run(times_width, free_energy_per_unit(model, alpha, R, S, C, q=q), model.K * 1.0))


@lenient
def free_energy_per_unit(
    model: Committee,
    alpha: ArrayLike,
    R: ArrayLike,
    S: ArrayLike,
    C: ArrayLike,
    *,
    q: ArrayLike | None = None,
) -> jax.Array:
    """βf/K, which stays finite at K = ∞."""
    ensemble = _checked(model)
    if (q is None) != (ensemble.beta is None):
        raise InputError("The replica overlap q must be given at beta > 0, and only there.")
    arguments = _arrays(alpha=numbers("alpha", alpha, low=0), R=R, S=S, C=C, q=q)
    return to_jax(run(per_unit, ensemble, *arguments))


def _checked(model: Committee) -> Ensemble:
    ensemble = ensemble_of(model)
    warn_if_inaccurate(ensemble.table)
    return ensemble


def _arrays(**named: ArrayLike | None) -> list[Any]:
    """NaN passes, so that absent states stay absent."""
    arrays: list[Any] = [v if v is None else numbers(n, v, missing=True) for n, v in named.items()]
    try:
        np.broadcast_shapes(*map(np.shape, arrays))
    except ValueError:
        shapes = ", ".join(f"{name} {np.shape(v)}" for name, v in zip(named, arrays, strict=True))
        raise InputError(f"The shapes must broadcast together, unlike {shapes}.") from None
    return arrays


def _combine(K: Array, R: Array, S: Array, C: Array) -> tuple[Overlaps, Array]:
    """The overlaps' combinations, and whether they are correlations at all."""
    xp = namespace(K, R)
    R, S, C = xp.broadcast_arrays(R, xp.where(K == 1, 0.0, S), xp.where(K == 1, 0.0, C))
    others = finite_width(K) - 1
    mean = 1 - R - others * S
    spread = others * C + mean * (2 - mean)
    room = (1 - R + S) * (1 + R - S) - C
    possible = (abs(R) <= 1) & (abs(S) <= 1) & (abs(C) <= 1)
    return Overlaps(R, S, C, mean, spread, room), possible & (xp.isfinite(K) | (S == 0) & (C == 0))


def _error(ensemble: Ensemble, R: Array, S: Array, C: Array) -> Array:
    K, table = ensemble.K, ensemble.table
    at, possible = _combine(K, R, S, C)
    # At K = ∞ the linear part is learned at once, by an S too small to show.
    a1 = namespace(K).where(np.inf == K, 0.0, table.a1)
    value = error(table, a1, finite_width(K), at, [1 - abs(c) for c in at[:3]])
    return value * blank_unless(possible & table.valid)


def per_unit(
    ensemble: Ensemble, alpha: Array, R: Array, S: Array, C: Array, q: Array | None
) -> Array:
    """βf/K, with no checks of its arguments."""
    at, possible = _combine(ensemble.K, R, S, C)
    if q is None:
        energy = _error(ensemble, R, S, C) + ensemble.noise_variance / 2
        entropy = entropy_per_unit(finite_width(ensemble.K), at)
        possible &= (at.spread > 0) & (at.room > 0)
    else:
        drops = (ensemble.table.derivatives(c).drop for c in (at.R, q))
        energy = replica.energy(ensemble.beta, ensemble.noise_variance, *drops)
        entropy = replica.entropy(1 - q, at.room)
        possible = possible & (q >= at.R**2 - _Q_SLACK) & (q < 1)
    return (alpha * energy - entropy) * blank_unless(possible & (alpha >= 0) & ensemble.table.valid)
