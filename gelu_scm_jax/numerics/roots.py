"""Roots of smooth functions of one variable, on whole arrays."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

Elementwise = Callable[[Array], Array]


def derivative(function: Elementwise) -> Elementwise:
    return lambda x: jax.jvp(function, (x,), (jnp.ones_like(x),))[1]


def bracketed_root(
    function: Elementwise, low: Any, high: Any, start: Array, rising: Any, active: Any
) -> Array:
    """The positive root between low and high, where `active`. It is not differentiable.

    Each step solves the local parabola, which stays fast beside a double root.
    """
    sign = jnp.where(rising, 1.0, -1.0)

    def iterate(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        x, low, high, running, count = carry
        ones = jnp.ones_like(x)
        (value, slope), (_, bend) = jax.jvp(
            lambda y: jax.jvp(function, (y,), (ones,)), (x,), (ones,)
        )
        value, slope, bend = sign * value, sign * slope, sign * bend
        low, high = jnp.where(value < 0, x, low), jnp.where(value > 0, x, high)
        far_slope = jnp.sqrt(jnp.maximum(slope**2 - 2 * value * bend, 0.0))
        step = jnp.where(value == 0, 0.0, -2 * value / (slope + far_slope))
        inside = (x + step >= low) & (x + step <= high)
        # The error after a step is about step³ over the slope.
        settled = inside & (jnp.abs(step) < 1e-7 * x) & (jnp.abs(step * bend) <= 1e-3 * slope)
        moved = jnp.where(inside, x + step, (low + high) / 2)
        remaining = running & ~settled & (jnp.abs(moved - x) > 1e-15 * x)
        return jnp.where(running, moved, x), low, high, remaining, count + 1

    low, high, start, active = jnp.broadcast_arrays(low, high, start, active)
    return jax.lax.while_loop(
        lambda carry: carry[3].any() & (carry[4] < 60), iterate, (start, low, high, active, 0)
    )[0]
