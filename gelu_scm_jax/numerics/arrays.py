"""Lets one piece of code run in NumPy on concrete values, and in JAX on traced ones.

A table takes milliseconds to compute and seconds to compile, so a single one is never compiled.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gelu_scm_jax.support.checks import is_traced, outside_trace


def namespace(*trees: Any) -> Any:
    """jax.numpy if any leaf is traced, and NumPy otherwise."""
    return jnp if is_traced(trees) else np


def on_host(tree: Any) -> Any:
    """The tree in NumPy arrays, unless it is traced."""
    return tree if is_traced(tree) else jax.tree.map(np.asarray, tree)


def stop_gradient(tree: Any) -> Any:
    return jax.lax.stop_gradient(tree) if is_traced(tree) else tree


def promptly(function: Callable[[Any], Any], tree: Any) -> Any:
    """Run on a concrete tree now, even inside a trace, and return JAX arrays."""

    def run() -> Any:
        # NaN and overflow are reported through the result's fault and status.
        with np.errstate(all="ignore"), jax.enable_x64(True):
            return jax.device_put(function(on_host(tree)))

    return outside_trace(run)


def while_loop(
    xp: Any, unfinished: Callable[..., Any], step: Callable[..., Any], state: Any
) -> Any:
    if xp is jnp:
        return jax.lax.while_loop(unfinished, step, state)
    while unfinished(state):
        state = step(state)
    return state


def scan(xp: Any, step: Callable[..., Any], state: Any, items: np.ndarray) -> Any:
    """The stacked outputs of `state, output = step(state, item)`."""
    if xp is jnp:
        return jax.lax.scan(step, state, items)[1]
    outputs = []
    for item in items:
        state, output = step(state, item)
        outputs.append(output)
    return np.stack(outputs)
