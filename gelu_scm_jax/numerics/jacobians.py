"""Differentiates an integration in forward mode, whichever mode the caller asks for.

An activation has few parameters and its integration has millions of intermediate values, which
reverse mode would have to store. Forward mode also lets loops end as soon as they are done.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree


def in_forward_mode(function: Callable[[Any], Any], tree: Any) -> Any:
    """function(tree), where both are pytrees of floats. Its derivatives come from its Jacobian."""
    leaves, structure = jax.tree.flatten(tree)
    leaves = [jnp.asarray(leaf, float) for leaf in leaves]
    return _wrapped(lambda *leaves: function(jax.tree.unflatten(structure, leaves)))(*leaves)


def _wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    # A batch would take both sides of every branch, which only pays on an accelerator.
    batched = sequential_vmap(function) if jax.default_backend() == "cpu" else function
    wrapped = jax.custom_jvp(lambda *leaves: batched(*leaves))

    def rule(primals: tuple[Array, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
        moving = {i: dot for i, dot in enumerate(tangents) if not isinstance(dot, SymbolicZero)}

        def with_jacobian(*leaves: Array) -> tuple[Any, Any]:
            point, unravel = ravel_pytree({i: leaves[i] for i in moving})

            def at(point: Array) -> tuple[Any, Any]:
                value = function(*(dict(enumerate(leaves)) | unravel(point)).values())
                return value, value

            return jax.jacfwd(at, has_aux=True)(point)

        jacobian, value = _wrapped(with_jacobian)(*primals)
        direction = ravel_pytree(moving)[0]
        return value, jax.tree.map(lambda rates: rates @ direction, jacobian)

    wrapped.defjvp(rule, symbolic_zeros=True)
    return wrapped
