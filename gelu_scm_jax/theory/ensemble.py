"""A model with K = M as the formulas of the site-symmetric ansatz see it."""

import math
from dataclasses import dataclass, replace

import jax
import numpy as np
from jaxtyping import Float

from gelu_scm_jax.kernels import KernelTable
from gelu_scm_jax.numerics.arrays import Array
from gelu_scm_jax.support.tracing import is_traced
from gelu_scm_jax.theory.model import Committee, is_high_temperature, kernel_table
from gelu_scm_jax.theory.scope import require_ansatz, require_plain, require_solvable_temperature


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Ensemble:
    """A model with K = M as the formulas see it, or a batch of them."""

    table: KernelTable
    K: Float[Array, "*batch"]
    beta: Float[Array, "*batch"] | None  # None at high temperature
    noise_variance: Float[Array, "*batch"]


def ensemble_of(model: Committee) -> Ensemble:
    """For calls that rest on the ansatz. Bad traced values make the table invalid."""
    require_ansatz(model)
    require_plain(model, "This call", "search")
    require_solvable_temperature(model.K, model.beta)
    table = kernel_table(model)
    K, beta, noise = (
        value if is_traced(value) else np.asarray(value, float)
        for value in (model.K, model.beta, model.noise_variance)
    )
    valid = table.valid & (K >= 1) & (noise >= 0) & (noise < math.inf)
    if model.M is not None:
        valid &= model.M == K
    if not is_high_temperature(model):
        valid &= (math.inf == K) & (beta >= 0) & (beta < math.inf)
    beta = None if is_high_temperature(model) else beta * 1.0
    return Ensemble(replace(table, valid=valid), K * 1.0, beta, noise * 1.0)
