"""Derivatives of solutions, of any order, by the implicit function theorem."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from gelu_scm_jax.solvers.symmetric.expansion import Weights, expand, factor, gradient
from gelu_scm_jax.theory.landscape import Landscape, Point

# Maps a solution, what it depends on, and the tangents of that, to the solution's tangent.
Response = Callable[[Any, Any, Any], Any]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def implicit(response: Response, solution: Any, arguments: Any) -> Any:
    """The solution itself, with the derivatives that `response` gives it."""
    return solution


@implicit.defjvp
def _implicit_jvp(response: Response, primals: Any, tangents: Any) -> tuple[Any, Any]:
    solution = implicit(response, *primals)
    return solution, response(solution, primals[1], tangents[1])


def state_response(x: Point, arguments: Any, tangents: Any) -> Point:
    """At a given α. `freedom` is 1 on a branch, 0 at Δ = 0, and NaN at a fold."""
    landscape, alpha, freedom = arguments
    factors, _ = factor(x, expand(landscape, x, (alpha, 1.0)))
    force = factors.reduce(_force(x, (landscape, (alpha, 1.0)), (tangents[0], (tangents[1], 0.0))))
    softness = freedom / jnp.where(freedom == 0, 1.0, factors.pivots.gap)
    return factors.solve(force, force.gap * softness)


def branch_response(solution: tuple[Point, Array], landscape: Landscape, tangent: Any) -> Any:
    """At a given gap, where 1/α is an unknown."""
    x, temperature = solution
    expansion = expand(landscape, x, (1.0, temperature))
    factors, _ = factor(x, expansion)
    force = _force(
        x, (landscape, (1.0, temperature)), (tangent, (0.0, jnp.zeros_like(temperature)))
    )
    force, entropy = factors.reduce(force), factors.reduce(expansion.entropy_gradient)
    change = -force.gap / entropy.gap
    step = jax.tree.map(lambda f, s: f + change * s, force, entropy)
    return factors.solve(step, jnp.zeros_like(x.gap)), change


def unspecialized_response(x: Point, arguments: Any, tangents: Any) -> Point:
    """At Δ = 0 and a given 1/α."""
    factors, _ = factor(x, expand(arguments[0], x, (1.0, arguments[1])))
    force = _force(x, (arguments[0], (1.0, arguments[1])), (tangents[0], (0.0, tangents[1])))
    return factors.solve(factors.reduce(force), jnp.zeros_like(x.gap))


@jax.jit
def _force(x: Point, arguments: tuple[Landscape, Weights], tangents: Any) -> Point:
    """Minus the change of the gradient at a fixed point."""
    change = jax.jvp(lambda moved, weights: gradient(moved, x, weights), arguments, tangents)[1]
    return jax.tree.map(jnp.negative, change)
