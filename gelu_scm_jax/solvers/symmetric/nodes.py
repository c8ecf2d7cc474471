"""The branch with Δ ≠ 0, solved at given values of z = √gap."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from gelu_scm_jax.solvers.symmetric.implicit import (
    branch_response,
    implicit,
    unspecialized_response,
)
from gelu_scm_jax.solvers.symmetric.newton import Solution, relax, unsolved
from gelu_scm_jax.solvers.symmetric.unspecialized import choose_where
from gelu_scm_jax.support.codes import Status
from gelu_scm_jax.theory.landscape import Landscape

# 1/(α z²), the mean, spread/z², (βf − βf at Δ = 0)/(αKΔ³), and 1 where the mean is at a minimum.
FIELDS = 5
TEMPERATURE, MEAN, SPREAD, ADVANTAGE, INNER_MINIMUM = range(FIELDS)
_ACCURACY = 1e-12
_MOST_LENIENT = 500


def sample_branch(z: Array, landscape: Landscape) -> tuple[Array, Array]:
    """The fields at the nodes (panel, node), and the error that each panel may have."""
    needed = (z[:, :1] < 1) & landscape.specializes & (landscape.table.status < Status.INVALID)
    central = z[:, -1:] > 1
    z = jnp.where(z[:, :1] < 1, z, 0.5)
    fixed = stop_gradient(landscape)
    # Around z = 1 the rival is the state from which the branch starts, so that Δ³ divides out.
    rivals = jnp.where(central, 1, fixed.start_count) * (needed & (fixed.side > 0))
    found, rival, comparison = _solve(fixed, z**2, needed, rivals)
    x, temperature = implicit(branch_response, (found.x, found.weight), landscape)
    difference = implicit(_difference_response, comparison[0], (landscape, x, temperature, rival.x))

    cube = (1 - z**2) ** 3
    advantage = jnp.where(rivals > 0, difference / cube, 0.0)
    values = jnp.stack(
        [temperature / z**2, x.mean, x.spread / z**2, advantage, found.inner_minimum]
    )
    # The equation for α divides by Δ, and so magnifies rounding.
    relative = _ACCURACY + 1e-15 / jnp.abs(1 - z**2).min(axis=1)
    sizes = jnp.abs(values).max(axis=2)
    size = landscape.table.nonlinear_variance + comparison[1]
    rounding = (size * (_ACCURACY + 1e-15 / jnp.abs(cube))).max(axis=1)
    # Only the roots of the advantage matter, so it may be rough where it stays away from 0.
    clearance = jnp.maximum(jnp.maximum(advantage.min(axis=1), -advantage.max(axis=1)), 0)
    # A narrow panel has closed in on a seam of the kernel's table, which no split can smooth.
    leniency = jnp.clip((0.05 * z[:, -1] / (z[:, -1] - z[:, 0] + 1e-300)) ** 2, 1, _MOST_LENIENT)
    relative, rounding = relative + _ACCURACY * (leniency - 1), rounding * leniency
    tolerances = [
        relative * (sizes[TEMPERATURE] + 1e-3 * landscape.table.nonlinear_variance),
        relative * 10,
        relative * 10 * sizes[SPREAD],
        rounding + 0.05 * clearance,
        jnp.full(len(z), jnp.inf),
    ]
    values = jnp.where(found.converged & (rival.converged | (rivals == 0)), values, jnp.nan)
    return jnp.where(needed, values, 0.0), jnp.where(needed[:, 0], jnp.stack(tolerances), 1.0)


def _solve(
    landscape: Landscape, gap: Array, needed: Array, rivals: Array
) -> tuple[Solution, Solution, Array]:
    """The branch, the best state at Δ = 0 and the same α, their difference in βf/αK and its size.

    One loop does both, first the branch and then each rival, so that Newton compiles once.
    """
    start, guess = landscape.branch_start(gap)

    def stage(index: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        (found, own), (rival, lowest) = carry
        first = index < 0
        other = landscape.unspecialized_start(1 / found.weight, index)
        active = jnp.where(first, needed, found.converged & (index < rivals))
        begin = choose_where(first, start, other)
        new = relax(landscape, begin, (1.0, found.weight), active, balance=first)
        energy, entropy = landscape.energy_and_entropy(new.x)
        terms = jnp.stack(
            [energy - new.weight * entropy, jnp.abs(energy) + jnp.abs(new.weight * entropy)]
        )
        lower = landscape.orientation * (lowest[0] - terms[0]) > 1e-15 * terms[1]
        better = ~first & new.converged & (lower | ~rival.converged)
        return choose_where(first, (new, terms), (found, own)), choose_where(
            better, (new, terms), (rival, lowest)
        )

    nothing = unsolved(start, guess), jnp.zeros((2, *gap.shape))
    (found, own), (rival, lowest) = jax.lax.fori_loop(-1, rivals.max(), stage, (nothing, nothing))
    rival = choose_where(rivals > 0, rival, found)
    return found, rival, jnp.stack([own[0] - lowest[0], lowest[1]])


def _difference_response(_: Array, arguments: Any, tangents: Any) -> Array:
    def difference(landscape: Landscape, x: Any, temperature: Array, rival: Any) -> Array:
        rival = implicit(unspecialized_response, rival, (landscape, temperature))
        both = jax.tree.map(lambda *parts: jnp.stack(parts), x, rival)
        energy, entropy = landscape.energy_and_entropy(both)
        return energy[0] - energy[1] - temperature * (entropy[0] - entropy[1])

    return jax.jvp(difference, arguments, tangents)[1]
