"""α as a function of Δ, along the branch with Δ ≠ 0."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from gelu_scm_jax.numerics.roots import bracketed_root, derivative
from gelu_scm_jax.solvers.symmetric.branch import Branch
from gelu_scm_jax.solvers.symmetric.implicit import implicit
from gelu_scm_jax.solvers.symmetric.onset import bifurcation_temperature, reciprocal, worst
from gelu_scm_jax.support.codes import Status
from gelu_scm_jax.theory.landscape import Landscape


def find_alpha(landscape: Landscape, branch: Branch, delta: Array) -> tuple[Array, Array]:
    """α and its Status, for values of Δ on the landscape's side. Absent values mean nothing."""
    arguments = landscape, branch, delta
    fixed = stop_gradient(arguments)
    reach = _excess(jnp.zeros_like(delta), *fixed)
    reached = (reach >= 0) & (landscape.side * delta >= 0)
    start = jnp.sqrt(jnp.clip(reach / (reach + jnp.abs(fixed[2])), 0, 1))
    z = bracketed_root(lambda z: _excess(z, *fixed), 0.0, 1.0, start, False, reached & (reach > 0))
    z = implicit(_response, jnp.where(reached & (z > 0), z, 0.5), arguments)

    # Near Δ = 0 the table is anchored at α_d, which is known to more digits.
    at_zero = branch(jnp.ones(()))
    temperature = branch(z).temperature
    anchored = (
        temperature
        - at_zero.temperature
        + bifurcation_temperature(landscape, at_zero.x, branch.reach == 1)
    )
    temperature = jnp.where((z > 0.9) & (branch.reach == 1), anchored, temperature)
    alpha = reciprocal(landscape, jnp.where(reach == 0, 0.0, temperature))
    exists = jnp.where(
        landscape.specializes, reached & (alpha > 0), (landscape.size > 1) & (delta == 0)
    )
    # Where 1/α all but vanishes near Δ = 0, the table's rounding is a visible part of it.
    faint = (z > 0.9) & (delta != 0) & (temperature < 1e-8 * landscape.table.nonlinear_variance)
    rough = faint | branch.is_rough(branch.fields.panel(z))
    status = jnp.where(exists, Status.OK, Status.ABSENT)
    status = jnp.where(exists & (~branch.resolved | rough), Status.INACCURATE, status)
    followed = (branch.reach == 1) | (reached & (z < branch.reach))
    status = jnp.where(followed, status, Status.FAILED)
    status = worst(jnp.where(jnp.isnan(delta), Status.ABSENT, status), landscape.table.status)
    return alpha * jnp.where(status < Status.INVALID, 1.0, jnp.nan), status


def _excess(z: Array, landscape: Landscape, branch: Branch, delta: Array) -> Array:
    """By how much |Δ| at z exceeds the wanted one."""
    return landscape.side * (landscape.delta(branch(z).x) - delta)


def _response(z: Array, arguments: Any, tangents: Any) -> Array:
    force = jax.jvp(lambda *moved: _excess(z, *moved), arguments, tangents)[1]
    return -force / derivative(lambda z: _excess(z, *arguments))(z)
