"""From an activation to its kernel table, by each of the methods."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from gelu_scm_jax.activations import Activation
from gelu_scm_jax.kernels.closed_forms import closed_form
from gelu_scm_jax.kernels.ends import FIRST_LEVEL, end_slopes
from gelu_scm_jax.kernels.features import Fault, Features
from gelu_scm_jax.kernels.panels import evaluate, panels_of
from gelu_scm_jax.kernels.series import (
    SERIES_TERMS,
    Series,
    gauss_hermite_rule,
    hermite_series,
    split_rule,
)
from gelu_scm_jax.kernels.table import KernelTable, build_panels, node_gaps
from gelu_scm_jax.numerics.arrays import namespace, on_host, promptly, stop_gradient
from gelu_scm_jax.numerics.jacobians import in_forward_mode
from gelu_scm_jax.support.checks import is_traced
from gelu_scm_jax.support.codes import Status

# The first is relative to k(1). The second is relative to k̃(1), which sets the scale of
# everything that the solvers compute.
ACCURACY = 1e-10
_REDUCED_ACCURACY = 2e-9

_Estimate = tuple[Array, Array]  # the slopes at the table's nodes, and their error in k̃
_Parts = tuple[Features, Series, Array, Array]


class Integrated(NamedTuple):
    table: KernelTable
    series: Series
    size: Array  # k(1)
    error: Array  # of k, where the table's is of k̃
    fault: Array
    fault_position: Array


def _table(series: Array, slopes: Array, panels: Array, error: Any, fault: Any) -> KernelTable:
    xp = namespace(panels, error)
    a0, a1, variance = series[0], series[1], panels[-1, -1]
    error = stop_gradient(error + 2e-15 * variance)
    # The last two rows are integrals of the others, and so show any NaN.
    invalid = (fault != Fault.NONE) | ~xp.isfinite(a0 + a1 + error + panels[-2:].sum())
    allowed = xp.minimum(
        _REDUCED_ACCURACY * xp.where(variance > 0, variance, a1),
        ACCURACY * (a0 + a1 + variance),
    )
    status = xp.where(error > allowed, Status.INACCURATE.value, Status.OK.value)
    status = xp.where(invalid, Status.INVALID.value, status).astype(int)
    even = (series[1::2] == 0).all() & (xp.abs(slopes.sum(axis=0)) - 1e-12 * slopes[0] <= 0).all()
    spoil = xp.where(invalid, np.nan, 0.0)
    return KernelTable(a0 + spoil, a1 + spoil, panels + spoil, even, error + spoil, status)


def closed_form_table(g: Activation) -> KernelTable:
    return jax.jit(_closed_form_table)(g) if is_traced(g) else promptly(_closed_form_table, g)


def _closed_form_table(g: Activation) -> KernelTable:
    form = closed_form(g)
    series = form.series + form.linear * (np.arange(form.series.size) == 1)
    slopes = form.slopes(node_gaps())
    return _table(series, slopes, build_panels(series, slopes), 0.0, Fault.NONE)


def integrate(g: Activation, method: str) -> Integrated:
    """g's kernel by `adaptive` or `gauss_hermite` quadrature."""
    rule = _by_gauss_hermite if method == "gauss_hermite" else _adaptively
    return _traced(rule, g) if is_traced(g) else promptly(lambda g: _finish(*rule(g)), g)


@partial(jax.jit, static_argnums=0)
def _traced(rule: Callable[[Activation], _Parts], g: Activation) -> Integrated:
    return _finish(*in_forward_mode(rule, g))


def _adaptively(g: Activation) -> _Parts:
    features, *samples = _sample(g)
    series, rest = hermite_series(*samples)
    estimate = _series_slopes(series), series.tail

    def with_ends() -> _Estimate:
        return _with_ends(features.edges, rest, series, estimate[0])

    if is_traced(series):
        slopes, error = jax.lax.cond(series.converged, lambda: estimate, with_ends)
    else:
        slopes, error = estimate if series.converged else with_ends()
    return features, series, slopes, error


def _sample(g: Activation) -> tuple[Features, Array, Array, Array]:
    features = panels_of(g)
    x, weights = on_host(split_rule(features.edges))
    return features, evaluate(g, x), x, weights


@cache
def _slope_matrix() -> np.ndarray:
    """n cⁿ⁻¹ at c = 1 − gap for the table's nodes, from n = 2 on."""
    n = np.arange(SERIES_TERMS)[:, None]
    return np.where(n > 1, n, 0) * np.exp((n - 1) * np.log1p(-node_gaps().ravel()))


def _series_slopes(series: Series) -> Array:
    signs = np.array([[1.0], [-1.0]]) ** (np.arange(SERIES_TERMS) + 1)
    return ((signs * series.coefficients**2) @ _slope_matrix()).reshape(2, *node_gaps().shape)


def _with_ends(edges: Array, rest: Array, series: Series, from_series: Array) -> _Estimate:
    ends, error = end_slopes(edges, rest, series)
    xp = namespace(ends)
    # The two methods are independent, and have to meet at their seam.
    seam = xp.abs(ends[:, 0, -1] - from_series[:, FIRST_LEVEL, -1]).max()
    return xp.concatenate([from_series[:, :FIRST_LEVEL], ends], axis=1), error + seam / 10


def _finish(features: Features, series: Series, slopes: Array, error: Array) -> Integrated:
    xp, terms = namespace(slopes), series.coefficients**2
    panels = build_panels(terms, slopes)
    variance, size = stop_gradient((series.nonlinear_variance, terms[0] + terms[1]))
    size += variance
    # The slopes have to add up to the k̃(1) of Parseval's identity.
    error += 2 * xp.abs(panels[-1, -1] - variance) + series.rounding
    error += features.error * xp.sqrt(variance)
    table = _table(terms, slopes, panels, error, features.fault)
    error = table.error + stop_gradient(1e-14 * size + features.error * xp.sqrt(size))
    return Integrated(table, series, size, error, features.fault, features.fault_position)


def _by_gauss_hermite(g: Activation) -> _Parts:
    x, weights = gauss_hermite_rule()
    series = hermite_series(evaluate(g, x), x, weights)[0]
    features, *samples = _sample(g)
    # A second Gauss-Hermite rule could miss the same narrow feature, so the split rule judges.
    judge = hermite_series(*samples)[0]
    terms = series.coefficients**2
    change = abs(terms - judge.coefficients**2) - 1e-14 * terms * (np.arange(SERIES_TERMS) < 2)
    error = judge.tail + change.clip(0).sum()
    return features, series, _series_slopes(series), error
