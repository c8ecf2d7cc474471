"""optax's L-BFGS, with a line search that suits many starts at once.

A usual line search is a loop within a step, and under vmap every start waits for the slowest.
Here a step is one trial: a start that accepts it turns, while another shortens or extends its own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

MEMORY = 8
# Wolfe's conditions: enough decrease, and a flatter slope, which keeps the curvature positive.
_DECREASE, _FLATTENING = 1e-4, 0.9
# Moves are capped in proportion to the position, so that a start stays in its own basin.
_LONGEST_MOVE = 0.5


class Descent(NamedTuple):
    """The last accepted point, and the bracket [short, long] of the line search from it."""

    position: Array
    value: Array
    rounding: Array
    gradient: Array
    direction: Array
    slope: Array
    trial: Array
    short: Array
    long: Array
    memory: Any


def begin(position: Array) -> Descent:
    """A state whose first step accepts `position` itself."""
    zero, infinite = jnp.zeros(()), jnp.full((), jnp.inf, dtype=float)
    memory = _directions().init(position)
    return Descent(
        position, infinite, zero, 0 * position, 0 * position, zero, zero, zero, infinite, memory
    )


def step(state: Descent, objective: Callable[[Array], tuple[Array, Array]]) -> Descent:
    """Evaluate one trial point. The objective gives its value, and the noise in that."""
    position = state.position + state.trial * state.direction
    (value, rounding), gradient = jax.value_and_grad(objective, has_aux=True)(position)
    slope = gradient @ state.direction

    # Near a minimum the decrease drowns in rounding, and the slope alone decides.
    noise = jnp.minimum(rounding, state.rounding)
    lower = value <= state.value + _DECREASE * state.trial * state.slope + noise
    too_long = ~(lower & (slope <= -_FLATTENING * state.slope))
    too_short = ~too_long & (slope < _FLATTENING * state.slope)

    update, memory = _directions().update(gradient, state.memory, position)
    reach = _LONGEST_MOVE * (1 + jnp.abs(position).max()) / jnp.abs(update).max()
    accepted = begin(position)._replace(
        value=value,
        rounding=rounding,
        gradient=gradient,
        direction=-update,
        slope=-gradient @ update,
        trial=jnp.minimum(1.0, reach),
        memory=memory,
    )

    short = jnp.where(too_short, state.trial, state.short)
    long = jnp.where(too_long, state.trial, state.long)
    secant = jnp.nan_to_num(state.slope / (state.slope - slope), nan=0.1)
    fraction = jnp.where(short > 0, 0.5, jnp.clip(secant, 0.1, 0.5))
    trial = jnp.where(long < jnp.inf, short + fraction * (long - short), 3 * short)
    rejected = state._replace(trial=trial, short=short, long=long)
    return jax.tree.map(
        lambda old, new: jnp.where(too_long | too_short, old, new), rejected, accepted
    )


def _directions() -> Any:
    import optax

    return optax.scale_by_lbfgs(MEMORY)
