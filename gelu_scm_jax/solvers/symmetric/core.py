"""The compiled entry points. Each takes a Landscape, so one compilation serves every activation."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from gelu_scm_jax.results.records import State, Transition
from gelu_scm_jax.solvers.symmetric.branch import Branch, tabulate_branch
from gelu_scm_jax.solvers.symmetric.inverse import find_alpha
from gelu_scm_jax.solvers.symmetric.onset import find_transition
from gelu_scm_jax.solvers.symmetric.states import Choice, find_states
from gelu_scm_jax.solvers.symmetric.unspecialized import choose_where
from gelu_scm_jax.support.checks import is_traced
from gelu_scm_jax.support.codes import Status
from gelu_scm_jax.support.compilation import in_fixed_lengths, quick_jit
from gelu_scm_jax.theory.functions import per_unit
from gelu_scm_jax.theory.landscape import Landscape
from gelu_scm_jax.theory.symmetric import Symmetric

# Tabulating is compiled apart from reading, so that it is compiled once for all shapes of α.
branch_of = quick_jit(tabulate_branch)
_transition = quick_jit(find_transition)
_states = quick_jit(find_states)
_alpha = quick_jit(find_alpha)


def mirrored(landscape: Landscape) -> Landscape:
    return replace(landscape, side=np.asarray(-1.0))


def _frozen_unless_specializing(landscape: Landscape) -> Landscape:
    """Keeps the NaN derivatives of a branch that does not exist away from the parameters."""
    if not is_traced(landscape):
        return landscape
    # An invalid model keeps its NaN derivatives.
    live = landscape.specializes | (landscape.table.status >= Status.INVALID)
    return choose_where(live, landscape, stop_gradient(landscape))


def transition_of(landscape: Landscape) -> Transition:
    landscape = _frozen_unless_specializing(landscape)
    return _transition(landscape, branch_of(landscape))


def alpha_of(landscape: Landscape, delta: Any) -> tuple[Array, Array]:
    """α and its Status, for values of Δ on the landscape's side."""
    return in_fixed_lengths(partial(_alpha, landscape, branch_of(landscape)), delta, landscape)


def states_of(landscape: Landscape, alpha: Any, name: str) -> State:
    """The states on the named branch. Derivatives come from the equations, not from the table."""
    landscape = mirrored(landscape) if name == "antispecialized" else landscape
    fixed = stop_gradient(landscape) if is_traced(landscape) else landscape
    branch = branch_of(fixed)
    choice = choose_pieces(fixed, branch, name)

    def at(alpha: Any) -> State:
        state = _states(landscape, branch, alpha, choice)
        if name == "antispecialized" and isinstance(landscape, Symmetric):
            return replace(state, status=_checked_against_flips(landscape, alpha, state))
        return state

    return in_fixed_lengths(at, alpha, landscape)


@quick_jit
def _trust(branch: Branch, stable_only: bool) -> Array:
    # A table that ends on an unstable piece still holds the stable one before it.
    enough = (branch.reach == 1) | (stable_only & (branch.folds % 2 == 1))
    return jnp.where(branch.resolved & enough, Status.OK, Status.INACCURATE).astype(jnp.int8)


@quick_jit
def _checked_against_flips(landscape: Landscape, alpha: Array, state: State) -> Array:
    """A nearly even activation can have lower states with Δ < 0: specialized units, flipped."""
    landscape, alpha, state = stop_gradient((landscape, alpha, state))
    R = state.delta / jnp.sqrt(1 - state.C)
    bound = per_unit(landscape, alpha, R, jnp.zeros(()), jnp.zeros(()), None)
    rounding = 1e-9 + 1e-14 * alpha * landscape.table.nonlinear_variance
    undercut = bound < state.free_energy_per_unit * (1 - 1e-9) - rounding
    return jnp.where(undercut, np.int8(Status.INACCURATE), state.status)


def choose_pieces(landscape: Landscape, branch: Branch, name: str) -> Choice:
    threshold: Any = np.asarray(np.inf if name == "unspecialized" else 0.0)
    trust: Any = np.int8(Status.OK)
    if name == "equilibrium":
        onset = _transition(landscape, branch)
        threshold, trust = onset.alpha_c, onset.status
    elif name != "unspecialized":
        trust = _trust(branch, name == "specialized")
    # Stable and unstable pieces alternate, and the antispecialized state may be either.
    return Choice(threshold, int(name == "barrier"), 1 if name == "antispecialized" else 2, trust)
