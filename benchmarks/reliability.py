"""Random equilibrium states beside a brute-force minimizer: how many are right, flagged or wrong.

python benchmarks/reliability.py [--activations 2000] [--alphas 50] [--seed 0]
"""

import argparse
import math
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any, NamedTuple
from unittest import mock

import jax.numpy as jnp
import numpy as np
from brute_force import Equilibrium, Kernel, Problem, equilibrium, leaky_relu_kernel, series_kernel
from scipy.special import factorial

import gelu_scm_jax as scm
from gelu_scm_jax.cli.output import print_table
from gelu_scm_jax.scans import grid

# Series are padded to this length, so that the compiled scans share their programs.
LENGTH = 9
# One activation in so many is also scanned, compiled and in NumPy. That takes seconds each.
SCANNED = 20
# What `ok` promises, relative to βf/K and ε_g, and absolute in Δ.
ACCURACY = 1e-8
ROWS = (
    "activations",
    "flagged at every α",
    "states",
    "right",
    "flagged",
    "flagged, though right",
    "wrong",
    "also scanned",
    "scan and solve disagree",
)


class Case(NamedTuple):
    model: scm.Committee
    problem: Problem
    alpha: np.ndarray


def hermite_sum(x: Any, weights: Any) -> Any:
    previous, current, total = 0.0, jnp.ones_like(x), 0.0
    for n in range(LENGTH):
        total += weights[n] * current
        previous, current = current, (x * current - math.sqrt(n) * previous) / math.sqrt(n + 1)
    return total


def wave(x: Any, slope: float, frequency: float, phase: float) -> Any:
    return slope * x + jnp.cos(frequency * x + phase)


def random_series(rng: np.random.Generator) -> np.ndarray:
    """Coefficients of any scale and decay. Some are tiny or 0, and some series have a parity."""
    n = np.arange(LENGTH)
    series = rng.normal(size=LENGTH) * rng.uniform(0.4, 1.1) ** n * 10 ** rng.uniform(-2, 2)
    series *= np.where(rng.random(LENGTH) < 0.1, 10 ** rng.uniform(-7, -1, LENGTH), 1)
    series *= (rng.random(LENGTH) > 0.1) & (n <= rng.integers(3, 2 * LENGTH))
    series *= n % 2 != rng.choice([0, 1, 2], p=[0.08, 0.08, 0.84])
    return series if series[2:].any() else random_series(rng)


def random_activation(rng: np.random.Generator) -> tuple[scm.Activation, Kernel]:
    kind = rng.choice(["exact", "integrated", "wave", "kink"], p=[0.6, 0.25, 0.1, 0.05])
    if kind == "kink":
        slope = rng.uniform(-1, 0.9)
        return scm.leaky_relu(slope), leaky_relu_kernel(slope)
    if kind == "wave":
        slope, frequency, phase = rng.normal(), rng.uniform(0.5, 3), rng.uniform(0, 2 * np.pi)
        n = np.arange(50)
        series = frequency**n / np.sqrt(factorial(n)) * np.cos(phase + n * np.pi / 2)
        series = series * np.exp(-(frequency**2) / 2) + slope * (n == 1)
        g = scm.custom(wave, slope=slope, frequency=frequency, phase=phase)
    else:
        series = random_series(rng)
        g = scm.hermite(series) if kind == "exact" else scm.custom(hermite_sum, weights=series)
    return g, series_kernel(series, series)


def random_case(rng: np.random.Generator, alphas: int, *, hot: bool) -> Case:
    """α and β are drawn in units of k̃(1), on both sides of the transition."""
    g, kernel = random_activation(rng)
    variance = float(kernel.reduced(1.0))
    K, beta, noise = math.inf, 0.0, 0.0
    if hot:
        K = rng.choice([2, 3, 4, 5, 7, 10, 30, 100, 1000, math.inf])
    else:
        beta = 10 ** rng.uniform(-2, 4) / variance
        noise = rng.choice([0, rng.uniform(0, 1), rng.uniform(1, 3)], p=[0.5, 0.35, 0.15]) / beta
    alpha = np.sort(10 ** rng.uniform(-1.5, 2.5, alphas)) * (1 / variance + beta)
    model = scm.Committee(g, K, beta=beta, noise_variance=noise)
    return Case(model, Problem(kernel, kernel, kernel, K, beta, noise), alpha)


def is_right(case: Case, state: scm.State) -> np.ndarray:
    right = agrees(case, state, equilibrium(case.problem, case.alpha))
    if not right.all():
        right |= agrees(case, state, equilibrium(case.problem, case.alpha, settle=True))
    return right


def agrees(case: Case, state: scm.State, best: Equilibrium) -> np.ndarray:
    # The plain formulas subtract numbers of the size of the variance.
    rounding = 1e-14 * sum(k.linear + k.reduced(1.0) for k in case.problem[:3:2])
    heights = best.free_energy_per_unit
    return (
        (
            abs(state.free_energy_per_unit - heights)
            <= ACCURACY * abs(heights) + case.alpha * rounding
        )
        & (abs(state.eps_g - best.eps_g) <= ACCURACY * best.eps_g + rounding)
        # An even activation has the same states on both sides.
        & (abs(abs(state.delta) - abs(best.delta)) <= ACCURACY)
    )


def scanned_status(case: Case, *, compiled: bool) -> np.ndarray:
    model, least = case.model, 0 if compiled else math.inf
    settings = {"beta": model.beta, "noise_variance": model.noise_variance}
    with mock.patch.multiple(grid, LONG=least, _MANY_INTEGRALS=least, _MANY_FORMULAS=least):
        found = scm.scan(model.g, K=[model.K], alpha=case.alpha, progress=False, **settings)
    return found.status.values[0]


def judge(case: Case, scans: Sequence[bool]) -> Counter[str]:
    """The counts of one activation. `scans` says which to compare: compiled, in NumPy or both."""
    with warnings.catch_warnings(action="ignore", category=scm.ResultWarning):
        state = scm.solve(case.model, case.alpha)
        state = scm.State(**{name: np.asarray(value) for name, value in vars(state).items()})
        differ = [scanned_status(case, compiled=each) != state.status for each in scans]
    ok, right = state.status == scm.Status.OK, is_right(case, state)
    flags = [
        True,
        ~ok.any(),
        ok | True,
        ok & right,
        ~ok,
        ~ok & right,
        ok & ~right,
        (ok | True) & bool(scans),
        np.any(differ, axis=0),
    ]
    return Counter({row: int(np.sum(flag)) for row, flag in zip(ROWS, flags, strict=True)})


def count(activations: int, alphas: int, seed: int, hot: bool) -> Counter[str]:
    total: Counter[str] = Counter()
    for index in range(activations):
        case = random_case(np.random.default_rng([seed, hot, index]), alphas, hot=hot)
        counts = judge(case, [] if index % SCANNED else [True, False])
        if counts["right"] < alphas or counts["scan and solve disagree"]:
            print(f"{'Hot' if hot else 'Cold'} case {index}: {dict(+counts)}", file=sys.stderr)
        total.update(counts)
    return total


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--activations", type=int, default=2000, help="half at each temperature")
    parser.add_argument("--alphas", type=int, default=50, help="states for each activation")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    run = partial(count, options.activations // 2, options.alphas, options.seed)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        totals = list(pool.map(run, (True, False)))
    print_table(["", "β = 0", "β > 0"], [[row, *(total[row] for total in totals)] for row in ROWS])
