"""Newton's method in the overlaps: it polishes minima, finds saddles, and tells them apart."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gelu_scm_jax.kernels import KernelTable
from gelu_scm_jax.numerics.newton import Attempt, newton
from gelu_scm_jax.solvers.general.space import Surface, overlap_error
from gelu_scm_jax.theory import matrix
from gelu_scm_jax.theory.matrix import pack, unpack
from gelu_scm_jax.theory.networks import Student
from gelu_scm_jax.theory.problem import Shape, plain_problem

GRADIENT_TOLERANCE = 1e-9
_EPSILON = np.finfo(float).eps
_MOST_STEPS = 100
# After a step the damping falls by the first factor. Once it exceeds every eigenvalue by the
# second, the step is a very short one along the gradient, and there is nothing left to try.
_RELIEF, _OVERDAMPED = 10, 100


@dataclass(frozen=True)
class Evaluation:
    """Overlaps, with βf and its gradient there. Outside the domain those are NaN."""

    overlaps: np.ndarray
    value: float
    gradient: np.ndarray
    eps_g: float
    energy_curvature: np.ndarray

    @property
    def gradient_norm(self) -> float:
        return float(np.abs(self.gradient).max())

    @property
    def converged(self) -> bool:
        # The margin leaves room for the rounding of another way to evaluate the gradient.
        return self.gradient_norm < GRADIENT_TOLERANCE / 2


def evaluate(surface: Surface, overlaps: np.ndarray) -> Evaluation:
    results = _derivatives(overlaps, surface.table, surface.alpha, surface.shape)
    value, gradient, eps_g, curvature = map(np.asarray, results)
    return Evaluation(overlaps, float(value), gradient, float(eps_g), curvature)


def hessian(surface: Surface, point: Evaluation) -> np.ndarray:
    """The Hessian of βf in the overlaps.

    These are entries G_ab of the Gram matrix of all weights, and s = ½ ln det G. With B = G⁻¹ its
    second derivatives are −(B_ac B_bd + B_ad B_bc), at a hundredth of the cost of autodiff.
    """
    K, M = surface.shape
    R, Q = unpack(point.overlaps, (K, M))
    # Inverting G whole would spread rounding from the stiff directions into the soft ones.
    variances, axes = np.linalg.eigh(Q - R @ R.T)
    root = (axes / np.sqrt(np.maximum(variances, _EPSILON))).T @ np.hstack([np.eye(K), -R])
    B = root.T @ root + np.diag(np.arange(K + M) >= K)
    units = np.indices((K, K + M))
    a, b = pack(units[..., K:], units[..., :K])
    return B[a][:, a] * B[b][:, b] + B[a][:, b] * B[b][:, a] + np.diag(point.energy_curvature)


def _modes(surface: Surface, point: Evaluation) -> tuple[np.ndarray, np.ndarray]:
    # NumPy's eigh starts threads even for small matrices, and on a busy machine waits for them.
    from scipy.linalg import eigh

    return eigh(hessian(surface, point), driver="evr")


@partial(jax.jit, static_argnames="shape")
def _derivatives(
    overlaps: Array, table: KernelTable, alpha: Array, shape: Shape
) -> tuple[Array, ...]:
    error = jax.value_and_grad(partial(overlap_error, table=table, shape=shape))
    # Each term of ε_g holds one overlap, so its Hessian is a diagonal, which one product gives.
    (eps_g, slope), (_, curvature) = jax.jvp(error, (overlaps,), (jnp.ones_like(overlaps),))
    entropy, push = jax.value_and_grad(
        lambda x: matrix.entropy(plain_problem(table, shape), Student(*unpack(x, shape)))
    )(overlaps)
    examples = alpha * shape[0]
    return examples * eps_g - entropy, examples * slope - push, eps_g, examples * curvature


def zero_threshold(eigenvalues: np.ndarray) -> float:
    """Eigenvalues below this in size cannot be told from 0, given the polish and rounding."""
    return 100 * GRADIENT_TOLERANCE + 10 * _EPSILON * np.abs(eigenvalues).max()


class _Progress(NamedTuple):
    point: Evaluation
    damping: float
    settled: bool
    stuck: bool = False


def polish(surface: Surface, point: Evaluation, *, downhill: bool) -> Evaluation | None:
    """The stationary point that damped Newton steps reach, or None.

    Downhill, the steps use the size of each eigenvalue, and so move away from saddles.
    """
    end = newton(
        np,
        partial(_linearize, surface, downhill),
        lambda state: not (state.settled or state.stuck),
        _Progress(point, 0.0, point.converged),
        most_steps=_MOST_STEPS,
        shortest=0.0,
    )
    return end.point if end.settled else None


def _linearize(surface: Surface, downhill: bool, state: _Progress) -> Attempt[_Progress]:
    """A share of the step is had by damping, which shortens it in the soft directions first."""
    point = state.point
    if not np.isfinite(point.value + point.energy_curvature.sum()):
        return lambda share: (state._replace(stuck=True), True)
    eigenvalues, vectors = _modes(surface, point)
    least = max(state.damping / _RELIEF, zero_threshold(eigenvalues))

    def attempt(share: float) -> tuple[_Progress, bool]:
        damping, better = least / share, None
        if damping < _OVERDAMPED * np.abs(eigenvalues).max():
            if downhill:
                gains = 1 / (np.abs(eigenvalues) + damping)
            else:
                gains = eigenvalues / (eigenvalues**2 + damping**2)
            if (better := _improve(surface, point, vectors, gains, downhill)) is None:
                return state, False
        stalled = better is None or better.gradient_norm > point.gradient_norm / 2
        if stalled and _is_at_rounding(surface, point, eigenvalues, vectors):
            return state._replace(settled=True), True
        if better is None:
            return state._replace(stuck=True), True
        return _Progress(better, damping, better.converged), True

    return attempt


def _is_at_rounding(
    surface: Surface, point: Evaluation, eigenvalues: np.ndarray, vectors: np.ndarray
) -> bool:
    """At large α, the last bit of an overlap moves the gradient by more than the tolerance."""
    sizes = np.maximum(np.abs(eigenvalues), zero_threshold(eigenvalues))
    # Stiff directions must not hide a gradient that is real in a soft one.
    gain = np.sum((point.gradient @ vectors) ** 2 / sizes)
    floor = max(GRADIENT_TOLERANCE, 8 * _EPSILON * sizes.max())
    return point.gradient_norm < floor and gain < 1e-3 * surface.rounding


def _improve(
    surface: Surface, point: Evaluation, vectors: np.ndarray, gains: np.ndarray, downhill: bool
) -> Evaluation | None:
    """One step, and if need be corrections that bring it back to the floor of a curved valley."""
    trial = point
    for _ in range(4):
        trial = evaluate(surface, trial.overlaps - vectors @ (gains * (trial.gradient @ vectors)))
        if not np.isfinite(trial.value):
            return None
        change = trial.value - point.value
        if downhill and abs(change) > surface.rounding:
            if change < 0:
                return trial
        elif trial.gradient @ trial.gradient < point.gradient @ point.gradient:
            return trial
    return None


def way_down(surface: Surface, point: Evaluation, rng: np.random.Generator) -> np.ndarray | None:
    """Lower overlaps near a stationary point, along a random mix of its unstable modes, or None.

    A point without such modes is probed along its zero modes, where βf may fall at a higher order.
    """
    eigenvalues, vectors = _modes(surface, point)
    threshold = zero_threshold(eigenvalues)
    unstable = eigenvalues[0] < -threshold
    modes = vectors[:, eigenvalues < (-threshold if unstable else threshold)]
    direction = modes @ rng.standard_normal(modes.shape[1])
    direction /= np.linalg.norm(direction)
    lengths = 0.05 / 2.0 ** np.arange(30) if unstable else [0.02, -0.02]
    for length in lengths:
        moved = evaluate(surface, point.overlaps + length * direction)
        if unstable and moved.value < point.value + surface.rounding:
            return moved.overlaps
        # A straight line soon climbs out of a curved valley, so the probe settles first.
        settled = None if unstable else polish(surface, moved, downhill=True)
        if settled is not None and settled.value < point.value - surface.resolution:
            return settled.overlaps
    return None
