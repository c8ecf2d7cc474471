"""What a search accepts, and its limits."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gelu_scm_jax.kernels import KernelTable
from gelu_scm_jax.solvers.general.space import to_free
from gelu_scm_jax.support.checks import numbers
from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.support.tracing import require_concrete
from gelu_scm_jax.theory.matrix import (
    Shape,
    pack,
)
from gelu_scm_jax.theory.matrix_functions import check_overlaps
from gelu_scm_jax.theory.model import Committee, integer_widths, kernel_table, warn_if_inaccurate
from gelu_scm_jax.theory.networks import Student
from gelu_scm_jax.theory.scope import require_high_temperature, require_plain

# Each distinct minimum needs the eigenvalues of a dense Hessian, and a saddle dozens of them.
MAX_OVERLAPS = 3500
MAX_OVERLAPS_FOR_SADDLES = 400
# The numbers in all starts, or in all their steps if the paths are kept.
MAX_NUMBERS = 5 * 10**7
# Beyond this, float64 cannot hold 1 − R to the precision that the Hessian's signs need.
MAX_ALPHA = 1e6


def checked_model(
    model: Committee, call: str, most: int = MAX_OVERLAPS
) -> tuple[KernelTable, Shape]:
    """The kernel and the shape of R, for a call that builds the full matrices."""
    require_concrete(call, model)
    if isinstance(model, Committee):
        require_high_temperature(model, call)
        K, M = integer_widths(model)
        if overlap_count((K, M)) > most:
            raise InputError(
                f"K = {K} and M = {M} make {overlap_count((K, M)):,} overlaps, and {call} takes at "
                f"most {most:,}; for K = M, solve and stability take any size."
            )
    require_plain(model, call, "the default teacher")
    table = kernel_table(model)
    if not table.valid:
        raise InputError(f"The kernel of {model.g.spec} is not finite, so it has no free energy.")
    warn_if_inaccurate(table)
    return table, (K, M)


def overlap_count(shape: Shape) -> int:
    K, M = shape
    return K * M + K * (K - 1) // 2


def generator(key: Any) -> np.random.Generator:
    """NumPy's generator, seeded by a JAX key of either style or by a whole number."""
    if isinstance(key, int | np.integer) and 0 <= key < 2**63:
        key = jax.random.key(int(key))
    try:
        return np.random.default_rng(np.asarray(jax.random.bits(key, (4,), jnp.uint32)))
    except (TypeError, ValueError):
        raise InputError(
            "key must be one PRNG key, such as jax.random.key(0), or a seed of 0 or more."
        ) from None


def given_start(start: Any, shape: Shape) -> np.ndarray:
    """The free coordinates of a pair (R, Q), of an earlier result, or of a State."""
    K, M = shape
    if hasattr(start, "S") and hasattr(start, "C"):
        R, S, C = start.R, start.S, start.C
        if K != M or np.ndim(R):
            raise InputError("A State can be the start only for K = M, and for a single alpha.")
        if np.isnan(R):
            raise InputError("The start is NaN, as its branch is absent or failed at that alpha.")
        start = np.where(np.eye(K), R, S), np.where(np.eye(K), 1.0, C)
    elif hasattr(start, "R") and hasattr(start, "Q"):
        start = start.R, start.Q
    require_concrete("start", start)
    if not isinstance(start, tuple | list) or len(start) != 2:
        raise InputError(
            "start must be a pair of matrices (R, Q), one point such as search(...)[0], or a State."
        )
    R, Q = numbers("The start's R", start[0]), numbers("The start's Q", start[1])
    if np.shape(R) != shape:
        raise InputError(f"The start's R must have the shape (K, M) = {shape}, not {np.shape(R)}.")
    check_overlaps(Student(R, Q), None, unit_norms=True, entropy=True)
    try:
        return to_free(pack(R, Q), shape)
    except np.linalg.LinAlgError:
        raise InputError(
            "The start lies on the edge of the domain; shrink its R a little."
        ) from None


def check_optimizer(optimizer: Any) -> None:
    if not all(callable(getattr(optimizer, name, None)) for name in ("init", "update")):
        raise InputError(
            f"optimizer must be an optax optimizer, such as optax.adam(0.05), not {optimizer!r}."
        )
