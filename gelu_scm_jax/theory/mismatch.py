"""What a teacher with another activation h changes in the site-symmetric ansatz.

With r = R + (K−1)S, and A the first bracket of the entropy, the terms 0 and 1 of the kernels give

    ε_g = K(g₀ − h₀)²/2 + [g₁² A + (g₁r − h₁)²]/2 + ½⟨(g̃ − h̃)²⟩
          + [k̃_gh(1) − k̃_gh(R)] + (K−1) [k̃_gg(C)/2 − k̃_gh(S)]
"""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Float

from gelu_scm_jax.kernels import KernelTable
from gelu_scm_jax.kernels.cross import Cross
from gelu_scm_jax.numerics.arrays import Array, namespace, stop_gradient
from gelu_scm_jax.theory.symmetric import NEGLIGIBLE, finite_width

# Guesses keep C below this.
MOST_ALIGNED = 0.8


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mismatch:
    """With m = aim − r, the second term of ε_g is g₁² (m² + A)/2 + pull · m and a constant."""

    table: KernelTable  # k_gh
    strength: Float[Array, "*batch"]  # the scale of k̃_gh
    aim: Float[Array, "*batch"]  # roughly r at large α. Any number would give the same results
    pull: Float[Array, "*batch"]
    floor: Float[Array, "*batch"]  # what no state changes in ε_g, but for the means
    mean_gap: Float[Array, "*batch"]  # g₀ − h₀, or 0 with a learned offset
    side: Float[Array, "*batch"]  # the sign of Δ that wins a tie
    one_sided: Array  # whether it is proved that the other sign never lies lower
    collapses: Array  # whether all units become one at large α, so that no branch has Δ ≠ 0


def mismatch_of(own: KernelTable, cross: Cross, K: Array, learns_offset: bool) -> Mismatch:
    """`own` is the student's kernel. The arguments may be batches."""
    xp, a1, variance = namespace(own, cross, K), own.a1, own.nonlinear_variance
    both, wide, linear = cross.table.a1, xp.isinf(K), a1 > NEGLIGIBLE * (own.a0 + a1 + variance)
    aim = _aim(*stop_gradient((a1, variance, cross, K)))
    missed = (a1 * aim - 2 * both) * aim + cross.teacher_a1
    # At K = ∞ the linear part is learned at once, by an S too small to show, unless g₁ = 0.
    missed = xp.where(wide, xp.where(linear, 0.0, cross.teacher_a1), missed)
    side, one_sided = _side(*stop_gradient((cross, K)))
    return Mismatch(
        cross.table,
        cross.strength,
        aim,
        pull=xp.where(wide, 0.0, both - a1 * aim),
        floor=cross.misfit + missed / 2,
        mean_gap=cross.mean_gap * (not learns_offset),
        side=side,
        one_sided=one_sided,
        collapses=linear & ~wide & _collapses(*stop_gradient((own, cross.table, aim, K))),
    )


def error_of_means(mismatch: Mismatch, K: Array) -> Array:
    """K(g₀ − h₀)²/2."""
    xp, gap = namespace(mismatch, K), mismatch.mean_gap
    finite = xp.where(xp.isinf(K), 0.0, K) * gap * gap / 2
    return xp.where(xp.isinf(K) & (gap != 0), np.inf, finite)


def largest_total(K: Array) -> Array:
    """The r of a guess whose C is MOST_ALIGNED."""
    return (1 + (finite_width(K) - 1) * MOST_ALIGNED) ** 0.5


def _aim(a1: Array, variance: Array, cross: Cross, K: Array) -> Array:
    """h₁/g₁, unless C ≈ r²/K would near 1, or cost more through k̃_gg than the linear part gains."""
    xp, both, tiny = namespace(a1, cross, K), cross.table.a1, 1e-200
    affordable = 1 + xp.cbrt(finite_width(K) * xp.abs(both) / (2 * xp.abs(variance) + tiny))
    size = xp.minimum(xp.minimum(xp.abs(both) / (a1 + tiny), affordable), largest_total(K))
    # One unit ends near R = 1 or R = −1, where 1 − R² has to keep its digits.
    end = xp.where(both + cross.odd_part < 0, -1.0, 1.0)
    return xp.where(K == 1, end, xp.where(xp.isinf(K), 1.0, xp.where(both < 0, -size, size)))


def _side(cross: Cross, K: Array) -> tuple[Array, Array]:
    """The entropy and k_gg do not see the signs of Δ and r, so k_gh alone decides between them.

    If no g_n h_n is negative, Δ ≥ 0 is lowest. Mirroring the teacher, h(−x), flips the odd terms
    and Δ. At K = ∞ only the odd terms of k̃_gh count, and at K = 2 a swap of the units flips Δ.
    """
    xp = namespace(cross, K)
    above, below = (
        xp.where(xp.isinf(K), *each) for each in zip(cross.higher, cross.positive, strict=True)
    )
    above |= (K <= 2) | cross.table.even
    negative = ~above & (below | (cross.first_odd < 0))
    return xp.where(negative, -1.0, 1.0), above | below


def _collapses(own: KernelTable, cross: KernelTable, aim: Array, K: Array) -> Array:
    """Whether the teacher is so large that the units coincide before they can specialize.

    A branch with Δ ≠ 0 has r = [σΔ + K k_gh′(S)] / [σ + K k_gg′(C)], where σ is the secant of k_gh′
    from S to R. It reaches C = 1, and leaves the domain, when that r is √K.
    """
    xp, K = namespace(own, cross, K), finite_width(K)
    sign = xp.where(aim < 0, -1.0, 1.0)
    jet, full = (
        cross.derivatives(sign / xp.sqrt(K)),
        own.a1 + own.derivatives(xp.ones_like(K)).slope,
    )
    return (K > 1) & (xp.sqrt(K) * sign * (cross.a1 + jet.slope) >= jet.curvature + K * full)
