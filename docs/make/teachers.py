"""Print the tables of docs/teacher-results.md, and draw its figure.

python docs/make/teachers.py
"""

import math
from pathlib import Path

import numpy as np

import gelu_scm_jax as scm
from gelu_scm_jax.cli.output import print_table
from gelu_scm_jax.plots import style

IMAGE = Path(__file__).parents[1] / "images" / "teacher-free-norms.png"
NAMES = ("gelu", "relu", "elu", "swish", "erf", "tanh")
MARKS = {scm.Order.WEAKLY_DISCONTINUOUS: " w", scm.Order.DISCONTINUOUS: " d"}
K, PRIORS, DRAWN = 5, (None, 0.25, 0.5, 1.0, 2.0, 4.0), (None, 0.5, 1.0, 4.0)
SIMULATED, N = (3, 5, 8, 10, 14), 1600


def pairs(width: float) -> None:
    def cell(student: str, teacher: str) -> str:
        onset = scm.transition(scm.Committee(student, width, teacher=teacher))
        assert onset.status == scm.Status.OK
        if onset.order == scm.Order.NONE:
            return "never"
        return f"{onset.alpha_c:#.5g}{MARKS.get(scm.Order(int(onset.order)), '')}"

    print_table([f"K = {width}", *NAMES], [[g, *(cell(g, h) for h in NAMES)] for g in NAMES])


def delta(R: np.ndarray) -> np.ndarray:
    return np.ptp(R, axis=-1).mean(axis=-1)


def onset(model: scm.Committee) -> tuple[float, scm.StationaryPoint]:
    """α_c to 1e-3, by bisection on the lowest state, and the last unspecialized one."""
    low, high = 1.0, 33.0
    while high - low > 1e-3:
        middle = (low + high) / 2
        lowest = scm.search(model, middle, starts=16)[0]
        if delta(lowest.R) > 1e-4:
            high = middle
        else:
            low, plateau = middle, lowest
    return high, plateau


def free_norms() -> None:
    rows = []
    for variance in PRIORS:
        alpha_c, plateau = onset(scm.Committee("gelu", K, prior_variance=variance))
        row = alpha_c, plateau.Q[0, 0], plateau.eps_g
        rows.append([variance or "unit norms", *(f"{value:#.3g}" for value in row)])
    print_table(["s²", "α_c", "Q_ii there", "ε_g there"], rows)


def figure() -> None:
    picture, (left, right) = style.new_figure(1, 2)
    alpha = np.linspace(0.5, 15, 146)
    for index, variance in enumerate(DRAWN):
        model, color = scm.Committee("gelu", K, prior_variance=variance), style.color(index)
        if variance is None:
            left.plot(alpha, scm.solve(model, alpha).delta, color=color, label="unit norms")
            right.plot(alpha, np.ones_like(alpha), color=color)
            continue
        curve = scm.learning_curve(model, alpha).sel(branch="equilibrium")
        left.plot(alpha, delta(curve.R.values), color=color, label=f"$s^2 = {variance:g}$")
        right.plot(alpha, curve.Q.values[:, 0, 0], color=color)

    model = scm.Committee("gelu", K, prior_variance=1.0)
    run = scm.simulate(model, SIMULATED, N, key=0, warmup=200, leapfrog_steps=16)
    points = {"fmt": "o", "color": style.color(DRAWN.index(1.0)), "markersize": 4}
    left.errorbar(run.alpha, run.delta, run.delta_error, label=f"simulated, $N = {N}$", **points)
    right.errorbar(run.alpha, run.norm, run.norm_error, **points)
    left.set(xlabel=style.label("alpha"), ylabel=style.label("delta"))
    right.set(xlabel=style.label("alpha"), ylabel=style.label("norms"), ylim=(0.4, 2))
    left.legend(fontsize="small", frameon=False)
    picture.suptitle(f"GELU, $K = M = {K}$: the equilibrium with free norms", fontsize="medium")
    style.save_figure(picture, IMAGE, dpi=90)

    rows = []
    for value in SIMULATED:
        state, point = scm.search(model, value)[0], run.sel(alpha=value)
        exact = {"delta": delta(state.R), "norm": state.Q[0, 0], "eps_g": state.eps_g}
        cells = (
            (f"{theory:.4f}", f"{point[name]:.4f} ± {point[f'{name}_error']:.4f}")
            for name, theory in exact.items()
        )
        rows.append([value, *(text for pair in cells for text in pair), point.status])
    header = (text for name in ("Δ", "Q_ii", "ε_g") for text in (name, "simulated"))
    print_table(["α", *header, "status"], rows)


if __name__ == "__main__":
    pairs(K)
    pairs(math.inf)
    free_norms()
    figure()
