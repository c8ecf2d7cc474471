"""Calls of an activation on concrete numbers, and the checks of what it returns."""

import jax
import numpy as np

from gelu_scm_jax.activations.base import Activation, arguments_of
from gelu_scm_jax.activations.host import Host
from gelu_scm_jax.activations.tables import Table
from gelu_scm_jax.support.compilation import jit_for_recent
from gelu_scm_jax.support.errors import InputError, first_line
from gelu_scm_jax.support.tracing import outside_trace

PROBES = np.linspace(-12.0, 12.0, 97)

_compiled = jit_for_recent(Activation.__call__)
_compiled_twice = jit_for_recent(lambda g, x: (g(x), jax.vmap(g)(x)))


def takes_numpy(g: Activation) -> bool:
    """Whether g runs with no compilation, and so as cheaply for a new shape as for an old one."""
    return isinstance(g.formula.fn, Host | Table)


def values_at(g: Activation, x: np.ndarray) -> np.ndarray:
    """g(x) for a concrete g. Inside a trace, call it through `outside_trace`."""
    if takes_numpy(g):
        return g.formula.fn(x.ravel(), **arguments_of(g)).reshape(x.shape)
    return np.asarray(_compiled(g, x))


def _together_and_alone(g: Activation) -> tuple[np.ndarray, ...]:
    if takes_numpy(g):
        return values_at(g, PROBES), np.concatenate([values_at(g, x) for x in PROBES[:, None]])
    return tuple(map(np.asarray, _compiled_twice(g, PROBES)))


def check_values(g: Activation) -> None:
    name = g.formula.name
    try:
        together, alone = outside_trace(_together_and_alone, g)
    except Exception as error:
        raise InputError(
            f"{name} is not elementwise: it fails on a single x ({first_line(error)})."
        ) from error
    # Loose, since the two may round differently, and g may work in a lower precision.
    size = np.median(np.abs(together[np.isfinite(together)]).tolist() or 0.0)
    if not np.allclose(together, alone, rtol=1e-5, atol=1e-5 * size, equal_nan=True):
        raise InputError(f"{name} is not elementwise: its value at one x depends on the others.")
    if np.isnan(together).any():
        where = min(PROBES[np.isnan(together)], key=abs)
        raise InputError(f"{name} returns NaN at x = {where:g}; it must be defined for all x.")
    if np.isinf(together).any():
        where = min(PROBES[np.isinf(together)], key=abs)
        raise InputError(
            f"{name} has no finite variance: it is infinite or overflows at x = {where:g}."
        )
