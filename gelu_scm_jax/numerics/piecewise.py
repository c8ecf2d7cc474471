"""Functions of one variable, tabulated to full precision as piecewise polynomials."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gelu_scm_jax.numerics.polynomials import (
    chebyshev_coefficients,
    chebyshev_nodes,
    horner,
    power_coefficients,
)

NODES = 16

# Maps points (panel, node) and arguments to values (field, panel, node) and to the error
# (field, panel) that is tolerated.
Sampler = Callable[[Array, Any], tuple[Array, Array]]
Splitter = Callable[[Array, Array], Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Piecewise:
    """Several fields on shared, ascending panels. Unused panels repeat the last one."""

    lower: Array  # (panel,)
    upper: Array
    coefficients: Array  # (field, power, panel), in powers of t ∈ [−1, 1]
    excess: Array  # (field, panel): estimated error over tolerated error
    used: Array  # the number of panels

    def panel(self, x: Array) -> Array:
        """The index of the panel that holds x."""
        index = jnp.searchsorted(self.upper, x, method="compare_all")
        return jnp.minimum(index, self.used - 1)

    def local(self, panel: Array, x: Array) -> Array:
        lower, upper = self.lower[panel], self.upper[panel]
        return (2 * x - lower - upper) / (upper - lower)

    def on_panel(self, field: Any, panel: Array) -> Callable[[Array], Array]:
        """The polynomials of these panels, looked up once for many evaluations."""

        def look_up(values: Array) -> Array:
            return values.at[..., panel].get(mode="promise_in_bounds")

        coefficients = jnp.unstack(look_up(self.coefficients[field]), axis=-1 - panel.ndim)
        center, scale = look_up(self.lower + self.upper) / 2, look_up(2 / (self.upper - self.lower))
        return lambda x: horner(coefficients, (x - center) * scale)[0]

    def __call__(self, x: Array) -> Array:
        """All fields at x, along a new first axis."""
        return self.on_panel(slice(None), self.panel(x))(x)


def midpoint(lower: Array, upper: Array) -> Array:
    return (lower + upper) / 2


def interpolate(
    sample: Sampler, arguments: Any, edges: np.ndarray, capacity: int, split: Splitter = midpoint
) -> Piecewise:
    """Tabulate on an even number of panels, then split them until all are within tolerance.

    `sample` must not close over traced values. Derivatives pass through `arguments`.
    """
    lower, upper, values, excess, used = _refine(sample, tuple(edges), capacity, split, arguments)
    coefficients = jnp.swapaxes(power_coefficients(values), 1, 2)
    return Piecewise(lower, upper, coefficients, excess, used.astype(int))


def _points(lower: Array, upper: Array) -> Array:
    return lower[:, None] + (upper - lower)[:, None] * (1 + chebyshev_nodes(NODES)) / 2


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2, 3))
def _refine(
    sample: Sampler, edges: tuple[float, ...], capacity: int, split: Splitter, arguments: Any
) -> tuple[Array, ...]:
    initial = len(edges) - 1
    fields = jax.eval_shape(sample, jax.ShapeDtypeStruct((2, NODES), float), arguments)[0].shape[0]

    def unfinished(state: tuple[Array, ...]) -> Array:
        *_, excess, used = state
        return (used < initial) | ((used < capacity) & (excess.max() > 1))

    def sample_two_panels(state: tuple[Array, ...]) -> tuple[Array, ...]:
        lower, upper, values, excess, used = state
        fresh = used < initial
        # The widest goes first, so that one singular point cannot use up all the panels.
        widths = (upper - lower) / (jnp.abs(upper) + jnp.abs(lower))
        worst = jnp.where(excess.max(axis=0) > 1, widths, 0.0).argmax()
        slots = jnp.stack([jnp.where(fresh, used + 1, worst), used])
        cut = split(lower[worst], upper[worst])
        low = jnp.where(fresh, lower[slots], jnp.stack([lower[worst], cut]))
        high = jnp.where(fresh, upper[slots], jnp.stack([cut, upper[worst]]))
        new, tolerance = sample(_points(low, high), arguments)
        error = jnp.abs(chebyshev_coefficients(new)[..., -2:]).max(axis=-1)
        ratio = jnp.where(jnp.isfinite(error), error / (tolerance + 1e-300), jnp.inf)
        return (
            lower.at[slots].set(low),
            upper.at[slots].set(high),
            values.at[:, slots].set(new),
            excess.at[:, slots].set(ratio),
            used + jnp.where(fresh, 2, 1),
        )

    padding = (0, capacity - initial)
    start: tuple[Array, ...] = (
        jnp.asarray(np.pad(edges[:-1], padding, constant_values=np.inf)),
        jnp.asarray(np.pad(edges[1:], padding, constant_values=np.inf)),
        jnp.zeros((fields, capacity, NODES)),
        jnp.zeros((fields, capacity)),
        jnp.zeros((), int),
    )
    lower, upper, values, excess, used = jax.lax.while_loop(unfinished, sample_two_panels, start)
    order = jnp.argsort(lower)[jnp.minimum(jnp.arange(capacity), used - 1)]
    return lower[order], upper[order], values[:, order], excess[:, order], used.astype(float)


@_refine.defjvp
def _refine_jvp(
    sample: Sampler,
    edges: tuple[float, ...],
    capacity: int,
    split: Splitter,
    primals: tuple[Any],
    tangents: tuple[Any],
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """The panels stay where they are, and the values at their nodes move."""
    result = _refine(sample, edges, capacity, split, *primals)
    points = jax.lax.stop_gradient(_points(*result[:2]))
    moved = jax.jvp(lambda arguments: sample(points, arguments)[0], primals, tangents)[1]
    still = [jnp.zeros_like(part) for part in result]
    return result, (*still[:2], moved, *still[3:])
