"""Simulation points on the theory's curves."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from gelu_scm_jax.activations.specs import ActivationLike
from gelu_scm_jax.plots import style
from gelu_scm_jax.plots.curves import plot_learning_curve
from gelu_scm_jax.plots.scans import MAX_LINES, slices
from gelu_scm_jax.results.rearranged import is_joined, joined_dims, unmasked
from gelu_scm_jax.results.status import Status
from gelu_scm_jax.scans import learning_curve
from gelu_scm_jax.simulation.matching import order_parameters
from gelu_scm_jax.simulation.observables import observe
from gelu_scm_jax.simulation.results import SCALARS
from gelu_scm_jax.simulation.signs import idle_signs
from gelu_scm_jax.simulation.starts import missing_mean
from gelu_scm_jax.simulation.units import PER_UNIT
from gelu_scm_jax.support.errors import InputError, choose
from gelu_scm_jax.theory.attributes import model_from_attributes
from gelu_scm_jax.theory.model import LEARNABLE, Committee, integer_widths
from gelu_scm_jax.theory.networks import Student
from gelu_scm_jax.theory.problem import problem_of
from gelu_scm_jax.theory.scope import fits_ansatz

if TYPE_CHECKING:
    import xarray as xr

WIDE_LIMIT_COLOR = "0.6"
# Without the ansatz, each point of a curve is a search.
CURVE_POINTS, SEARCHED_CURVE_POINTS = 200, 80
_LABELS = {
    "eps_g_test": r"$\epsilon_g$ on test inputs",
    "R_matched": "$R$, matched unit by unit",
    "S_matched": "$S$, matched unit by unit",
    "delta_matched": r"$\Delta$, matched unit by unit",
    "norm": "mean $Q_{ii}$",
    "R_unit": "$R$ of each unit",
    "norm_unit": "$Q_{ii}$",
}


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
    The theory's states are matched to the teacher as the draws were, and a quantity of each unit
    has a point and a curve for each. Pass the `model` if its activation is not built in.
    """
    if getattr(result, "attrs", {}).get("kind") != "simulation":
        raise InputError("plot_simulation needs a Dataset that simulate returned.")
    quantity = choose(quantity, [n for n in (*SCALARS, *PER_UNIT) if n in result], "quantity")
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
    anonymous, columns = is_joined(result), ["alpha", quantity, f"{quantity}_error", "status"]
    units = range(result.sizes.get("student", 0)) if quantity in PER_UNIT else ()
    parts = [result.isel(student=unit, drop=True) for unit in units] or [result]
    if theory and model is None and not anonymous:
        model = model_of(result)
    ax, color = style.axes_or_new(ax), color or style.color(0)
    alpha, value, error, status = (
        np.concatenate([np.atleast_1d(part[name].values) for part in map(unmasked, parts)])
        for name in columns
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
    ax.set_ylabel(_LABELS.get(quantity, style.label(quantity)))
    ax.legend(fontsize="small", frameon=False)
    return ax


def model_of(
    result: "xr.Dataset", g: ActivationLike | None = None, teacher: ActivationLike | None = None
) -> Committee:
    return model_from_attributes(result.attrs, g, teacher)


def _plot_theory(ax: Axes, model: Committee, quantity: str, alpha: np.ndarray, color: str) -> None:
    end, hot = 1.15 * alpha.max() or 1.0, replace(model, beta=0.0)
    start, label = max(0.5 * alpha.min(), end / CURVE_POINTS), "theory, β = 0"
    if not fits_ansatz(model):
        curve = learning_curve(hot, np.linspace(start, end, SEARCHED_CURVE_POINTS))
        values = curve.eps_g.values if quantity == "eps_g" else _read(hot, curve)[quantity]
        for index, unit in enumerate(np.moveaxis(np.atleast_3d(values), -1, 0)):
            shown = curve.assign(shown=(("branch", "alpha"), unit))
            plot_learning_curve(shown, "shown", ax=ax, color=color, label=None if index else label)
        return
    grid, quantity = np.linspace(start, end, CURVE_POINTS), quantity.removesuffix("_matched")
    if quantity == "offset":
        # Units of fixed norms have a fixed mean, so the best offset does not depend on the state.
        ax.plot(grid, np.full_like(grid, _best_offset(hot)), color=color, label=label)
        return
    plot_learning_curve(learning_curve(hot, grid), quantity, ax=ax, color=color, label=label)
    if model.beta:
        bare: dict[str, Any] = {"teacher": model.teacher.g, "output_weights": None}
        wide = replace(model, K=math.inf, M=None, **bare)
        # There is no such theory for activations of unequal means without a learned offset.
        with suppress(InputError):
            curve, label = learning_curve(wide, grid), f"theory, β = {model.beta:g}, K = ∞"
            plot_learning_curve(curve, quantity, ax=ax, color=WIDE_LIMIT_COLOR, label=label)


def _best_offset(model: Committee) -> float:
    problem = problem_of(model, integer_widths(model))
    return float(missing_mean(problem, np.ones_like(problem.v), problem.v, None))


def _read(model: Committee, curve: "xr.Dataset") -> dict[str, np.ndarray]:
    """A searched curve's states, measured as a chain's draws are."""
    learned = [curve[name].values if name in model.learn else None for name in LEARNABLE]
    states = Student.unchecked(curve.R.values, curve.Q.values, *learned)
    seen = observe(model, idle_signs(model), states)
    # Each state is a chain of its own, which starts there.
    chains = {name: values[:, :, None] for name, values in seen.items()}
    found = order_parameters(chains, *integer_widths(model), "student")
    seen |= {name: values[:, :, 0] for name, values in found.items()}
    return seen | {"eps_t": curve.eps_g.values + model.noise_variance / 2}
