"""The fast path's entry points, where it is decided what runs in NumPy and what JAX traces.

A solution is located with no derivative attached, so even under a bare `jax.grad` that takes place
in NumPy. Only the few equations that hold at the solution are traced.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from gelu_scm_jax.numerics.arrays import (
    Array,
    batched_natively,
    blank_unless,
    in_numpy,
    namespace,
    remembered,
    run,
    stop_gradient,
)
from gelu_scm_jax.numerics.jacobians import in_reverse_mode
from gelu_scm_jax.results.records import State, Transition
from gelu_scm_jax.results.status import Status, doubted
from gelu_scm_jax.solvers.symmetric.branch import Branch, tabulate_branch
from gelu_scm_jax.solvers.symmetric.finite_temperature import FiniteTemperature
from gelu_scm_jax.solvers.symmetric.high_temperature import HighTemperature
from gelu_scm_jax.solvers.symmetric.inverse import find_alpha
from gelu_scm_jax.solvers.symmetric.landscape import Landscape
from gelu_scm_jax.solvers.symmetric.onset import (
    Landmarks,
    find_landmarks,
    find_transition,
    moving_values,
)
from gelu_scm_jax.solvers.symmetric.states import Choice, describe, find_states, locate
from gelu_scm_jax.support.compilation import Program
from gelu_scm_jax.support.tracing import is_traced
from gelu_scm_jax.theory.functions import per_unit
from gelu_scm_jax.theory.model import Ensemble

T = TypeVar("T")

# NumPy takes this many points at a time, which fit the processor's cache.
RUN = 2**12
# From here on NumPy would take seconds, which is what compiling takes once.
LONG = 2**20
# A state and a bound on it are each right to this share, and to the rounding of α k̃(1).
_FLIP_MARGIN, _FLIP_ROUNDING = 1e-9, 1e-14


class Survey(NamedTuple):
    """What all α of a model share."""

    branch: Branch
    landmarks: Landmarks
    transition: Transition


def landscape_of(ensemble: Ensemble, side: float = 1.0) -> Landscape:
    kind = HighTemperature if ensemble.beta is None else FiniteTemperature
    return kind(**vars(ensemble), side=np.full(np.shape(ensemble.K), side))


def survey(landscape: Landscape) -> Survey:
    branch = tabulate_branch(landscape)
    landmarks = find_landmarks(branch)
    return Survey(branch, landmarks, find_transition(landscape, branch, landmarks))


_traced_survey = jax.jit(batched_natively(survey))
_concrete_survey = remembered(partial(in_numpy, survey))


def _surveyed(landscape: Landscape) -> Survey:
    fixed = stop_gradient(landscape)
    return (_traced_survey if is_traced(fixed) else _concrete_survey)(fixed)


def transition_of(ensemble: Ensemble) -> Transition:
    landscape = landscape_of(ensemble)
    _, landmarks, found = _surveyed(landscape)
    if not is_traced(landscape):
        return found
    moving = in_reverse_mode(moving_values, (landscape, landmarks))._asdict()
    known = {name: getattr(found, name) == getattr(found, name) for name in moving}
    return replace(found, **{name: moving[name] * blank_unless(known[name]) for name in moving})


def alpha_of(ensemble: Ensemble, delta: Array, side: float) -> tuple[Array, Array]:
    """α and its Status, for values of Δ on one side."""
    landscape = landscape_of(ensemble, side)
    return _elementwise(
        partial(run, find_alpha), (landscape, _surveyed(landscape).branch), delta, RUN
    )


def states_of(ensemble: Ensemble, alpha: Array, name: str) -> State:
    """The states on the named branch."""
    landscape = landscape_of(ensemble, -1.0 if name == "antispecialized" else 1.0)
    found = _surveyed(landscape)
    shared = landscape, found.branch, choose_pieces(found.branch, found.transition, name)
    if np.size(alpha) >= LONG and not is_traced((landscape, alpha)):
        state = _elementwise(_compiled_states, shared, alpha, 8 * RUN)
    else:
        state = _elementwise(_states, shared, alpha, RUN)
    if name == "antispecialized" and ensemble.beta is None:
        undercut = run(_is_undercut, *stop_gradient((ensemble, alpha, state)))
        return replace(state, status=doubted(state.status, undercut))
    return state


def _states(landscape: Landscape, branch: Branch, choice: Choice, alpha: Array) -> State:
    located = run(locate, *stop_gradient((landscape, branch, choice, alpha)))
    return run(describe, landscape, choice, alpha, located)


_compiled_states = Program(find_states, name="states")


def _elementwise(function: Callable[..., T], shared: tuple, values: Array, length: int) -> T:
    """function(*shared, values), for concrete values in runs of one length."""
    if np.size(values) <= length or is_traced((shared, values)):
        return function(*shared, values)
    runs = np.resize(values, (-(-values.size // length), length))

    def joined(*parts: Array) -> Array:
        return np.concatenate(parts)[: values.size].reshape(values.shape)

    return jax.tree.map(joined, *(function(*shared, each) for each in runs))


def choose_pieces(branch: Branch, transition: Transition, name: str) -> Choice:
    xp = namespace(branch)
    threshold = xp.asarray(np.inf if name == "unspecialized" else 0.0)
    # A table that ends on an unstable piece still holds the stable one before it.
    enough = (branch.reach == 1) | ((name == "specialized") & branch.starts_unstable)
    trusted = (branch.resolved & enough) | (name == "unspecialized")
    if name == "equilibrium":
        threshold, trusted = transition.alpha_c, transition.status == Status.OK
    # Stable and unstable pieces alternate, and the antispecialized state may be either.
    first, stride = int(name == "barrier"), 1 if name == "antispecialized" else 2
    return Choice(threshold, np.asarray(first), np.asarray(stride), trusted)


def _is_undercut(ensemble: Ensemble, alpha: Array, state: State) -> Array:
    """A nearly even activation can have lower states with Δ < 0: specialized units, flipped."""
    R = state.delta / (1 - state.C) ** 0.5
    bound = per_unit(ensemble, alpha, R, 0 * R, 0 * R, None)
    rounding = _FLIP_MARGIN + _FLIP_ROUNDING * alpha * ensemble.table.nonlinear_variance
    return bound < state.free_energy_per_unit * (1 - _FLIP_MARGIN) - rounding
