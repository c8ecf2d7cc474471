"""The state at Δ = 0, from several starts where there can be several."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gelu_scm_jax.numerics.polynomials import chebyshev_nodes, horner, power_coefficients
from gelu_scm_jax.solvers.symmetric.newton import Solution, relax, unsolved
from gelu_scm_jax.theory.landscape import Landscape, Point

_SKETCH_NODES = 20


def choose_where(condition: Array, a: Any, b: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), a, b)


def keep_best(
    landscape: Landscape,
    attempt: Callable[[Array], tuple[Any, Point, Array]],
    nothing: Any,
    count: Array,
    weigh: Callable[[Array, Array], Array],
) -> Any:
    """The best of attempt(index) → (result, its point, whether it was found).

    `weigh` maps energy and entropy to the value that is to be lowest. The first wins a tie.
    """

    def step(index: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
        result, x, found = attempt(index)
        value = jax.lax.cond(
            count > 1, lambda: weigh(*landscape.energy_and_entropy(x)), lambda: 0 * x.spread
        )
        better = found & (value + 1e-15 * jnp.abs(value) < carry[1])
        return choose_where(better, (result, value), carry)

    unmatched = jnp.full(jax.tree.leaves(nothing)[0].shape, jnp.inf)
    return jax.lax.fori_loop(0, count, step, (nothing, unmatched))[0]


def best_unspecialized(
    landscape: Landscape, alpha: Array, starts: Array, sketch: Array | None = None
) -> Solution:
    """The state that the first `starts` guesses find at each α. A `sketch` improves the first."""

    def attempt(index: Array) -> tuple[Solution, Point, Array]:
        start = landscape.unspecialized_start(alpha, index)
        if sketch is not None:
            start = choose_where(landscape.start_count == 1, _corrected(start, sketch), start)
        found = relax(landscape, start, (alpha, 1.0), index < starts)
        return found, found.x, found.converged

    def weigh(energy: Array, entropy: Array) -> Array:
        return landscape.orientation * (alpha * energy - entropy)

    ones = jnp.ones_like(alpha)
    nothing = unsolved(Point(ones, ones, ones), ones)
    return keep_best(landscape, attempt, nothing, starts.max(initial=0), weigh)


def sketch_unspecialized(landscape: Landscape) -> Array:
    """Polynomials that turn the first guess into the state, to save Newton steps on a long grid.

    Their variable is the guess's mean, which falls from 1 at α = 0 to 0 at α = ∞.
    """
    mean = (1 + chebyshev_nodes(_SKETCH_NODES)) / 2
    at_one = landscape.unspecialized_start(jnp.ones(()), np.zeros((), int)).mean
    alpha = (1 / mean - 1) / (1 / at_one - 1)
    start = landscape.unspecialized_start(alpha, np.zeros((), int))
    found = relax(landscape, start, (alpha, 1.0), landscape.start_count == 1)
    shifts = jnp.stack([found.x.mean - start.mean, found.x.spread / start.spread - 1])
    return jnp.where(found.converged.all(), power_coefficients(shifts), 0.0)


def _corrected(start: Point, sketch: Array) -> Point:
    shift, growth = (horner(jnp.unstack(row), 2 * start.mean - 1)[0] for row in sketch)
    return Point(start.gap, start.mean + shift, start.spread * (1 + growth))
