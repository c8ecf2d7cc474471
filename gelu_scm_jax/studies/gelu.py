"""The numbers of the GELU study, and its published claims beside the computed values."""

import math
from dataclasses import dataclass
from functools import cache, partial

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpy.polynomial import Chebyshev

from gelu_scm_jax.activations import Activation, erf, gelu, relu
from gelu_scm_jax.results.status import Order
from gelu_scm_jax.scans import learning_curve, scan
from gelu_scm_jax.solvers.stability import stability
from gelu_scm_jax.solvers.symmetric.api import alpha_of_delta, solve, transition
from gelu_scm_jax.support.compilation import UNOPTIMIZED, Program
from gelu_scm_jax.theory.model import Committee

GAMMAS = (0.5, 1.0, 2.0, 10.0)
WIDTHS = (2, 3, 5, 10)
_GAMMA_GRID = np.geomspace(0.4, 40, 100)


@cache
def activation_table() -> pd.DataFrame:
    """g and g″. ReLU's g″ is a δ-function at 0, which the table cannot hold."""
    x, units = np.linspace(-4, 4, 1601), [*map(gelu, GAMMAS), relu(), erf()]
    return pd.concat(
        pd.DataFrame({"activation": g.spec, "x": x, "g": values, "curvature": curvature})
        for g, (values, curvature) in zip(units, _shapes(units, x), strict=True)
    )


@partial(Program, name="shapes", options=UNOPTIMIZED)
def _shapes(units: list[Activation], x: jax.Array) -> list[tuple[jax.Array, jax.Array]]:
    return [(g(x), jax.vmap(jax.grad(jax.grad(g.__call__)))(x)) for g in units]


def curve(g: Activation, K: float, last: float) -> xr.Dataset:
    """A learning curve up to α = last, with more points where the branches bend sharply."""
    model = Committee(g, K)
    onset = transition(model)
    special = np.array([onset.alpha_s, onset.alpha_c, onset.alpha_d])
    offsets = np.geomspace(1e-7, 0.02, 8)
    alpha = np.append(np.linspace(0, last, 201), np.outer(special, 1 + np.r_[-offsets, offsets]))
    return learning_curve(model, np.unique(alpha[alpha <= last]))


def critical_alpha(gamma: float) -> float:
    return float(transition(Committee(gelu(gamma), math.inf)).alpha_c)


def _wide_onsets(gamma: np.ndarray) -> np.ndarray:
    return scan(gelu(), {"gamma": gamma}, K=math.inf, progress=False).alpha_c.values[:, 0]


@cache
def best_gamma() -> float:
    """Where α_c(γ) at K = ∞ is lowest, by its interpolant around the lowest point of a grid."""
    lowest = _wide_curve().argmin()
    around = Chebyshev.interpolate(_wide_onsets, 8, _GAMMA_GRID[[lowest - 1, lowest + 1]])
    return float(min(around.deriv().roots(), key=lambda root: abs(root - _GAMMA_GRID[lowest])).real)


@cache
def _wide_curve() -> np.ndarray:
    return _wide_onsets(_GAMMA_GRID)


def critical_alpha_table() -> pd.DataFrame:
    gamma, alpha_c = (
        np.append(_GAMMA_GRID, best_gamma()),
        np.append(_wide_curve(), critical_alpha(best_gamma())),
    )
    limit = float(transition(Committee(relu(), math.inf)).alpha_c)
    columns = {"gamma": gamma, "alpha_c": alpha_c, "is_minimum": gamma == best_gamma()}
    return pd.DataFrame({**columns, "alpha_c_of_relu": limit}).sort_values("gamma")


def alpha_of_delta_table() -> pd.DataFrame:
    """α(Δ) at K = ∞. Its minimum is the state at α_s."""
    tables = []
    for g in [*map(gelu, GAMMAS), erf()]:
        model = Committee(g, math.inf)
        # At α_s itself Δ is known to the square root of rounding.
        lowest = round(float(solve(model, transition(model).alpha_s, "specialized").delta), 6)
        delta = np.unique(np.append(np.linspace(0, 0.99, 199), lowest))
        columns = {"delta": delta, "alpha": alpha_of_delta(model, delta)}
        tables.append(
            pd.DataFrame({"activation": g.spec, **columns, "is_minimum": delta == lowest})
        )
    return pd.concat(tables)


@dataclass(frozen=True)
class Claim:
    published: str
    computed: str
    verdict: str


def claims() -> list[Claim]:
    """A verdict is `yes`, `no`, or `refined` where the difference is too small for a plot."""
    widths = (*WIDTHS, 100, math.inf)
    gelus = scan(gelu(), {"gamma": (0.1, *GAMMAS)}, K=widths, progress=False)
    relus, erfs = (
        scan(relu(), K=widths, progress=False),
        scan(erf(), K=[5, math.inf], progress=False),
    )
    erf_narrow, erf_wide = erfs.sel(K=5), erfs.sel(K=math.inf)
    ends, between = gelus.sel(K=[2, math.inf]), gelus.drop_sel(K=[2, math.inf])
    shapes = activation_table()
    lowest_curvature = shapes.curvature[shapes.activation == gelu().spec].min()
    anti = stability(Committee(gelu(), 5), 8.0, "antispecialized")
    return [
        Claim(
            "GELU is not convex", f"min g″ = {lowest_curvature:.4f}", _verdict(lowest_curvature < 0)
        ),
        _continuity("GELU: continuous at K = 2 and ∞", ends),
        _continuity("GELU: continuous at 3 ≤ K < ∞", between),
        _continuity("ReLU: continuous at every K", relus),
        Claim(
            "erf: discontinuous at K = 5",
            f"jump {erf_narrow.jump.item():.4f}, window {_window(erf_narrow):.0%}",
            _verdict(erf_narrow.order == Order.DISCONTINUOUS),
        ),
        _value("GELU, K = ∞: α_c is lowest at γ = √2", best_gamma(), math.sqrt(2), 1e-6),
        _value(
            "GELU, K = ∞: the lowest α_c is 27π/16",
            critical_alpha(best_gamma()),
            27 * math.pi / 16,
            1e-8,
        ),
        _value("GELU, K = ∞: α_c → 2π as γ → ∞", critical_alpha(1e5), 2 * math.pi, 1e-8),
        _value("ReLU, K = ∞: α_c = 2π", relus.alpha_c.sel(K=math.inf), 2 * math.pi, 1e-8),
        _value("erf, K = ∞: α_s = 60.99", erf_wide.alpha_s, 60.99, 0.005),
        _value("erf, K = ∞: α_c = 69.09", erf_wide.alpha_c, 69.09, 0.005),
        Claim(
            "GELU, K = 5: antispecialized minimum",
            f"in the ansatz only: {anti.unstable_modes:g} unstable directions at α = 8"
            if anti.unstable_modes
            else "a minimum in all directions at α = 8",
            _verdict(anti.stable, anti.state.stable_in_ansatz),
        ),
    ]


def _window(onsets: xr.Dataset) -> float:
    return float(((onsets.alpha_d - onsets.alpha_s) / onsets.alpha_c).max())


def _verdict(holds: object, nearly: object = False) -> str:
    return "yes" if holds else "refined" if nearly else "no"


def _continuity(published: str, onsets: xr.Dataset) -> Claim:
    orders = set(map(Order, onsets.order.values.ravel()))
    jump, window = float(onsets.jump.max()), _window(onsets)
    verdict = _verdict(
        orders == {Order.CONTINUOUS}, orders <= {Order.CONTINUOUS, Order.WEAKLY_DISCONTINUOUS}
    )
    return Claim(
        published, f"jump ≤ {jump:.3g}, window ≤ {window:.2%} in {onsets.order.size} cases", verdict
    )


def _value(published: str, computed: object, expected: float, tolerance: float) -> Claim:
    value = float(np.asarray(computed))
    return Claim(published, f"{value:.8g}", _verdict(abs(value - expected) <= tolerance))
