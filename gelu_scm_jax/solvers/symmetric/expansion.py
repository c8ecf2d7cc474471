"""The stationarity equations and their Jacobian, by autodiff of the free energy."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gelu_scm_jax.kernels.table import Jet
from gelu_scm_jax.theory.landscape import Landscape, Point

# A weighted free energy, energy · weights[0] − entropy · weights[1], covers α = 0 and 1/α = 0.
Weights = tuple[Any, Any]


class Expansion(NamedTuple):
    """The weighted free energy to second order. Row i of `hessian` holds ∂/∂x_i of `gradient`."""

    gradient: Point
    hessian: tuple[Point, Point, Point]
    entropy_gradient: Point


@jax.jit
def expand(landscape: Landscape, x: Point, weights: Weights) -> Expansion:
    near = _near(landscape, x)
    rows = [_along(jax.grad(partial(near, weights)), x, name) for name in Point._fields]
    entropy_gradient = jax.grad(partial(near, (None, -1.0)))(x)
    return Expansion(rows[0][0], (rows[0][1], rows[1][1], rows[2][1]), entropy_gradient)


def gradient(landscape: Landscape, x: Point, weights: Weights) -> Point:
    """The left sides of the stationarity equations."""
    return jax.grad(partial(_near(landscape, x), weights))(x)


def _near(landscape: Landscape, x: Point) -> Callable[[Weights, Point], Array]:
    """The weighted free energy, summed over the points, with the kernel's parabolas at x.

    The kernel is thus looked up once, however often this is differentiated.
    """
    correlations, gaps = landscape.correlations(x)
    jet = landscape.table.derivatives(jnp.stack(correlations), jnp.stack(gaps))
    jets = [Jet(*parts) for parts in zip(*map(jnp.unstack, jet), strict=True)]

    def weighted(weights: Weights, y: Point) -> Array:
        reduced, drop = [], []
        for c, center, k in zip(landscape.correlations(y)[0], correlations, jets, strict=True):
            rise = (c - center) * (k.slope + (c - center) * (k.curvature / 2))
            reduced.append(k.reduced + rise)
            drop.append(k.drop - rise)
        energy, entropy = landscape.terms(y, reduced, drop)
        entropic = -weights[1] * entropy
        return jnp.sum(entropic if weights[0] is None else weights[0] * energy + entropic)

    return weighted


def _along(function: Callable[[Point], Point], x: Point, name: str) -> tuple[Point, Point]:
    start = getattr(x, name)
    return jax.jvp(lambda t: function(x._replace(**{name: t})), (start,), (jnp.ones_like(start),))


class Factors(NamedTuple):
    """Hessian = L · diag(pivots) · Lᵀ, eliminating the spread, then the mean, then the gap."""

    pivots: Point
    mean_by_spread: Array
    gap_by_spread: Array
    gap_by_mean: Array

    def reduce(self, b: Point) -> Point:
        """L⁻¹ b. Its gap entry is b along the valley in which the other two stay stationary."""
        mean = b.mean - self.mean_by_spread * b.spread
        return Point(
            b.gap - self.gap_by_spread * b.spread - self.gap_by_mean * mean, mean, b.spread
        )

    def solve(self, reduced: Point, gap: Any = 0.0) -> Point:
        """The solution from L⁻¹ b, given its gap entry."""
        mean = reduced.mean / self.pivots.mean - self.gap_by_mean * gap
        spread = reduced.spread / self.pivots.spread - self.gap_by_spread * gap
        return Point(gap, mean, spread - self.mean_by_spread * mean)


def factor(x: Point, expansion: Expansion, signs: Any = (0, 0)) -> tuple[Factors, Array]:
    """The factors, and a number that is positive if the mean is at a minimum.

    `signs` forces those of the mean's and the spread's pivots, where it is not 0. With the signs
    of a stable state, Newton's steps lead away from the others.
    """
    by_gap, by_mean, by_spread = expansion.hessian
    spread = jnp.where(signs[1] == 0, by_spread.spread, signs[1] * jnp.abs(by_spread.spread))
    mean_by_spread, gap_by_spread = by_spread.mean / spread, by_spread.gap / spread
    mean = by_mean.mean - mean_by_spread * by_spread.mean
    # x² has a flat direction, along which rounding must not drive a step.
    flat = 1e-8 * (jnp.abs(by_mean.mean) + jnp.abs(spread) * x.spread**2) + 1e-300
    firmness = mean + flat
    mean = jnp.where(signs[0] == 0, mean, jnp.abs(mean) + flat)
    coupling = by_mean.gap - gap_by_spread * by_spread.mean
    gap_by_mean = coupling / mean
    gap = by_gap.gap - gap_by_spread * by_spread.gap - gap_by_mean * coupling
    return Factors(Point(gap, mean, spread), mean_by_spread, gap_by_spread, gap_by_mean), firmness
