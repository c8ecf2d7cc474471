"""Stationary points at a fixed gap, on whole arrays of them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gelu_scm_jax.numerics.arrays import Array, namespace, shared
from gelu_scm_jax.numerics.newton import Attempt, newton
from gelu_scm_jax.numerics.taylor import Taylor
from gelu_scm_jax.solvers.symmetric.landscape import GAP, MEAN, SPREAD, Landscape, Point, Weights

# The last step is still taken, which squares this to rounding.
_TOLERANCE = 3e-8
# Beside a bifurcation each step gains only a factor 2/3, and 43 of them reach the tolerance.
_MOST_STEPS = 80
# The mean has a range of 2, and the spread may grow fivefold, before a step leaves its basin.
_LONGEST_STEP, _MOST_GROWTH = 0.3, 5.0
# A step that is still outside the domain at this share points out of it.
_SHORTEST_SHARE = 1e-4
# Steps below this size have found their stationary point, whether or not it is stable.
_NEAR = 0.01
# x² has a flat direction. Curvature below this share is rounding, which must not drive a step.
_FLAT = 1e-8


class Solution(NamedTuple):
    """Flags are kept as numbers, since XLA does not vectorize loops that write booleans."""

    x: Point
    weight: Array  # of the entropy
    step_size: Array
    curvature: Array  # in the gap, with the other two following
    firmness: Array  # positive if the other two are at a stable state's extremum

    @property
    def converged(self) -> Array:
        return self.step_size < _TOLERANCE


def unsolved(x: Point, weight: Array | float) -> Solution:
    zero = namespace(x, weight).zeros_like(x.gap)
    return Solution(x, weight + zero, zero + np.inf, zero, zero)


def relax(
    landscape: Landscape,
    start: Point,
    weights: Weights,
    active: Array,
    *,
    balance: bool = False,
    downhill: bool = False,
) -> Solution:
    """Make the free energy stationary in the mean and the spread, where `active`.

    With `balance`, the entropy's weight is an unknown too, and the slope in the gap vanishes.
    `downhill` shortens a step until βf falls, which costs more and suits a poor start.
    """
    return newton(
        namespace(landscape, start),
        partial(_linearize, landscape, weights[0], balance, downhill),
        lambda state: active & (state.step_size >= _TOLERANCE),  # false for NaN, too
        unsolved(start, weights[1]),
        most_steps=_MOST_STEPS,
        shortest=_SHORTEST_SHARE,
    )


def _linearize(
    landscape: Landscape, energy_weight: Array | float, balance: bool, downhill: bool, old: Solution
) -> Attempt[Solution]:
    """Eliminates the spread and then the mean.

    Their curvatures are given the signs of a stable state, so that steps lead away from others. A
    branch is followed whether it is stable or not, once the steps have come close to it.
    """
    xp, x = namespace(old), old.x
    f, entropy = landscape.expand(x, (energy_weight, old.weight))
    f = shared(f)
    wanted = xp.where(old.weight < 0, -landscape.orientation, landscape.orientation)
    spread_pivot = f.bend(SPREAD, SPREAD) if balance else wanted * abs(f.bend(SPREAD, SPREAD))
    mean_by_spread, gap_by_spread = (f.bend(i, SPREAD) / spread_pivot for i in (MEAN, GAP))
    mean_pivot = f.bend(MEAN, MEAN) - mean_by_spread * f.bend(MEAN, SPREAD)
    flat = (
        _FLAT * (abs(f.bend(MEAN, MEAN)) + abs(spread_pivot) * x.spread**2) + np.finfo(float).tiny
    )
    firmness = xp.minimum(mean_pivot + flat, wanted * f.bend(SPREAD, SPREAD))
    near_saddle = balance & ~(old.firmness > 0) & (old.step_size < _NEAR)
    mean_pivot = xp.where(near_saddle, mean_pivot, abs(mean_pivot) + flat)
    coupling = f.bend(GAP, MEAN) - gap_by_spread * f.bend(MEAN, SPREAD)
    gap_by_mean = coupling / mean_pivot
    curvature = f.bend(GAP, GAP) - gap_by_spread * f.bend(GAP, SPREAD) - gap_by_mean * coupling

    def eliminated(of: Taylor) -> Point:
        """The slopes, of which the gap's is along the valley that the other two follow."""
        mean = of.slope(MEAN) - mean_by_spread * of.slope(SPREAD)
        gap = of.slope(GAP) - gap_by_spread * of.slope(SPREAD) - gap_by_mean * mean
        return Point(gap, mean, of.slope(SPREAD))

    residual, push = eliminated(f), eliminated(entropy)
    change = residual.gap / push.gap if balance else 0.0
    if balance:
        residual = Point(*(r - change * s for r, s in zip(residual, push, strict=True)))
    mean_step = -residual.mean / mean_pivot
    growth = change / old.weight
    spread_ratio = (
        -residual.spread / spread_pivot - mean_by_spread * mean_step
    ) / x.spread - growth
    # One unit has 1 − |R| = |mean| under its logarithm.
    single = landscape.K == 1
    mean_ratio = mean_step / xp.where(single, x.mean, 1.0)
    size = xp.maximum(xp.maximum(abs(mean_ratio), abs(spread_ratio)), abs(growth))
    longest = _LONGEST_STEP / xp.maximum(abs(mean_step), _LONGEST_STEP)

    def attempt(share: Array) -> tuple[Solution, Array]:
        # Steps in 1/spread are exact for a logarithm, and the spread grows with the weight.
        length, shrinking = share * longest, single & (mean_ratio < 0)
        mean = xp.where(shrinking, x.mean / (1 - mean_ratio), x.mean + length * mean_step)
        divisor = xp.maximum(1 - length * spread_ratio, 1 / _MOST_GROWTH)
        moved = Point(x.gap, mean, x.spread * (1 + length * growth) / divisor)
        weight = old.weight + length * change
        acceptable = landscape.contains(moved)
        if downhill:
            # A short step is safe, and its gain is lost in rounding.
            lower = landscape.height(moved, (energy_weight, weight)) <= f.value
            acceptable &= lower | (size < _NEAR**2)
        return Solution(moved, weight, size, curvature, firmness), acceptable

    return attempt
