"""The branch with Δ ≠ 0, tabulated once for all α.

Its parameter is z = √gap, in which it is smooth through every fold, and up to |Δ| = 1 even for a
kinked activation. z = 1 is the bifurcation, where the equations are 0/0. One panel straddles it,
with no node near, so that the limit and its expansion come from the polynomial.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from gelu_scm_jax.numerics.piecewise import NODES, Piecewise, interpolate
from gelu_scm_jax.numerics.polynomials import horner
from gelu_scm_jax.numerics.roots import bracketed_root
from gelu_scm_jax.solvers.symmetric import nodes
from gelu_scm_jax.theory.landscape import Landscape, Point

MAX_FOLDS = 7
# Closer than this to z = 1, a jump comes from the expansion at the bifurcation.
TINY = 5e-6
# A fold closer than this to z = 1 is rounding.
_RESOLUTION = 3e-9
_EDGES = np.array([0, 0.25, 0.5, 0.65, 0.78, 0.9, 1.1])
_CAPACITY = 32
# The table ends before the first panel that misses its tolerance by this factor.
_WORTHLESS = 1e3
# Below this z, α is far past any fold, and a poor panel spoils only its own states.
_FAR = 0.005
_KNOTS = np.linspace(-1, 1, 8, endpoint=False)
# Knots close in on z = 1, which is itself a root at K = 2 and would hide another one near it.
_APPROACH = np.append([1, 0.8, 0.6, 0.45, 0.3], np.geomspace(0.2, 2e-8, 19))


class BranchPoint(NamedTuple):
    x: Point
    temperature: Array  # 1/α
    advantage: Array  # negative where the branch lies below the unspecialized state
    inner_minimum: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Branch:
    """Piece i runs from z = ends[i] to ends[i + 1], and α is monotonic on it.

    A piece on which 1/α rises with z holds minima in Δ. `crossings` are the z at which βf equals
    that of the unspecialized state, padded with 1. `ends` is padded with `reach`, which is 1 unless
    the branch could not be followed that far.
    """

    fields: Piecewise
    ends: Array
    crossings: Array
    resolved: Array

    @property
    def reach(self) -> Array:
        return self.ends[-1]

    @property
    def folds(self) -> Array:
        return (self.ends < self.reach).sum() - 1

    def is_rough(self, panel: Array) -> Array:
        """Whether these panels miss their tolerance."""
        return (self.fields.excess.max(axis=0) > 1)[panel]

    def __call__(self, z: Array, panel: Array | None = None) -> BranchPoint:
        """With the panel given, each field is looked up apart, so that unused ones cost nothing."""
        if panel is None:
            values = jnp.unstack(self.fields(z))
        else:
            values = tuple(self.fields.on_panel(field, panel)(z) for field in range(nodes.FIELDS))
        temperature, mean, spread, advantage, minimum = values
        gap = z**2
        return BranchPoint(
            Point(gap, mean, gap * spread), gap * temperature, advantage, minimum > 0.5
        )


def tabulate_branch(landscape: Landscape) -> Branch:
    fields = interpolate(nodes.sample_branch, landscape, _EDGES, _CAPACITY, _split)
    excess = fields.excess.max(axis=0)
    excess = jnp.where((fields.upper < _FAR) & jnp.isfinite(excess), 0.0, excess)
    reach = stop_gradient(jnp.where(excess > _WORTHLESS, fields.lower, 1.0).min())
    followed = fields.lower < reach
    fields = replace(fields, coefficients=jnp.where(followed, fields.coefficients, 0.0))
    roots = _roots(stop_gradient(fields))
    real = roots < jnp.minimum(1 - np.array([[_RESOLUTION], [TINY]]), reach - _RESOLUTION)
    folds, crossings = jnp.where(real, roots, jnp.stack([reach, 1.0])[:, None])
    resolved = ~(followed & (excess > 1)).any() & ~real[:, -1].any()
    return Branch(
        fields, jnp.concatenate([jnp.zeros(1), folds[:-1], reach[None]]), crossings, resolved
    )


def _split(lower: Array, upper: Array) -> Array:
    # The panel around z = 1 loses half of its longer side.
    longer = jnp.where(upper - 1 > 1.01 * (1 - lower), upper, lower)
    return jnp.where(upper > 1, 1 + longer, lower + upper) / 2


def _roots(fields: Piecewise) -> Array:
    """The first roots of d(1/α)/dz, and of the advantage, padded with 1."""
    center, half = (fields.upper + fields.lower) / 2, (fields.upper - fields.lower) / 2
    # With 1/α = z² F, the slope is z (2F + z F′).
    F, power = fields.coefficients[nodes.TEMPERATURE], np.arange(NODES)[:, None]
    slope = (2 + power) * F + center / half * jnp.roll(power * F, -1, axis=0)
    polynomials = jnp.stack([slope, fields.coefficients[nodes.ADVANTAGE]]).swapaxes(1, 2)
    values = polynomials @ np.vander(_KNOTS, NODES, increasing=True).T
    last = (fields.upper < 1).sum()
    near = 1 - (1 - fields.lower[last]) * _APPROACH
    near_values = horner(
        jnp.unstack(polynomials[:, last, :, None], axis=1), (near - center[last]) / half[last]
    )[0]
    # The knots of the panels from z = 1 on give way to the approach.
    kept = np.arange(_CAPACITY).repeat(len(_KNOTS)) < last
    knots = jnp.append(
        jnp.where(kept, (center[:, None] + half[:, None] * _KNOTS).ravel(), near[0]), near
    )
    negative = (
        jnp.hstack([jnp.where(kept, values.reshape(2, -1), near_values[:, :1]), near_values]) < 0
    )
    rank = jnp.cumsum(negative[:, :-1] != negative[:, 1:], axis=1)
    index = (rank[:, None] <= np.arange(MAX_FOLDS + 1)[:, None]).sum(axis=-1)
    found, index = index < rank.shape[1], jnp.minimum(index, rank.shape[1] - 1)

    row, panel = np.arange(2)[:, None], jnp.minimum(index // len(_KNOTS), last)
    coefficients, origin, unit = (
        jnp.unstack(polynomials[row, panel], axis=-1),
        center[panel],
        half[panel],
    )
    low, high = knots[index], knots[index + 1]
    roots = bracketed_root(
        lambda z: horner(coefficients, (z - origin) / unit)[0],
        low,
        high,
        (low + high) / 2,
        negative[row, index],
        found,
    )
    return jnp.where(found, roots, 1.0)
