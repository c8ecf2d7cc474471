"""Activations from users' own functions, checked before they are used."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gelu_scm_jax.activations.base import Activation, Formula, argument_name, declared_kinks
from gelu_scm_jax.support.checks import numbers
from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.support.fingerprint import TracedConstant, fingerprint
from gelu_scm_jax.support.tracing import is_traced, outside_trace

_PROBES = np.linspace(-12.0, 12.0, 97)
_CAPTURED = "captured_values"


def custom(
    fn: Callable[..., Any],
    /,
    kinks: Sequence[float] | Callable[..., Any] | None = None,
    **parameters: Any,
) -> Activation:
    """Any elementwise JAX function `fn(x, **parameters)` as an activation.

    Numeric parameters can be scanned and differentiated; booleans, strings and None are passed on
    as they are. Kinks are found automatically. Declaring them, as positions or as a function
    `kinks(**parameters)`, saves the search.
    """
    if not callable(fn):
        raise InputError(f"An activation must be a function of x, not {fn!r}.")
    name = f"{getattr(fn, '__module__', None) or 'custom'}.{getattr(fn, '__name__', 'function')}"
    return named_custom(name, fn, kinks, parameters)


def named_custom(
    name: str, fn: Callable[..., Any], kinks: Any, parameters: dict[str, Any]
) -> Activation:
    parameters = {argument_name(fn, name, key): value for key, value in parameters.items()}
    options = {
        key: value for key, value in parameters.items() if isinstance(value, bool | str | None)
    }
    leaves = {key: numbers(key, value) for key, value in parameters.items() if key not in options}
    if callable(kinks):
        kinks = _hashable(kinks)
    elif is_traced(kinks):
        raise InputError("Traced kinks must be given as a function, kinks(**parameters).")
    else:
        kinks = () if kinks is None else tuple(np.ravel(numbers("kinks", kinks)).tolist())
    formula = Formula(name, _hashable(fn), kinks, tuple(sorted(options.items())))
    return refreshed(Activation(formula, leaves))


def refreshed(g: Activation) -> Activation:
    """g with the fingerprint of what its function computes now, checked if that is new."""
    if g.formula.builtin:
        parts = {k: refreshed(v) for k, v in g.parameters.items() if isinstance(v, Activation)}
        changed = any(part is not g.parameters[key] for key, part in parts.items())
        return Activation(g.formula, {**g.parameters, **parts}) if changed else g
    try:
        present = fingerprint(_trace(g))
    except TracedConstant:
        return g if _CAPTURED in g.parameters else _with_captured_values(g)
    if present == g.formula.fingerprint:
        return g
    g = Activation(replace(g.formula, fingerprint=present), g.parameters)
    if not is_traced(g):
        _check_values(g)
    return g


def _hashable(fn: Callable[..., Any]) -> Callable[..., Any]:
    try:
        hash(fn)
    except TypeError:
        return partial(fn)
    return fn


def _trace(g: Activation) -> Any:
    formula, name = g.formula, g.formula.name

    def value_and_kinks(x: Array, parameters: dict[str, Any]) -> tuple[Array, Array]:
        try:
            value = formula.fn(x, **parameters, **dict(formula.options))
        except Exception as error:
            raise InputError(
                f"{name} is not traceable by JAX as fn(x, **parameters) ({first_line(error)}); "
                "write it with jax.numpy, and jnp.where in place of if."
            ) from error
        if getattr(value, "shape", None) != x.shape:
            raise InputError(f"{name} is not elementwise: it must return an array shaped like x.")
        if jnp.issubdtype(value.dtype, jnp.complexfloating):
            raise InputError(f"{name} returns complex numbers; an activation must be real.")
        try:
            return value, declared_kinks(Activation(formula, parameters))
        except Exception as error:
            raise InputError(
                f"The kinks of {name} must be a JAX function kinks(**parameters) that returns "
                f"positions ({first_line(error)})."
            ) from error

    # By shape alone, so that the program is the same whether or not the parameters are traced.
    shapes = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(np.shape(leaf), jnp.result_type(float)),
        (_PROBES, g.parameters),
    )
    return jax.make_jaxpr(value_and_kinks)(*shapes)


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0].rstrip('.')}"


def _with_captured_values(g: Activation) -> Activation:
    """Turn traced values that fn closes over into a parameter, so gradients reach them."""

    def value_and_kinks(x: Array, parameters: dict[str, Any]) -> tuple[Array, Array]:
        inner = Activation(g.formula, parameters)
        return inner(x), declared_kinks(inner)

    parameters = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), g.parameters)
    converted, values = jax.closure_convert(value_and_kinks, jnp.zeros(()), parameters)

    def both(x: Array, parameters: dict[str, Any]) -> tuple[Array, Array]:
        values = parameters.pop(_CAPTURED)[:-1]
        return converted(
            x, jax.tree.map(lambda leaf: jnp.asarray(leaf, float), parameters), *values
        )

    def fn(x: Array, **parameters: Any) -> Array:
        return jax.vmap(lambda value: both(value, dict(parameters))[0])(x.astype(float))

    formula = Formula(g.formula.name, fn, lambda **parameters: both(jnp.zeros(()), parameters)[1])
    # Traced integers stay in the closure, so one more leaf marks the activation as traced.
    marker = [0.0 * jnp.sum(value) for value in _trace(g).consts if is_traced(value)]
    return Activation(formula, {**parameters, _CAPTURED: [*values, sum(marker, jnp.zeros(()))]})


@jax.jit
def _together_and_alone(g: Activation, x: Array) -> tuple[Array, Array]:
    return g(x), jax.vmap(g)(x)


def _check_values(g: Activation) -> None:
    name = g.formula.name
    try:
        together, alone = map(np.asarray, outside_trace(_together_and_alone, g, _PROBES))
    except Exception as error:
        raise InputError(
            f"{name} is not elementwise: it fails on a single x ({first_line(error)})."
        ) from error
    # Loose, since the two may round differently, and g may work in a lower precision.
    size = np.median(np.abs(together[np.isfinite(together)]).tolist() or 0.0)
    if not np.allclose(together, alone, rtol=1e-5, atol=1e-5 * size, equal_nan=True):
        raise InputError(f"{name} is not elementwise: its value at one x depends on the others.")
    if np.isnan(together).any():
        where = min(_PROBES[np.isnan(together)], key=abs)
        raise InputError(f"{name} returns NaN at x = {where:g}; it must be defined for all x.")
    if np.isinf(together).any():
        where = min(_PROBES[np.isinf(together)], key=abs)
        raise InputError(
            f"{name} has no finite variance: it is infinite or overflows at x = {where:g}."
        )


def is_builtin(g: Activation) -> bool:
    """Whether g's spec says all that there is to know about it."""
    parts = [part for part in g.parameters.values() if isinstance(part, Activation)]
    return g.formula.builtin and all(map(is_builtin, parts))


def identity(g: Activation) -> list[Any]:
    """Changes with anything that g computes, and is the same in every process."""
    parts = [identity(part) for part in g.parameters.values() if isinstance(part, Activation)]
    return [g.spec, g.formula.fingerprint, *parts]
