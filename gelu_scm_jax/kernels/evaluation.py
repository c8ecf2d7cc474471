"""g(x), with derivatives that survive how users write g.

Autodiff gives NaN where a term overflows on the way to a finite value, as in 1/(1 + exp(−60x)), or
in the branch that a `where` leaves out. Differences stand in there. And a `custom_vjp` has reverse
mode alone, where kernels are differentiated forward.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from gelu_scm_jax.activations import BUILTINS, Activation
from gelu_scm_jax.activations.base import Formula, declared_kinks, parts_of
from gelu_scm_jax.activations.probes import takes_numpy, values_at
from gelu_scm_jax.numerics.arrays import Array, namespace
from gelu_scm_jax.support.compilation import jit_for_recent
from gelu_scm_jax.support.tracing import lenient

# The cube root of the rounding unit balances a central difference's two errors.
_STEP = 6e-6
# Short enough not to reach across a kink from the points at which kinks are looked for.
_SHORT_STEP = 3e-8

# Takes x and a vector of parameters, and returns values with x along their last axis.
_Function = Callable[[jax.Array, jax.Array], jax.Array]


def evaluate(g: Activation, x: Array) -> Array:
    """NumPy's arrays give NumPy's, and JAX's give JAX's."""
    if namespace(g, x) is np:
        return values_at(g, np.asarray(x))
    return g(x) if _is_safe(g) else _compiled(g, x)


def _is_safe(g: Activation) -> bool:
    """Whether autodiff needs no help with g, or differences could give it none."""
    own = g.formula.builtin and g.formula.name in (*BUILTINS, "mix", "hermite")
    return takes_numpy(g) or g.formula == _SLOPED or (own and all(map(_is_safe, parts_of(g))))


def with_slope(g: Activation) -> Activation:
    """A function that JAX cannot trace, with differences in x. Its parameters have to stay put."""
    return Activation(_SLOPED, {"g": g})


@jax.custom_jvp
def _sloped(x: jax.Array, g: Activation) -> jax.Array:
    return g(x)


@_sloped.defjvp
@lenient
def _sloped_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    x, g = primals
    rise = _sloped(x + _SHORT_STEP, g) - _sloped(x - _SHORT_STEP, g)
    return _sloped(x, g), tangents[0] * (rise / (2 * _SHORT_STEP))


_SLOPED = Formula("sloped", _sloped, declared_kinks, builtin=True)


def _sturdily(g: Activation, x: jax.Array) -> jax.Array:
    point, unravel = ravel_pytree(jax.tree.map(partial(jnp.asarray, dtype=float), g))
    flat = _sturdy(lambda x, point: unravel(point)(x), x.ravel(), point.astype(float))
    return flat.reshape(x.shape)


_compiled = jit_for_recent(_sturdily)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _sturdy(function: _Function, x: jax.Array, point: jax.Array) -> jax.Array:
    return function(x, point)


@_sturdy.defjvp
@lenient
def _sturdy_jvp(function: _Function, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    rates = _sturdy(partial(_rates, function), *primals)
    moved = rates[0] * tangents[0] + jnp.tensordot(tangents[1], rates[1:], 1)
    return _sturdy(function, *primals), moved


def _rates(function: _Function, x: jax.Array, point: jax.Array) -> jax.Array:
    """The derivatives in x and then in each parameter, along a new first axis."""

    def at(shifts: jax.Array) -> jax.Array:
        return function(x + shifts[0], point + shifts[1:])

    origin = jnp.zeros(point.size + 1)
    if "custom_vjp" in str(jax.make_jaxpr(at)(origin)):
        values, backward = jax.vjp(at, origin)
        transposed = jax.linear_transpose(lambda weights: backward(weights)[0], values)

        def exact(direction: jax.Array) -> jax.Array:
            return transposed(direction)[0]
    else:

        def exact(direction: jax.Array) -> jax.Array:
            return jax.jvp(at, (origin,), (direction,))[1]

    def along(direction: jax.Array, step: jax.Array) -> jax.Array:
        rate = exact(direction)
        before, after = jax.vmap(at)(jnp.outer(jnp.array([-step, step]), direction))
        return jnp.where(jnp.isfinite(rate), rate, (after - before) / (2 * step))

    steps = _STEP * jnp.append(1.0, 1 + jnp.abs(jax.lax.stop_gradient(point)))
    return jax.vmap(along)(jnp.eye(origin.size), steps)
