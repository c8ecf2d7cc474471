"""The full Hessian of βf at a site-symmetric state, reduced by symmetry to four small blocks.

With A = Q − R Rᵀ and B = A⁻¹, the second variation of βf is

    ½ tr(B δA B δA) + tr(B δR δRᵀ) + α Σ_{i<k} k″(Q_ik) δQ_ik² − α Σ_in k″(R_in) δR_in².

It commutes with permutations of the sites, so it has one block for each of their representations.
A, B and R have one eigenvalue along e = (1, …, 1)/√K and one across it, which makes each block a
short sum of squares. The sum is kept apart, since its terms span a factor of (αK)².
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gelu_scm_jax.kernels import KernelTable
from gelu_scm_jax.numerics.arrays import namespace
from gelu_scm_jax.theory.symmetric import finite_width

# The entropy's softest curvature is known to this relative precision.
_RESOLUTION = 1e-11
# Below this size an eigenvalue of A has lost digits to cancellation. Its value at a stationary
# point is taken instead if the two agree to the second number, which is far above rounding.
_SMALL, _AGREEMENT = 1e-2, 1e-10

# A weight and a row, for the form weight · (row · x)². A plain 0 in a row is skipped.
Term = tuple[Any, list[Any]]


@dataclass(frozen=True)
class HessianBlock:
    """The form Σ terms + Σ diagonal_i x_i² in orthonormal coordinates.

    Each number is an array over states. At small K some coordinates are not `present`; they are
    then decoupled and stable. An eigenvalue smaller in size than `resolution` counts as zero.
    """

    sector: str
    multiplicity: Any
    present: list[Any]
    terms: list[Term]
    diagonal: list[Any]
    resolution: Any

    def squares(self, shift: Any = 0.0) -> list[Term]:
        """All terms, with `shift` added to the diagonal."""
        units = np.eye(len(self.diagonal), dtype=int).tolist()
        return self.terms + [(d + shift, row) for d, row in zip(self.diagonal, units, strict=True)]


def hessian_blocks(
    table: KernelTable, K: Any, alpha: Any, R: Any, S: Any, C: Any, cross: KernelTable | None = None
) -> list[HessianBlock]:
    """The blocks in the coordinates R_in and Q_ik with i < k. The arguments broadcast.

    `cross` is the kernel of R and S, if the teacher has another activation.
    """
    xp = namespace(table, cross, K, alpha, R, S, C)
    K, alpha, R, S, C = xp.broadcast_arrays(*(xp.asarray(x, float) for x in (K, alpha, R, S, C)))
    S, C = xp.where(K > 1, S, 0.0), xp.where(K > 1, C, 0.0)
    n, delta = finite_width(K), xp.where(K > 1, R - S, 0.0)
    overlaps = xp.stack([R, S, C])
    # A kink's k″ is infinite at R = 1, which only rounding reaches.
    gaps = xp.maximum(1 - abs(overlaps), np.finfo(float).epsneg)
    cross = table if cross is None else cross
    taught, mutual = cross.derivatives(overlaps[:2], gaps[:2]), table.derivatives(C, gaps[2])
    linear, linear_C = (xp.where(each.even, 0.0, each.a1) for each in (cross, table))
    (pull_R, pull_S), pull_C = alpha * taught.slope, alpha * mutual.slope
    (bend_R, bend_S), bend_C = alpha * taught.curvature, alpha * mutual.curvature

    def inverse(a: Any, stationary: Any) -> Any:
        """1/a. Rounding eats a small a, but the conditions ∇βf = 0 still know its inverse."""
        agrees = (a < _SMALL) & (abs(a * stationary - 1) < _AGREEMENT * stationary)
        return xp.where(agrees, stationary, 1 / xp.where(a > 0, a, xp.nan))

    def divided(pull: Any, overlap: Any) -> Any:
        return pull / xp.where(abs(overlap) > 0.5, overlap, xp.nan)

    b_across = inverse(1 - C - delta**2, divided(pull_R - pull_S, delta))
    b_stationary = xp.where(
        K > 1, b_across + n * (pull_C + alpha * linear_C), divided(pull_R + alpha * linear, R)
    )
    r_along = R + (n - 1) * S
    b_along = inverse(1 + (n - 1) * C - r_along**2, b_stationary)
    b_along = xp.where(xp.isinf(K), b_stationary, b_along)
    r_stationary = (b_across * delta + n * (pull_S + alpha * linear)) / b_stationary
    r_along = xp.where(xp.isinf(K), r_stationary, r_along)

    own, rest, far = n**-0.5, xp.sqrt(1 - 1 / n), xp.sqrt(xp.maximum(1 - 2 / n, 0))
    root2 = 2**0.5

    def block(
        sector: str, multiplicity: Any, coordinates: list[tuple], terms: list[Term]
    ) -> HessianBlock:
        present = [exists for exists, _ in coordinates]
        diagonal = [xp.where(exists, bend, 1.0) for exists, bend in coordinates]
        return HessianBlock(sector, multiplicity, present, terms, diagonal, _RESOLUTION * b_across)

    soft = b_across - bend_S
    return [
        # δR along e eᵀ and along its complement; δC.
        block(
            "ansatz",
            xp.ones_like(n),
            [(K >= 1, b_along - bend_S), (K > 1, soft), (K > 1, bend_C)],
            [
                (b_along**2 / 2, [-2 * r_along, 0, root2 * rest]),
                (b_across**2 / 2, [0, -2 * delta, -root2 * own]),
                (bend_S - bend_R, [own, rest, 0]),
            ],
        ),
        # For a pattern v ⊥ e over the sites: δR along e vᵀ, v eᵀ and the rest of diag(v); δQ.
        block(
            "site",
            n - 1,
            [(K > 1, b_along - bend_S), (K > 1, soft), (K > 2, soft), (K > 2, bend_C)],
            [
                (b_along * b_across * (K > 1), [-delta, -r_along, 0, far]),
                (b_across**2 / 2, [0, 0, -2 * delta, -2 * own]),
                ((bend_S - bend_R) * (K > 1), [own, own, far, 0]),
            ],
        ),
        # Symmetric δR and δQ with no diagonal and no row sums.
        block(
            "pair",
            n * (n - 3) / 2,
            [(K > 3, soft), (K > 3, bend_C)],
            [(b_across**2 / 2, [-2 * delta, root2])],
        ),
        # Antisymmetric δR with no row sums.
        block("rotation", (n - 1) * (n - 2) / 2, [(K > 2, soft)], []),
    ]


def offset_block(K: int, alpha: Any, like: HessianBlock) -> HessianBlock:
    """A learned offset. At unit norms the student's mean is fixed, so it couples to nothing."""
    curvature = alpha * K + 0 * like.resolution
    ones = np.ones_like(curvature)
    return HessianBlock("offset", ones, [ones > 0], [], [curvature], like.resolution)
