"""Every branch of one model over α."""

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from gelu_scm_jax.results import variables
from gelu_scm_jax.results.provenance import attributes
from gelu_scm_jax.results.records import BRANCHES
from gelu_scm_jax.solvers.general.curves import mismatched_curve
from gelu_scm_jax.solvers.stability import is_stable
from gelu_scm_jax.solvers.symmetric.api import report
from gelu_scm_jax.solvers.symmetric.core import states_of, transition_of
from gelu_scm_jax.support.checks import axis, is_traced
from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.theory.model import (
    Committee,
    build_landscape,
    is_high_temperature,
    kernel_table,
    model_attributes,
)

if TYPE_CHECKING:
    import xarray as xr

MAX_ALPHAS = 10**6


def learning_curve(model: Committee, alpha: Any, *, key: jax.Array | int = 0) -> "xr.Dataset":
    """Every branch at each α, with dims (branch, alpha) and the fields of a State.

    At β = 0, `stable` says whether a state is a minimum in all directions. For K ≠ M the states
    come from a search with random starts drawn from `key`, and the branches are `equilibrium`,
    `ascending` and `descending`.
    """
    import xarray as xr

    if is_traced(model):
        raise InputError("learning_curve cannot be traced; use solve under jit, vmap and grad.")
    kernel_table(model)
    if model.M not in (None, model.K):
        return mismatched_curve(model, alpha, key)
    alpha = axis("alpha", alpha, low=0)
    if len(alpha) > MAX_ALPHAS:
        raise InputError(f"A learning curve takes {MAX_ALPHAS:,} values of alpha; scan takes more.")
    landscape = build_landscape(model)
    states = [states_of(landscape, alpha, branch) for branch in BRANCHES]
    values = {name: np.stack([getattr(s, name) for s in states]) for name in variables.STATE}
    if is_high_temperature(model):
        overlaps = (values[name] for name in "RSC")
        stable = is_stable(landscape.table, float(model.K), alpha, *overlaps)
        values["stable"] = np.asarray(stable) & values["stable_in_ansatz"]
    for branch, state in zip(BRANCHES, states, strict=True):
        # Far above its transition an unspecialized state may be in doubt, but is no longer used.
        in_doubt = branch == "equilibrium" and state.replica_symmetry_in_doubt
        report(state.status, in_doubt, f"{branch} state")
    onset = transition_of(landscape)
    return xr.Dataset(
        {
            **{
                name: (("branch", "alpha"), v, variables.legend(name)) for name, v in values.items()
            },
            **{
                name: ((), np.asarray(getattr(onset, name)), variables.legend(name))
                for name in variables.ONSET
            },
        },
        coords={"branch": list(BRANCHES), "alpha": alpha},
        attrs=attributes("learning_curve", **model_attributes(model)),
    )
