"""βf/K as a function of Δ alone: the ansatz's free energy, minimized over S and C.

The unknowns are r = R + (K−1)S and ln a, with a = 1 + (K−1)C − r². They stay resolved as K grows.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gelu_scm_jax.kernels import KernelTable
from gelu_scm_jax.results.records import Record
from gelu_scm_jax.support.checks import is_traced, number
from gelu_scm_jax.support.errors import InputError, warn
from gelu_scm_jax.theory.matrix import noise_energy, require_high_temperature
from gelu_scm_jax.theory.model import Committee, kernel_table, require_matched
from gelu_scm_jax.theory.symmetric import Overlaps, entropy_per_unit, error

POINTS = 241
# Stands in for K = ∞, from which it differs by ln K / K.
_WIDEST = 1e17
_MOST_STEPS = 200


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Record):
    """βf/K on a grid of Δ (of R at K = 1), and at the stationary points between."""

    delta: np.ndarray
    values: np.ndarray
    stationary_delta: np.ndarray
    stationary_values: np.ndarray
    is_minimum: np.ndarray


def free_energy_profile(model: Committee, alpha: float) -> Profile:
    """The profile at one α. One compilation serves every activation, K and α."""
    if is_traced(model):
        raise InputError("A profile cannot be traced; call it outside jit, vmap and grad.")
    table = kernel_table(model)
    require_matched(model)
    require_high_temperature(model, "A profile")
    alpha = number("alpha", alpha, low=0)
    K = float(min(model.K, _WIDEST))
    edge = np.sqrt(K / (K - 1)) if K > 1 else 1.0

    # Dense near Δ = 0, for weak transitions, and near the edges, for large α.
    position = np.arange(-(POINTS // 2), POINTS // 2 + 1) / (POINTS // 2 + 0.1)
    delta = edge * np.sign(position) * np.sin(np.pi / 2 * position) ** 2
    values, slopes = _minimize(table, K, alpha, delta)
    if np.isnan(values).any():
        warn(f"The profile at alpha = {alpha:g} has gaps, where its minimization failed.")

    # The slope at Δ = 0 is rounding, unless K = 1, so its two neighbors bracket that point.
    usable = np.flatnonzero(np.isfinite(slopes) & (delta != 0))
    turns = np.flatnonzero(np.diff(slopes[usable] > 0))
    left, right = usable[turns], usable[turns + 1]
    low, high = delta[left], delta[right]
    is_minimum = slopes[right] > 0
    if K > 1:
        low[low * high < 0] = high[low * high < 0] = 0.0
    roots, root_values, smooth = _refine(table, K, alpha, low, high, is_minimum)
    noise = noise_energy(model, alpha, 1)
    return Profile(
        delta, values + noise, roots[smooth], root_values[smooth] + noise, is_minimum[smooth]
    )


def _refine(
    table: KernelTable,
    K: float,
    alpha: float,
    low: np.ndarray,
    high: np.ndarray,
    rising: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The zeros of the slope in the brackets, βf/K there, and whether they are zeros at all."""
    count = len(low)
    if count == 0:
        return low, low, rising
    rows, jumps = np.arange(count), []
    for _ in range(3):
        # All brackets are subdivided in one call of the compiled size.
        grid = np.linspace(low, high, max(POINTS // count, 3), axis=1)
        results = _minimize(table, K, alpha, np.resize(grid, max(POINTS, grid.size)))
        values, slopes = (result[: grid.size].reshape(grid.shape) for result in results)
        right = np.maximum(((slopes > 0) == rising[:, None]).argmax(axis=1), 1)
        low, high = grid[rows, right - 1], grid[rows, right]
        before, after = slopes[rows, right - 1], slopes[rows, right]
        jumps.append(np.abs(after - before))
    share = np.clip(before / np.where(before == after, 1.0, before - after), 0, 1)
    # Where the minimum over S and C changes branch, the slope jumps across 0 however close we look.
    smooth = jumps[-1] <= jumps[0] / 2 + 1e-9
    return low + share * (high - low), values[rows, right], smooth


def _minimize(
    table: KernelTable, K: float, alpha: float, delta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest βf/K at each Δ, and its slope, by damped Newton steps from three starts."""
    room = K - (K - 1) * delta**2
    reach = np.minimum(1.0, 0.9 * np.sqrt(room))
    # Even activations have minima at S = 0 and on both sides of it.
    r = np.stack([reach, np.clip(delta, -reach, reach), -reach])
    log_a = -np.log(2 * K / (room - r**2) + alpha * K * float(table.a1))
    point = np.stack([np.broadcast_to(delta, r.shape), r, log_a], axis=-1)
    step, length = np.zeros_like(point), np.ones(r.shape)
    value, slope, gain = np.full((3, *r.shape), np.inf)
    for _ in range(_MOST_STEPS):
        trial = point + length[..., None] * step
        new_value, gradient, hessian = map(np.asarray, _derivatives(trial, table, K, alpha))
        with np.errstate(all="ignore"):
            better = (new_value <= value + 1e-15 * (1 + alpha)) & np.isfinite(hessian.sum((-1, -2)))
        point[better], value[better] = trial[better], new_value[better]
        slope[better] = gradient[better][:, 0]
        step[better, 1:] = _downhill(gradient[better][:, 1:], hessian[better][:, 1:, 1:])
        gain[better] = -np.sum(step[better] * gradient[better], axis=-1)
        length = np.where(better, np.minimum(4 * length, 1.0), length / 4)
        if ((gain < 1e-20 * (1 + alpha)) | (length < 1e-6)).all():
            break
    best = value.argmin(axis=0), np.arange(len(delta))
    converged = gain[best] < 1e-10 * (1 + alpha)
    return np.where(converged, value[best], np.nan), np.where(converged, slope[best], np.nan)


def _downhill(gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """Newton's steps, with each curvature taken by its size, and no longer than 2."""
    scales = np.sqrt(np.abs(np.diagonal(hessian, axis1=1, axis2=2))) + 1e-100
    curvatures, vectors = np.linalg.eigh(hessian / scales[:, :, None] / scales[:, None, :])
    along = np.einsum("nij,ni->nj", vectors, gradient / scales) / (np.abs(curvatures) + 1e-12)
    step = -np.einsum("nij,nj->ni", vectors, along) / scales
    return step / np.maximum(1.0, np.abs(step).max(axis=1, keepdims=True) / 2)


def _per_unit(point: Array, table: KernelTable, K: Array, alpha: Array) -> Array:
    delta, r, log_a = point
    r, log_a = (
        jnp.where(K > 1, r, delta),
        jnp.where(K > 1, log_a, jnp.log1p(-((delta * (K == 1)) ** 2))),
    )
    a = jnp.exp(log_a)
    S, C = (r - delta) / K, (a + r**2 - 1) / jnp.where(K > 1, K - 1, jnp.inf)
    at = Overlaps(delta + S, S, C, 1 - r, a, 1 - C - delta**2)
    jet = table.derivatives(jnp.stack(at[:3]))
    return alpha * error(table.a1, K, at, list(jet.reduced), list(jet.drop)) - entropy_per_unit(
        K, at
    )


@jax.jit
def _derivatives(points: Array, table: KernelTable, K: Array, alpha: Array) -> tuple[Array, ...]:
    def gradient(point: Array) -> tuple[Array, tuple[Array, Array]]:
        value, slopes = jax.value_and_grad(_per_unit)(point, table, K, alpha)
        return slopes, (value, slopes)

    hessian, (value, slopes) = jax.vmap(jax.vmap(jax.jacfwd(gradient, has_aux=True)))(points)
    return value, slopes, hessian
