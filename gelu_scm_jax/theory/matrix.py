"""The free energy of full overlap matrices, R (K × M) and Q (K × K), with no symmetry assumed."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from gelu_scm_jax.kernels import KernelTable
from gelu_scm_jax.numerics.arrays import blank_unless
from gelu_scm_jax.support.checks import numbers
from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.support.tracing import is_traced, lenient
from gelu_scm_jax.theory.model import Committee, kernel_table, warn_if_inaccurate
from gelu_scm_jax.theory.scope import require_high_temperature, require_plain

TeacherOverlaps = Float[Array, "K M"]
StudentOverlaps = Float[Array, "K K"]
Shape = tuple[int, int]

# Admits overlaps that were measured in float32.
_SLACK = 1e-6


def pack(R: Any, Q: Any) -> Any:
    """The independent overlaps, R_in and then Q_ik for i > k, as one vector.

    Here and in `unpack`, leading axes are kept, and NumPy's arrays stay NumPy's.
    """
    rows, columns = np.tril_indices(Q.shape[-1], -1)
    parts = [R.reshape(*R.shape[:-2], math.prod(R.shape[-2:])), Q[..., rows, columns]]
    return R.__array_namespace__().concatenate(parts, axis=-1)


def unpack(overlaps: Any, shape: Shape) -> tuple[Any, Any]:
    """R and Q from their vector."""
    K, M = shape
    rows, columns = np.tril_indices(K, -1)
    positions = np.zeros((K, K), dtype=int)
    positions[rows, columns] = positions[columns, rows] = K * M + np.arange(len(rows))
    R = overlaps[..., : K * M].reshape(*overlaps.shape[:-1], K, M)
    Q = overlaps.__array_namespace__().where(np.eye(K, dtype=bool), 1.0, overlaps[..., positions])
    return R, Q


def overlap_error(overlaps: Float[Array, " overlaps"], table: KernelTable, shape: Shape) -> Array:
    """ε_g = ½ [(M/K²) Σ k(Q_ik) + k(1) + (M−1) k(0) − (2/K) Σ k(R_in)].

    The kernel's constant a₀ cancels exactly, so it never enters.
    """
    K, M = shape
    weights = np.where(np.arange(len(overlaps)) < K * M, -1 / K, M / K**2)
    variance = table.a1 + table.nonlinear_variance
    return (1 + M / K) / 2 * variance + jnp.sum(
        weights * (table.a1 * overlaps + table.reduced(overlaps))
    )


def matrix_generalization_error(
    table: KernelTable, R: TeacherOverlaps, Q: StudentOverlaps
) -> Array:
    """ε_g of unit-length weights. The diagonal of Q is taken to be 1."""
    K, M = R.shape
    return overlap_error(pack(jnp.asarray(R), (Q + Q.T) / 2), table, (K, M))


def matrix_entropy(R: TeacherOverlaps, Q: StudentOverlaps) -> Array:
    """s = ½ ln det(Q − R Rᵀ), and NaN where no weights have these overlaps."""
    Q = jnp.where(np.eye(len(Q), dtype=bool), 1.0, Q)
    return jnp.sum(jnp.log(jnp.diagonal(jnp.linalg.cholesky(Q - R @ R.T))))


@jax.jit
def matrix_free_energy(
    table: KernelTable, alpha: ArrayLike, R: TeacherOverlaps, Q: StudentOverlaps
) -> Array:
    """βf = αK ε_g − s, without label noise."""
    return alpha * len(R) * matrix_generalization_error(table, R, Q) - matrix_entropy(R, Q)


def noise_energy(model: Committee, alpha: Any, K: int) -> Any:
    """αKν/2: at high temperature, label noise adds a constant to βf."""
    return alpha * K * model.noise_variance / 2


@lenient
def full_free_energy(model: Committee, alpha: ArrayLike, R: ArrayLike, Q: ArrayLike) -> Array:
    """βf = αK ε_g − ½ ln det(Q − R Rᵀ) for any overlaps. K and M come from the shape of R.

    Q is symmetric with ones on its diagonal, and Q − R Rᵀ is positive definite. Traced matrices
    that break these rules give NaN.
    """
    require_plain(model, "full_free_energy", "student_free_energy")
    table = kernel_table(model)
    require_high_temperature(model, "full_free_energy")
    alpha = numbers("alpha", alpha, low=0)
    R, Q = checked_overlaps(R, Q)
    warn_if_inaccurate(table)
    value = matrix_free_energy(table, alpha, R, Q) + noise_energy(model, alpha, len(R))
    possible = _is_correlation_matrix(Q) & (alpha >= 0) & table.valid
    return value * blank_unless(possible)


def checked_overlaps(R: Any, Q: Any) -> tuple[TeacherOverlaps, StudentOverlaps]:
    """R and Q as float arrays, if unit-length weights can have these overlaps."""
    R, Q = numbers("R", R), numbers("Q", Q)
    if np.ndim(R) != 2 or 0 in R.shape or np.shape(Q) != (len(R), len(R)):
        raise InputError(
            f"R must be a K × M matrix and Q a K × K one, not of shapes {np.shape(R)} and "
            f"{np.shape(Q)}."
        )
    if not is_traced(Q) and not _is_correlation_matrix(Q):
        raise InputError(
            "Q must be symmetric with ones on its diagonal, as the weights' norm is 1."
        )
    if not is_traced((R, Q)) and np.linalg.eigvalsh(Q - R @ R.T)[0] <= 0:
        raise InputError("No weights have these overlaps: Q − R Rᵀ must be positive definite.")
    return R, Q


def _is_correlation_matrix(Q: Any) -> Any:
    return (abs(Q - Q.T).max() <= _SLACK) & (abs(Q.diagonal() - 1).max() <= _SLACK)
