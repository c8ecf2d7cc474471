"""Newton's method at a fixed gap, on whole arrays of points."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gelu_scm_jax.solvers.symmetric.expansion import Weights, expand, factor
from gelu_scm_jax.theory.landscape import Landscape, Point

MAX_STEPS = 80
# The last step is still taken, which squares the error.
TOLERANCE = 3e-8
_LONGEST_STEP = 0.3
_NEAR = 0.01


class Solution(NamedTuple):
    """Flags are kept as numbers, since loops that write booleans are not vectorized."""

    x: Point
    weight: Array  # of the entropy
    step_size: Array
    curvature: Array  # in the gap, with the other two following
    firmness: Array  # positive if the other two are at a stable state's extremum

    @property
    def converged(self) -> Array:
        return self.step_size < TOLERANCE

    @property
    def inner_minimum(self) -> Array:
        return self.firmness > 0


def unsolved(x: Point, weight: Array) -> Solution:
    zero = jnp.zeros(x.gap.shape)
    return Solution(x, weight + zero, zero + jnp.inf, zero, zero)


def relax(
    landscape: Landscape, start: Point, weights: Weights, active: Any, *, balance: Any = False
) -> Solution:
    """Make the free energy stationary in the mean and the spread, where `active`.

    With `balance`, the entropy's weight is an unknown too, and the slope in the gap vanishes.
    """

    def running(state: Solution) -> Array:
        # False for NaN, too.
        return active & (state.step_size >= TOLERANCE)

    def iterate(carry: tuple[Solution, Any]) -> tuple[Solution, Any]:
        old, count = carry
        new = _step(landscape, old, weights[0], balance)
        return jax.tree.map(lambda a, b: jnp.where(running(old), a, b), new, old), count + 1

    return jax.lax.while_loop(
        lambda carry: running(carry[0]).any() & (carry[1] < MAX_STEPS),
        iterate,
        (unsolved(start, weights[1]), 0),
    )[0]


def _step(landscape: Landscape, old: Solution, energy_weight: Array, balance: Any) -> Solution:
    x, weight = old.x, old.weight
    expansion = expand(landscape, x, (energy_weight, weight))
    # A branch is followed whether it is stable or not, once the steps have led close to it.
    wanted = landscape.orientation * jnp.where(weight < 0, -1.0, 1.0)
    near_saddle = ~old.inner_minimum & (old.step_size < _NEAR)
    signs = ~(balance & near_saddle), jnp.where(balance, 0.0, wanted)
    factors, firmness = factor(x, expansion, signs)
    residual, entropy = map(factors.reduce, (expansion.gradient, expansion.entropy_gradient))
    change = 0.0 if balance is False else jnp.where(balance, residual.gap / entropy.gap, 0.0)
    step = factors.solve(jax.tree.map(lambda r, s: change * s - r, residual, entropy))

    # One unit has 1 − R = mean under its logarithm.
    single = landscape.size == 1
    growth = change / weight
    ratios = step.mean / jnp.where(single, x.mean, 1.0), step.spread / x.spread - growth
    size = jnp.maximum(jnp.maximum(*map(jnp.abs, ratios)), jnp.abs(growth))
    length = _LONGEST_STEP / jnp.maximum(jnp.abs(step.mean), _LONGEST_STEP)

    def moved(length: Array) -> Point:
        # Steps in 1/spread are exact for a logarithm, and the spread grows with the weight.
        shrinking = single & (step.mean < 0)
        mean = jnp.where(shrinking, x.mean / (1 - ratios[0]), x.mean + length * step.mean)
        spread = x.spread * (1 + length * growth) / jnp.maximum(1 - length * ratios[1], 0.2)
        return Point(x.gap, mean, spread)

    def outside(length: Array) -> Array:
        return ~landscape.contains(moved(length)) & (length > 1e-4)

    length = jax.lax.while_loop(
        lambda length: outside(length).any(),
        lambda length: jnp.where(outside(length), length / 3, length),
        length,
    )
    return Solution(
        x=moved(length),
        weight=weight + length * change,
        step_size=size,
        curvature=factors.pivots.gap,
        firmness=jnp.minimum(firmness, wanted * expansion.hessian[2].spread),
    )
