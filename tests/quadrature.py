"""Kernels by plain two-dimensional quadrature in NumPy, sharing no code with the package."""

import numpy as np
from numpy.polynomial.legendre import leggauss

_NODES, _WEIGHTS = leggauss(14)
_GRID = np.arange(-13, 13.1, 0.5)


def _rule(cuts):
    """Gauss-Legendre between the cuts along the last axis, times the standard normal density."""
    cuts = np.sort(np.clip(cuts, _GRID[0], _GRID[-1]))
    half = np.diff(cuts)[..., None] / 2
    x = (cuts[..., :-1, None] + half * (1 + _NODES)).reshape(*cuts.shape[:-1], -1)
    return x, (half * _WEIGHTS).reshape(x.shape) * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


def graded(centers, finest):
    """Cuts that close in on the centers from both sides, down to the given distance."""
    steps = finest * 2.0 ** np.arange(np.log2(0.5 / finest))
    return np.add.outer(np.asarray(centers, float), np.concatenate([-steps, [0], steps])).ravel()


def reference_kernel(g, kinks, c, q1=1.0, q2=1.0):
    return reference_pair(g, kinks, g, kinks, c, q1, q2)


def reference_derivatives(g, kinks, c):
    """k′, k″ and k‴ at |c| ≤ 0.9, from the derivatives of the bivariate density p."""
    x, weights = _rule(np.unique(np.concatenate([_GRID, kinks])))
    weighted = weights * g(x)
    # ln p = −½ Σ± [ln(1 ± c) + s±/(1 ± c)] + const, with s± = (x ± y)²/2.
    plus, minus = np.add.outer(x, x) ** 2 / 2, np.subtract.outer(x, x) ** 2 / 2
    a, b = 1 / (1 + c), 1 / (1 - c)
    ratio = np.sqrt(a * b) * np.exp((plus * (1 - a) + minus * (1 - b)) / 2)
    first = (b - a + plus * a**2 - minus * b**2) / 2
    second = (a**2 + b**2) / 2 - plus * a**3 - minus * b**3
    third = b**3 - a**3 + 3 * plus * a**4 - 3 * minus * b**4
    factors = first, first**2 + second, first**3 + 3 * first * second + third
    return np.array([weighted @ (ratio * factor) @ weighted for factor in factors])


def reference_pair(g, g_kinks, h, h_kinks, c, q1, q2, b=0.0, d=0.0):
    """⟨g(√q1 u + b) h(√q2 v + d)⟩ with v = ρu + √(1 − ρ²) z, split wherever u or v meets a kink."""
    s1, s2 = np.sqrt(q1), np.sqrt(q2)
    first = (np.asarray(g_kinks) - b) / s1 if q1 else np.zeros(0)
    second = (np.asarray(h_kinks) - d) / s2 if q2 else np.zeros(0)
    rho = np.clip(c / np.sqrt(q1 * q2), -1, 1) if c else 0.0
    spread = np.sqrt((1 - rho) * (1 + rho))
    crossings = second / rho if rho else second
    # Averaging over z rounds each kink off on the scale of the spread.
    blurred = graded(crossings, spread) if spread and len(second) < 20 else crossings
    u, weights = _rule(np.unique(np.concatenate([_GRID, first, blurred])))
    if not spread:
        return weights @ (g(s1 * u + b) * h(s2 * rho * u + d))
    grid = np.broadcast_to(_GRID, (u.size, _GRID.size))
    z, inner = _rule(np.hstack([grid, (second - rho * u[:, None]) / spread]))
    averaged = (inner * h(s2 * (rho * u[:, None] + spread * z) + d)).sum(axis=1)
    return weights @ (g(s1 * u + b) * averaged)
