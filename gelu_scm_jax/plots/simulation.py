"""Simulation points on the theory's curves."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from gelu_scm_jax.activations.specs import ActivationLike
from gelu_scm_jax.plots import style
from gelu_scm_jax.plots.curves import plot_learning_curve
from gelu_scm_jax.plots.scans import MAX_LINES, slices
from gelu_scm_jax.results.datasets import is_joined, joined_dims, unmasked
from gelu_scm_jax.results.status import Status
from gelu_scm_jax.scans import learning_curve
from gelu_scm_jax.simulation.results import QUANTITIES
from gelu_scm_jax.support.errors import InputError, choose
from gelu_scm_jax.theory.attributes import model_from_attributes
from gelu_scm_jax.theory.model import Committee

if TYPE_CHECKING:
    import xarray as xr

WIDE_LIMIT_COLOR = "0.6"
# Without the ansatz, each point of a curve is a search.
CURVE_POINTS, MISMATCHED_CURVE_POINTS = 200, 80


def plot_simulation(
    result: "xr.Dataset",
    quantity: str = "eps_g",
    *,
    ax: Axes | None = None,
    color: str | None = None,
    label: str | None = None,
    theory: bool = True,
    model: Committee | None = None,
) -> Axes:
    """Draw a result of `simulate` against α, with error bars, on the theory's curves.

    Points whose chains have not mixed are hollow. The theory is that of β = 0 at the same K; for
    β > 0 the one at the same β and K = ∞ joins it in gray. theory=False draws the points alone.
    For K ≠ M only ε_g has a curve. Pass the `model` if its activation is not built in.
    """
    if getattr(result, "attrs", {}).get("kind") != "simulation":
        raise InputError("plot_simulation needs a Dataset that simulate returned.")
    quantity = choose(quantity, QUANTITIES, "quantity")
    if joined := joined_dims(result):
        # The attributes name the first one's model alone, so only a given model has a theory here.
        ax = style.axes_or_new(ax)
        for index, (caption, part) in enumerate(slices(result, joined, MAX_LINES)):
            shown = theory and model is not None and index == 0
            options: dict[str, Any] = {"color": color or style.color(index), "model": model}
            plot_simulation(
                part, quantity, ax=ax, label=caption.replace("$", ""), theory=shown, **options
            )
        return ax
    result, anonymous = unmasked(result), is_joined(result)
    if theory and model is None and not anonymous:
        model = model_of(result)
    ax, color = style.axes_or_new(ax), color or style.color(0)
    alpha, value, error, status = (
        np.atleast_1d(result[name].values)
        for name in ("alpha", quantity, f"{quantity}_error", "status")
    )
    if theory and model is not None:
        _plot_theory(ax, model, quantity.removesuffix("_test"), alpha, color)

    default = rf"$N = {result.attrs['N']}$, $\beta = {result.attrs['beta']:g}$"
    if anonymous:
        picked = [(str(k), v.item()) for k, v in result.coords.items() if v.ndim == 0]
        default = ", ".join(style.setting(*each) for each in picked)
    name = default if label is None else style.literal(label)
    for shown, face, text in [
        (status == Status.OK, color, name),
        (status == Status.INACCURATE, "white", f"{name}, not mixed"),
    ]:
        if shown.any():
            points = alpha[shown], value[shown], error[shown]
            ax.errorbar(*points, fmt="o", ms=4, capsize=2, c=color, mfc=face, zorder=3, label=text)
    ax.set_xlabel(style.label("alpha"))
    ax.set_ylabel(
        r"$\epsilon_g$ on test inputs" if quantity == "eps_g_test" else style.label(quantity)
    )
    ax.legend(fontsize="small", frameon=False)
    return ax


def model_of(result: "xr.Dataset", g: ActivationLike | None = None) -> Committee:
    return model_from_attributes(result.attrs, g)


def _plot_theory(ax: Axes, model: Committee, quantity: str, alpha: np.ndarray, color: str) -> None:
    matched = model.M in (None, model.K)
    if not matched and quantity != "eps_g":
        return
    end = 1.15 * alpha.max() or 1.0
    start = max(0.5 * alpha.min(), end / CURVE_POINTS)
    grid = np.linspace(start, end, CURVE_POINTS if matched else MISMATCHED_CURVE_POINTS)
    theories = [(replace(model, beta=0.0), color, "theory, β = 0")]
    if model.beta and matched:
        wide = replace(model, K=math.inf, M=None)
        theories.append((wide, WIDE_LIMIT_COLOR, f"theory, β = {model.beta:g}, K = ∞"))
    for each, shade, name in theories:
        plot_learning_curve(learning_curve(each, grid), quantity, ax=ax, color=shade, label=name)
