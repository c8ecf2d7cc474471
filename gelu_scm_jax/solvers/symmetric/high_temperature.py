"""Coordinates for the ansatz at high temperature, in which it is regular for K = 1 … ∞."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import numpy as np

from gelu_scm_jax.numerics.arrays import Array, namespace
from gelu_scm_jax.numerics.taylor import Number, revalued, sqrt, value_of
from gelu_scm_jax.solvers.symmetric.landscape import Landscape, Point
from gelu_scm_jax.theory.symmetric import Overlaps, entropy_per_unit, error, finite_width

_STARTS = 8


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class HighTemperature(Landscape):
    """The mean and the spread are those of `Overlaps`, and Δ = side · (1 − gap) √(1 − C).

    One unit has R = 1 − mean alone. Its spread is then a spare coordinate, which settles at 1.
    """

    orientation: ClassVar[int] = 1

    def _departure(self, gap: Number, C: Number) -> tuple[Number, Array, Number]:
        """Δ, the value of 1 − side·Δ to its own precision, and 1 − C − Δ²."""
        reach = sqrt(1 - C)
        missing = value_of(gap) * value_of(reach) + value_of(C) / (1 + value_of(reach))
        return (1 - gap) * self.side * reach, missing, (1 - C) * (gap * (2 - gap))

    def _overlaps(self, x: Point) -> tuple[Overlaps, list[Array]]:
        """The overlaps, and the distances of R, S and C from ±1."""
        xp, K, single = namespace(self.K, value_of(x.mean)), finite_width(self.K), self.K == 1
        learned = x.mean * (2 - x.mean)
        C = (x.spread - learned) * xp.where(single, 0.0, 1 / xp.where(single, 1.0, K - 1))
        delta, missing, room = self._departure(x.gap, C)
        S = (revalued(-delta, xp.where(self.side > 0, missing, 2 - missing)) - x.mean) / K
        spread = x.spread * ~single + learned * single
        R, mean = value_of(delta + S), value_of(x.mean)
        to_edge = (1 - 1 / K) * missing + xp.where(self.side > 0, mean, 2 - mean) / K
        to_edge = xp.where(R * self.side > 0, to_edge, 1 - xp.abs(R))
        gaps = [to_edge, 1 - xp.abs(value_of(S)), 1 - xp.abs(value_of(C))]
        return Overlaps(delta + S, S, C, x.mean, spread, room), gaps

    def _error(self, at: Overlaps, gaps: list[Array], a1: Array) -> Number:
        return error(self.table, a1, finite_width(self.K), at, gaps)

    def energy_and_entropy(self, x: Point) -> tuple[Number, Number]:
        at, gaps = self._overlaps(x)
        spare = (x.spread - 1) * (x.spread - 1) * (self.K == 1)
        energy = self._error(at, gaps, self.linear_part) + self.noise_variance / 2
        return energy, entropy_per_unit(finite_width(self.K), at) - spare

    def delta(self, x: Point) -> Number:
        return self._departure(x.gap, self._overlaps(x)[0].C)[0]

    def observables(self, x: Point) -> dict[str, Array]:
        xp, (at, gaps), delta = namespace(self.K, x), self._overlaps(x), self.delta(x)
        wide, single = xp.isinf(self.K), self.K == 1
        # At K = ∞ the linear part is learned at any α > 0, by an S too small to show.
        eps_g = self._error(at, gaps, xp.where(wide, 0.0, self.linear_part))
        several = {
            "S": xp.where(wide, 0.0, at.S),
            "C": xp.where(wide, 0.0, at.C),
            "delta": delta,
            "q": delta**2,
        }
        return {
            "R": xp.where(wide, delta, at.R),
            **{name: xp.where(single, np.nan, value) for name, value in several.items()},
            "eps_g": eps_g,
            "eps_t": eps_g + self.noise_variance / 2,
        }

    def contains(self, x: Point) -> Array:
        at, gaps = self._overlaps(x)
        return (gaps[0] > 0) & (gaps[1] > 0) & (gaps[2] > 0) & (at.room > 0)

    def branch_start(self, gap: Array) -> tuple[Point, Array]:
        """The leading order in C: R + (K−1)S = 1, or S = C = 0 if no linear part asks for more."""
        xp, K, a1 = namespace(self.K, gap), finite_width(self.K), self.linear_part
        delta, room = self.side * (1 - gap), gap * (2 - gap)
        mean = xp.where(a1 > 0, 0.0, 1 - delta)
        S = xp.clip((1 - mean - delta) / K, -1 + gap / 2, 1 - gap / 2)
        slopes = self.table.derivatives(xp.clip(xp.stack([delta + S, S]), -1, 1)).slope
        secant = (slopes[0] - slopes[1]) / delta
        share = secant / (K * a1 + abs(secant))
        return Point(gap, mean, room * xp.where(a1 > 0, share * (1 - 1 / K), 1.0)), room * secant

    def unspecialized_start(self, alpha: Array, index: Array | int) -> Point:
        """The state of a linear activation, and then states ever closer to the teacher.

        In the last guess, odd units nearly cancel each other and ignore the teacher.
        """
        xp, K, opposed = namespace(self.K, alpha), finite_width(self.K), index == _STARTS - 1
        mean = xp.where(opposed, 1.0, 0.6**index / (1 + K * self.linear_part * alpha))
        C = mean * (mean - 1) / (K - 1 + mean)
        spread = xp.where(opposed, 1 - 0.98 * xp.minimum(K - 1, 1), mean * (1 - C))
        return Point(xp.ones_like(mean), mean, xp.where(K == 1, 1.0, spread))

    @property
    def start_count(self) -> Array:
        # A strong linear part holds R + (K−1)S near one value.
        held = (self.linear_part > self.table.nonlinear_variance) & (self.K > 1)
        return namespace(self.K).where(held | (np.inf == self.K), 1, _STARTS)
