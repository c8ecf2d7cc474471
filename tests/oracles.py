"""The reference tables, and the theory written plainly, to test the package against."""

import csv
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from gelu_scm_jax.results.status import grade


def reference(name):
    with (Path(__file__).parent / "reference" / f"{name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    text = ("activation", "branch")
    return [{key: v if key in text else float(v) for key, v in row.items()} for row in rows]


def status_of(table):
    return grade(valid=table.valid, accurate=table.accurate)


def row_id(row):
    return "-".join(
        f"{row[key]}" for key in ("activation", "K", "beta", "alpha", "branch") if key in row
    )


def gelu_kernel(c, gamma=1.0):
    q, c = gamma**2, gamma**2 * c
    p = (1 + q) ** 2
    d = p - c**2
    return (
        c / 4
        + (c * np.arcsin(c / np.sqrt(p)) + (c**2 + q * q * d) / (p * np.sqrt(d))) / (2 * np.pi)
    ) / q


def plain_error(k, K, R, S, C):
    return k(1.0) - k(R) + (K - 1) * (k(C) / 2 + k(0.0) / 2 - k(S))


def plain_free_energy(k, K, alpha, R, S, C):
    entropy = np.log(1 + (K - 1) * C - (R + (K - 1) * S) ** 2) + (K - 1) * np.log(
        1 - C - (R - S) ** 2
    )
    return alpha * K * plain_error(k, K, R, S, C) - entropy / 2


def lowest_free_energy(k, K, alpha):
    """The global minimum of βf by brute force: a grid over the domain, and then simplices."""

    def value(a, b, c):
        C = -1 / (K - 1) + (1 + 1 / (K - 1)) * np.sin(c) ** 2
        with np.errstate(all="ignore"):
            delta, total = np.sin(a) * np.sqrt(1 - C), np.sin(b) * np.sqrt(1 + (K - 1) * C)
            S = (total - delta) / K
            result = plain_free_energy(k, K, alpha, delta + S, S, C)
        return np.where(np.isfinite(result), result, 1e9)

    angles = np.linspace(0, np.pi / 2, 61)
    found = []
    for part in np.split(angles[:-1], 4):
        grid = np.meshgrid(part, angles, angles, indexing="ij")
        best = value(*grid).argmin()
        start = [axis.flat[best] for axis in grid]
        options = {"xatol": 1e-7, "fatol": 1e-11}
        found.append(
            minimize(lambda x: float(value(*x)), start, method="Nelder-Mead", options=options).fun
        )
    return min(found)


def hermite_sum(x, weights):
    """The activation whose kernel is Σ weights[n]² cⁿ."""
    previous, current, total = 0.0, jnp.ones_like(x), 0.0
    for n, weight in enumerate(weights):
        total += weight * current
        previous, current = current, (x * current - np.sqrt(n) * previous) / np.sqrt(n + 1)
    return total


def bare_gelu(x, gamma):
    return x * jax.scipy.stats.norm.cdf(gamma * x)


def wavy_gelu(x):
    return bare_gelu(x, 1.0) + 0.5 * jnp.cos(3 * x)


def central_difference(function, x, step=1e-3):
    """The Jacobian to fourth order, with the arguments along the last axis."""

    def along(e):
        near, far = (
            np.subtract(function(x + h * e), function(x - h * e)) for h in (step, 2 * step)
        )
        return (8 * near - far) / (12 * step)

    return np.stack([along(e) for e in np.eye(len(x))], axis=-1)
