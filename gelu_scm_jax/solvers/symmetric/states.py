"""States at given α: unspecialized ones by Newton's method, the others from the branch's table."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from gelu_scm_jax.numerics.roots import bracketed_root
from gelu_scm_jax.results.records import State
from gelu_scm_jax.solvers.symmetric import nodes
from gelu_scm_jax.solvers.symmetric.branch import Branch
from gelu_scm_jax.solvers.symmetric.implicit import implicit, state_response
from gelu_scm_jax.solvers.symmetric.onset import worst
from gelu_scm_jax.solvers.symmetric.unspecialized import best_unspecialized, choose_where, keep_best
from gelu_scm_jax.support.codes import Status
from gelu_scm_jax.theory.functions import times_width
from gelu_scm_jax.theory.landscape import Landscape, Point

# An α that misses the end of a piece by this much is at that end, as α_s from `transition` is.
_SLACK = 1e-13
_AT_FOLD = 1e-11


class Choice(NamedTuple):
    """Below `threshold` the state is unspecialized. Above, it is the lowest on the given pieces.

    `trust` is the Status of the branch, and of the threshold if that was computed.
    """

    threshold: Any
    first_piece: Any
    stride: Any
    trust: Any


class Candidate(NamedTuple):
    x: Point
    found: Array
    stable: Array
    rough: Array
    # 1 where Δ follows α smoothly, 0 where it stays 0, and NaN at a fold.
    freedom: Array


def find_states(landscape: Landscape, branch: Branch, alpha: Array, choice: Choice) -> State:
    return describe(landscape, alpha, choice, locate(landscape, branch, alpha, choice))


def locate(
    landscape: Landscape, branch: Branch, alpha: Array, choice: Choice, sketch: Array | None = None
) -> Candidate:
    landscape, alpha = stop_gradient((landscape, alpha))
    valid, broken = _valid(landscape, alpha), alpha >= choice.threshold
    plain = best_unspecialized(landscape, alpha, landscape.start_count * (valid & ~broken), sketch)
    stable = plain.inner_minimum & ((plain.curvature >= 0) | (landscape.size == 1))
    return choose_where(
        broken,
        _best_on_branch(landscape, branch, alpha, choice, valid & broken),
        Candidate(plain.x, plain.converged, stable, jnp.zeros_like(stable), jnp.zeros_like(alpha)),
    )


def _valid(landscape: Landscape, alpha: Array) -> Array:
    return (alpha >= 0) & (alpha < jnp.inf) & (landscape.table.status < Status.INVALID)


def describe(landscape: Landscape, alpha: Array, choice: Choice, best: Candidate) -> State:
    valid, broken = _valid(landscape, alpha), alpha >= choice.threshold
    # Past this, ε_g nears the square of the mean's rounding, or at Δ < 0 the kernel's rounding.
    variance = landscape.table.a1 + landscape.table.nonlinear_variance
    too_cold = broken & (alpha * variance > jnp.where(landscape.side > 0, 1e18, 1e8))
    missing = jnp.where(broken & (choice.trust == Status.OK), Status.ABSENT, Status.FAILED)
    status = jnp.where(
        best.found, jnp.maximum(choice.trust, (too_cold | best.rough) * Status.INACCURATE), missing
    )
    status = worst(jnp.where(valid, status, Status.INVALID), landscape.table.status)
    usable = (status == Status.OK) | (status == Status.INACCURATE)

    x = implicit(state_response, best.x, (landscape, alpha, best.freedom))
    energy, entropy = landscape.energy_and_entropy(x)
    *numbers, doubt = landscape.observables(x)
    # A factor, unlike a selection, makes the gradient NaN too.
    blank = jnp.where(usable, 1.0, jnp.nan)
    R, S, C, delta, q, eps_g, eps_t, per_unit = (
        value * blank for value in (*numbers, alpha * energy - entropy)
    )
    free_energy = times_width(per_unit, landscape.size)
    stable = best.stable & usable
    return State(
        R, S, C, delta, q, eps_g, eps_t, free_energy, per_unit, stable, doubt & usable, status
    )


def _best_on_branch(
    landscape: Landscape, branch: Branch, alpha: Array, choice: Choice, wanted: Array
) -> Candidate:
    def attempt(index: Array) -> tuple[Candidate, Point, Array]:
        state = _on_piece(branch, choice.first_piece + index * choice.stride, 1 / alpha, wanted)
        return state, state.x, state.found

    count = (branch.folds - choice.first_piece) // choice.stride + 1
    count *= landscape.specializes & wanted.any()
    ones, no = jnp.ones_like(alpha), jnp.zeros(alpha.shape, bool)
    nothing = Candidate(Point(ones, ones, ones), no, no, no, ones)
    return keep_best(landscape, attempt, nothing, count, lambda e, s: alpha * e - s)


def _on_piece(branch: Branch, piece: Array, temperature: Array, wanted: Array) -> Candidate:
    """The piece's point at each 1/α."""
    fields = branch.fields
    edges = jnp.clip(jnp.append(0.0, fields.upper), branch.ends[piece], branch.ends[piece + 1])
    last = jnp.maximum((fields.lower < edges[-1]).sum().clip(max=fields.used) - 1, 0)
    heights = branch(edges, jnp.minimum(fields.panel(edges), last)).temperature
    rising = heights[-1] >= heights[0]
    bottom, top = jnp.minimum(heights[0], heights[-1]), jnp.maximum(heights[0], heights[-1])
    found = wanted & (temperature >= bottom * (1 - _SLACK)) & (temperature <= top * (1 + _SLACK))
    at_fold = (temperature < bottom * (1 + _AT_FOLD)) | (temperature > top * (1 - _AT_FOLD))
    target = jnp.clip(temperature, bottom, top)

    sign = jnp.where(rising, 1.0, -1.0)
    panel = jnp.searchsorted(sign * heights[1:], sign * target, method="compare_all")
    panel = jnp.clip(panel, fields.panel(edges[0]), last)
    low, high, before, after = edges[panel], edges[panel + 1], heights[panel], heights[panel + 1]
    # 1/α grows as z² from z = 0.
    share = jnp.clip(jnp.nan_to_num((target - before) / (after - before)), 0, 1)
    start = jnp.sqrt(low**2 + share * (high**2 - low**2))
    polynomial = fields.on_panel(nodes.TEMPERATURE, panel)
    z = bracketed_root(lambda z: z**2 * polynomial(z) - target, low, high, start, rising, found)
    point = branch(z, panel)
    rough = branch.is_rough(panel)
    freedom = jnp.where(at_fold, jnp.nan, 1.0)
    return Candidate(point.x, found, rising & point.inner_minimum, rough, freedom)
