"""The equilibrium by brute force: the free energy as the manual states it, a grid, and Newton.

It imports nothing of the package. Derivatives come from complex steps, so formulas are analytic.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

Function = Callable[..., np.ndarray]

# The grid's Δ is cut into so many strips, and the best point of each is polished.
_STRIPS = 12
_MOST_STEPS = 100


class Kernel(NamedTuple):
    """k(c) = a₀ + linear · c + reduced(c). The means are equal, or a learned offset makes them."""

    linear: float
    reduced: Function


class Problem(NamedTuple):
    student: Kernel
    cross: Kernel
    teacher: Kernel
    K: float
    beta: float = 0.0
    noise: float = 0.0


class Equilibrium(NamedTuple):
    free_energy_per_unit: np.ndarray
    eps_g: np.ndarray
    delta: np.ndarray


def series_kernel(g: np.ndarray, h: np.ndarray) -> Kernel:
    """Σ g_n h_n cⁿ, from normalized Hermite coefficients."""
    products = np.trim_zeros(np.append(g * h, 0.0), "b")
    higher = np.append(products[2:], 0.0)
    return Kernel(g[1] * h[1], lambda c: c * c * polyval(c, higher))


def leaky_relu_kernel(slope: float) -> Kernel:
    def reduced(c: np.ndarray) -> np.ndarray:
        root = np.sqrt((1 - c) * (1 + c))  # 1 − c² would lose its digits near c = 1
        return (1 - slope) ** 2 * (root - 1 + c * np.arcsin(c)) / (2 * np.pi)

    return Kernel((1 + slope) ** 2 / 4, reduced)


def _wide_error(problem: Problem, delta: np.ndarray) -> np.ndarray:
    g, gh, h = problem[:3]
    unlearned = 0.0 if g.linear else h.linear
    return (g.reduced(1.0) + h.reduced(1.0) + unlearned) / 2 - gh.reduced(delta)


def _wide(problem: Problem, a: np.ndarray) -> tuple[np.ndarray, ...]:
    """The energy, the entropy, ε_g and Δ = tanh a, at K = ∞."""
    error = _wide_error(problem, np.tanh(a))
    return error + problem.noise / 2, -np.log(np.cosh(a)), error, np.tanh(a)


def _finite(
    problem: Problem, a: np.ndarray, total: np.ndarray, log_bracket: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The same from Δ/√(1 − C) = tanh a, R + (K−1)S, and the entropy's first term."""
    (g, gh, h), K = problem[:3], problem.K
    norm = np.exp(log_bracket) + total**2  # 1 + (K−1)C
    C = np.where(norm.real < K, (norm - 1) / (K - 1), np.nan)
    delta = np.tanh(a) * np.sqrt(1 - C)
    S = (total - delta) / K
    error = (g.linear * norm + h.linear + g.reduced(1.0) + h.reduced(1.0)) / 2 - gh.linear * total
    error = error - gh.reduced(S + delta) + (K - 1) * (g.reduced(C) / 2 - gh.reduced(S))
    entropy = (log_bracket + (K - 1) * (np.log(1 - C) - 2 * np.log(np.cosh(a)))) / (2 * K)
    return error + problem.noise / 2, entropy, error, delta


def _replica(problem: Problem, a: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """The same at β > 0, with 1 − q = (1 − Δ²) exp(−y)."""
    g, rest = problem.student, np.exp(-y) / np.cosh(a) ** 2
    error, fluctuation = _wide_error(problem, np.tanh(a)), g.reduced(1.0) - g.reduced(1 - rest)
    chi, W = 1 + problem.beta * fluctuation, 2 * error - fluctuation + problem.noise
    energy = (np.log(chi) / problem.beta + W / chi) / 2
    return energy, (np.log(rest) + np.exp(y) - 1) / 2, error, np.tanh(a) + 0 * y


def _height(terms: Function, alpha: np.ndarray, x: np.ndarray) -> np.ndarray:
    energy, entropy = terms(*np.moveaxis(x, -1, 0))[:2]
    return alpha * energy - entropy


def _derivatives(terms: Function, alpha: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, ...]:
    units, step = np.eye(x.shape[-1]), 1e-7
    around = x[:, None] + step * np.vstack([0 * units[0], units])
    slopes = _height(terms, alpha[:, None, None], around[:, :, None] + 1e-30j * units).imag / 1e-30
    hessian = (slopes[:, 1:] - slopes[:, :1]) / step
    return np.nan_to_num(slopes[:, 0]), np.nan_to_num(hessian + hessian.mT) / 2


def _polish(terms: Function, alpha: np.ndarray, x: np.ndarray, *, downhill: bool) -> np.ndarray:
    """Newton's method from each row of x. Without `downhill`, NaN where it does not settle."""
    running, shares = np.arange(len(x)), 0.25 ** np.arange(8)
    for _ in range(_MOST_STEPS):
        slope, hessian = _derivatives(terms, alpha[running], x[running])
        bends, axes = np.linalg.eigh(hessian)
        bends = (abs(bends) + 1e-12) * (1 if downhill else np.where(bends < 0, -1, 1))
        step = -np.einsum("nij,nj,nkj,nk->ni", axes, 1 / bends, axes, slope)
        length = abs(step).max(axis=1)
        step /= np.maximum(length, 1)[:, None]
        if downhill:
            trials = x[running, None] + shares[:, None] * step[:, None]
            heights = np.nan_to_num(_height(terms, alpha[running, None], trials), nan=np.inf)
            step *= np.where(length < 1e-5, 1, shares[heights.argmin(axis=1)])[:, None]
        x[running] += step
        if not len(running := running[length > 1e-9]):
            break
    if not downhill:
        x[running] = np.nan
    return x


def _starts(problem: Problem, terms: Function, alpha: np.ndarray) -> np.ndarray:
    """For each α, the grid's best point at Δ = 0 and in each strip."""
    count = 4 * _STRIPS if math.inf > problem.K else 20 * _STRIPS
    a = np.append(0.0, np.sinh(np.linspace(-2.7, 2.7, count) * 2) / 15)[:, None]
    if problem.beta:
        others = [np.append(0.0, np.geomspace(1e-5, 15, 120))]
    elif math.inf > problem.K:
        reach = math.sqrt(problem.K) * np.sin(np.linspace(-1.5, 1.5, 21))
        learned = problem.cross.linear / (problem.student.linear or 1.0)
        totals = np.concatenate([reach, np.linspace(-1.2, 1.2, 13), [learned]])
        others = [m.ravel() for m in np.meshgrid(totals, np.linspace(-13, 1, 29))]
    else:
        others = []
    grid = np.stack(np.broadcast_arrays(a, *others), axis=-1)
    energy, entropy = (np.nan_to_num(t, nan=1e100) for t in terms(*np.moveaxis(grid, -1, 0))[:2])
    heights = alpha[:, None, None] * energy - np.minimum(entropy, 1e50)
    inner = heights.argmax(axis=2) if problem.beta else heights.argmin(axis=2)
    profile = np.take_along_axis(heights, inner[..., None], 2)[:, 1:, 0]
    first = 1 + np.arange(_STRIPS) * (count // _STRIPS)
    rows = np.pad(first + profile.reshape(len(alpha), _STRIPS, -1).argmin(axis=2), ((0, 0), (1, 0)))
    return grid[rows, np.take_along_axis(inner, rows, 1)]


@np.errstate(all="ignore")
def equilibrium(problem: Problem, alpha: np.ndarray, *, settle: bool = False) -> Equilibrium:
    """The global minimum of βf/K at each α, for K ≥ 2. At β > 0, of its maximum over q.

    At large K, rounding in βf can stop a descent early. `settle` adds steps that use slopes alone.
    """
    form = _replica if problem.beta else _finite if math.inf > problem.K else _wide
    terms = partial(form, problem)
    starts = _starts(problem, terms, alpha)
    rows = alpha.repeat(starts.shape[1]), starts.reshape(-1, starts.shape[2])
    x = _polish(terms, *rows, downhill=not problem.beta).reshape(starts.shape)
    heights = _height(terms, alpha[:, None], x)
    if problem.beta:
        y = np.append(0.0, np.geomspace(1e-5, 15, 200))
        energy, entropy = terms(x[..., :1], y)[:2]
        top = (alpha[:, None, None] * energy - entropy).max(axis=2)
        is_maximum = (heights >= top - 1e-10 * (1 + abs(top))) & (x[..., 1] > -1e-9)
        heights = np.where(is_maximum, heights, np.nan)
    best = np.arange(len(alpha)), np.nan_to_num(heights, nan=np.inf).argmin(axis=1)
    x = x[best]
    if settle:
        x = _polish(terms, alpha, x, downhill=False)
    return Equilibrium(_height(terms, alpha, x), *terms(*x.T)[2:])
