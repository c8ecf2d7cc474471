"""Derivatives by way of a whole Jacobian, whichever mode the caller asks for.

The Jacobian is an ordinary program of concrete numbers, so even a bare `jax.grad` finds it
compiled on disk. Only its product with the tangents is left for JAX to transform.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree
from jax.tree_util import PyTreeDef

from gelu_scm_jax.support.compilation import Program

T = TypeVar("T")


@dataclass(frozen=True)
class _Flat:
    """A function of a pytree's leaves."""

    function: Callable[[Any], Any]
    structure: PyTreeDef

    def __call__(self, *leaves: jax.Array) -> Any:
        return self.function(jax.tree.unflatten(self.structure, leaves))

    def __repr__(self) -> str:
        return f"{self.function.__module__}.{self.function.__qualname__}({self.structure})"


@dataclass(frozen=True)
class _WithJacobian:
    """A function's Jacobian in its `moving` arguments, along a last axis, and its value."""

    function: Callable[..., Any]
    moving: tuple[int, ...]
    forward: bool

    def __call__(self, *leaves: jax.Array) -> tuple[list[jax.Array], Any]:
        point, unravel = ravel_pytree({i: leaves[i] for i in self.moving})

        def at(point: jax.Array) -> tuple[list[jax.Array], Any]:
            value = self.function(*(dict(enumerate(leaves)) | unravel(point)).values())
            return list(filter(_is_real, jax.tree.leaves(value))), value

        return (jax.jacfwd if self.forward else jax.jacrev)(at, has_aux=True)(point)


def in_forward_mode(function: Callable[[Any], T], tree: Any) -> T:
    """For few parameters and many intermediate values, which reverse mode would have to store.

    The function may run users' code, and loops that end as soon as they are done.
    """
    leaves, structure = jax.tree.flatten(tree)
    return _forward(_Flat(function, structure), *(jnp.asarray(x, float) for x in leaves))


def in_reverse_mode(function: Callable[[Any], T], tree: Any) -> T:
    """For a few numbers that depend on many, by this package's code alone."""
    leaves, structure = jax.tree.flatten(tree)
    return _reverse(_Flat(function, structure), *leaves)


def _call(function: Callable[..., Any], *leaves: jax.Array) -> Any:
    return function(*leaves)


def _in_turn(function: Callable[..., Any], *leaves: jax.Array) -> Any:
    # A batch would take both sides of every branch, which only pays on an accelerator.
    on_cpu = jax.default_backend() == "cpu"
    return (jax.custom_batching.sequential_vmap(function) if on_cpu else function)(*leaves)


_any_code = Program(_in_turn, static=1)
_own_code = Program(_call, name="jacobian", static=1, optimize=False)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _forward(function: Callable[..., Any], *leaves: jax.Array) -> Any:
    return _any_code(function, *leaves)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _reverse(function: Callable[..., Any], *leaves: jax.Array) -> Any:
    return _own_code(function, *leaves)


def _rule(
    forward: bool, function: Callable[..., Any], primals: tuple[Any, ...], tangents: tuple[Any, ...]
) -> tuple[Any, Any]:
    moving = {
        i: dot
        for i, dot in enumerate(tangents)
        if not isinstance(dot, SymbolicZero) and _is_real(primals[i])
    }
    with_jacobian = _WithJacobian(function, tuple(moving), forward)
    # A Jacobian in reverse mode is large, so JAX differentiates it further by itself.
    jacobian, value = (_forward if forward else _own_code)(with_jacobian, *primals)
    moved = iter(_product(jacobian, moving))

    def tangent(leaf: jax.Array) -> Any:
        return next(moved) if _is_real(leaf) else np.zeros(leaf.shape, jax.dtypes.float0)

    return value, jax.tree.map(tangent, value)


_forward.defjvp(partial(_rule, True), symbolic_zeros=True)
_reverse.defjvp(partial(_rule, False), symbolic_zeros=True)


@jax.jit
def _product(jacobian: list[jax.Array], moving: dict[int, jax.Array]) -> list[jax.Array]:
    return [rates @ ravel_pytree(moving)[0] for rates in jacobian]


def _is_real(leaf: jax.Array) -> bool:
    return bool(jnp.issubdtype(jnp.result_type(leaf), jnp.floating))
