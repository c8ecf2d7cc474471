"""States and transitions of the site-symmetric ansatz."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gelu_scm_jax.kernels.api import INACCURACY_ADVICE
from gelu_scm_jax.results.records import BRANCHES, State, Transition
from gelu_scm_jax.solvers.symmetric.core import alpha_of, mirrored, states_of, transition_of
from gelu_scm_jax.support.checks import is_traced, numbers
from gelu_scm_jax.support.codes import Status
from gelu_scm_jax.support.errors import InputError, choose, warn
from gelu_scm_jax.theory.model import Committee, build_landscape

MAX_VALUES = 10**7


def solve(model: Committee, alpha: ArrayLike, branch: str = "equilibrium") -> State:
    """The state on a branch, at one α or at an array of them.

    `branch` is `equilibrium`, `unspecialized`, `specialized`, `antispecialized` or `barrier`.
    Where it does not exist, the status is `absent` and the numbers are NaN.
    """
    branch = choose(branch, BRANCHES, "branch")
    alpha = _array("alpha", alpha, low=0)
    state = states_of(build_landscape(model), alpha, branch)
    report(state.status, state.replica_symmetry_in_doubt)
    return state


def transition(model: Committee) -> Transition:
    """The equilibrium's first departure from Δ = 0, found globally."""
    result = transition_of(build_landscape(model))
    report(result.status, result.replica_symmetry_in_doubt)
    return result


def alpha_of_delta(model: Committee, delta: ArrayLike) -> Array:
    """The α at which a state with this Δ is stationary; at K = ∞, Δ / ((1 − Δ²) k̃′(Δ)).

    At Δ = 0 it is the limit α_d. It is NaN where no α > 0 has such a state.
    """
    delta = _array("delta", delta, missing=True)
    landscape = build_landscape(model)
    if not is_traced(model.K) and model.K == 1:
        raise InputError("Δ = R − S has no meaning at K = 1; use solve for R.")
    above, below = alpha_of(landscape, delta), alpha_of(mirrored(landscape), delta)
    alpha, status = (jnp.where(delta < 0, *pair) for pair in zip(below, above, strict=True))
    report(status, False)
    return alpha * jnp.where(status == Status.ABSENT, jnp.nan, 1.0)


def _array(name: str, value: Any, **limits: Any) -> Any:
    checked = numbers(name, value, **limits)
    if np.size(checked) > MAX_VALUES:
        raise InputError(f"{name} may hold {MAX_VALUES:,} values here; use scan for more.")
    return checked if is_traced(checked) else np.asarray(checked)


def report(status: Any, in_doubt: Any, kind: str = "result") -> None:
    """Warn of concrete results that failed, are inaccurate or may break replica symmetry."""
    if is_traced((status, in_doubt)):
        return
    status = np.asarray(status)
    counts = np.bincount(status.ravel(), minlength=len(Status))
    report_counts(counts, int(np.sum(np.asarray(in_doubt))), kind)


def report_counts(counts: np.ndarray, in_doubt: int, kind: str = "result") -> None:
    def some(count: int) -> str:
        return f"The {kind}" if counts.sum() == 1 else f"{count:,} of {counts.sum():,} {kind}s"

    if count := counts[Status.FAILED]:
        warn(f"{some(count)} could not be computed (status failed, values NaN).")
    if count := counts[Status.INVALID]:
        warn(f"{some(count)} had an unusable activation or argument (status invalid, values NaN).")
    if count := counts[Status.INACCURATE]:
        warn(
            f"{some(count)} may be off by more than 1e-8, or not the lowest state of its kind "
            "(status inaccurate). The manual lists the solver's limits; if kernel_error is large, "
            f"{INACCURACY_ADVICE}."
        )
    if in_doubt:
        warn(f"{some(in_doubt)} may break replica symmetry: q leaves zero before Δ does.")
