"""The free energy along Δ."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gelu_scm_jax.plots.style import axes_or_new, color, label, literal, setting
from gelu_scm_jax.results.records import Profile
from gelu_scm_jax.solvers.symmetric.profile import free_energy_profile
from gelu_scm_jax.support.checks import axis
from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.theory.model import Committee

MAX_CURVES = 16


def plot_free_energy_profile(model: Committee, alpha: Any, *, ax: Axes | None = None) -> Axes:
    """βf/K against Δ at each α, minimized over the ansatz's other order parameters.

    Each curve is shifted to pass through 0 at Δ = 0. Dots mark its minima, and rings its maxima.
    """
    alphas = axis("alpha", alpha, low=0)
    if len(alphas) > MAX_CURVES:
        raise InputError(
            f"A profile shows at most {MAX_CURVES} values of alpha, not {len(alphas)}."
        )
    profiles = [free_energy_profile(model, value) for value in alphas]
    ax = axes_or_new(ax)
    handles, marked = [], []
    for index, (value, profile) in enumerate(zip(alphas, profiles, strict=True)):
        shift, ink = _at_zero(profile), color(index)
        handles += ax.plot(
            profile.delta, profile.values - shift, color=ink, label=rf"$\alpha = {value:g}$"
        )
        heights = profile.stationary_values - shift
        for chosen, face in [(profile.is_minimum, ink), (~profile.is_minimum, "white")]:
            points = profile.stationary_delta[chosen], heights[chosen]
            ax.plot(*points, "o", color=ink, markerfacecolor=face, markersize=5, zorder=3)
        marked += list(heights)

    # βf diverges at the edges, so the view is fitted to the stationary points.
    low, high = min([0.0, *marked]), max([0.0, *marked])
    span = high - low if high - low > 1e-3 else 0.02
    ax.set_ylim(low - 0.15 * span, high + span)
    reach = max(1.0, *(1.05 * np.abs(p.stationary_delta).max(initial=0) for p in profiles))
    ax.set_xlim(-reach, reach)
    ax.locator_params(axis="x", nbins=5)
    for name, face in [("minimum", "black"), ("maximum", "white")]:
        style: dict[str, Any] = {"marker": "o", "markersize": 5, "linestyle": "", "color": "black"}
        handles.append(Line2D([], [], markerfacecolor=face, label=name, **style))
    ax.legend(handles=handles, fontsize="small", ncols=min(len(alphas), 2))
    teacher = "" if model.teacher.g is None else f" learning {literal(model.teacher.g.spec)}"
    ax.set(
        xlabel=label("R" if model.K == 1 else "delta"),
        ylabel=r"$[\beta f - \beta f(0)] \, / \, K$",
        title=f"{literal(model.g.spec)}{teacher}, {setting('K', model.K)}",
    )
    return ax


def _at_zero(profile: Profile) -> float:
    return float(profile.values[np.abs(profile.delta).argmin()])
