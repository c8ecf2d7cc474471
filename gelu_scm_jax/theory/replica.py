"""The replica-symmetric free energy at K = ∞ and finite temperature."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gelu_scm_jax.numerics.polynomials import horner
from gelu_scm_jax.theory.landscape import Landscape, Observables, Point

_STARTS = 7
_ROUNDING = 1e-12


def _log1p_over(x: Array) -> Array:
    """ln(1 + x)/x, with accurate derivatives down to x = 0."""
    small = jnp.abs(x) < 0.01
    series = horner([(-1) ** n / (n + 1) for n in range(9)], jnp.where(small, x, 0.0))[0]
    safe = jnp.where(small, 1.0, x)
    return jnp.where(small, series, jnp.log1p(safe) / safe)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Replica(Landscape):
    """Δ = side · (1 − gap) and q = 1 − spread. The mean is a spare coordinate, which stays at 0."""

    beta: Array
    orientation: ClassVar[int] = -1

    @property
    def size(self) -> Array:
        return jnp.asarray(jnp.inf)

    def correlations(self, x: Point) -> tuple[list[Array], list[Array]]:
        gaps = [jnp.where(gap < 1, gap, 2 - gap) for gap in (x.gap, x.spread)]
        return [self.delta(x), 1 - x.spread], gaps

    def terms(self, x: Point, reduced: list[Array], drop: list[Array]) -> tuple[Array, Array]:
        """βf/K = (α/2) [(ln χ)/β + W/χ] − ½ [ln(1−q) + (q − Δ²)/(1−q)]."""
        eps_g, fluctuation = drop
        chi, W = self._chi_and_W(eps_g, fluctuation)
        energy = (fluctuation * _log1p_over(self.beta * fluctuation) + W / chi) / 2
        entropy = (jnp.log(x.spread) + x.gap * (2 - x.gap) / x.spread - 1) / 2
        return energy, entropy - x.mean**2

    def delta(self, x: Point) -> Array:
        return self.side * (1 - x.gap)

    def observables(self, x: Point) -> Observables:
        reduced, drop = self.kernel_values(x)

        def energy(beta: Array) -> Array:
            return replace(self, beta=beta).terms(x, reduced, drop)[0]

        # eps_t = (1/α) ∂(βf/K)/∂ln β at fixed P/(KN), where α is proportional to β.
        eps_t = jnp.add(*jax.jvp(energy, (self.beta,), (self.beta,)))
        delta, q = self.delta(x), 1 - x.spread
        doubt = self._q_leaves_first & (q > 1e-7) | (delta == 0) & (q > 1e-7)
        zero = jnp.zeros_like(delta)
        return Observables(delta, zero, zero, delta, q, drop[0], eps_t, doubt)

    def contains(self, x: Point) -> Array:
        return (x.spread > 0) & (x.spread < 2)

    @property
    def _q_leaves_first(self) -> Array:
        return (self.beta * self.noise_variance > 1 + _ROUNDING) & self.is_quadratic

    @property
    def specializes(self) -> Array:
        # α has the sign of k̃′(Δ)/Δ whatever q is, so an odd activation has no state with Δ < 0.
        pulls = self.side * self.table.derivatives(self.side * np.geomspace(1e-9, 0.999, 64)).slope
        return super().specializes & (pulls > 1e-13 * self.table.nonlinear_variance).any()

    def branch_start(self, gap: Array) -> tuple[Point, Array]:
        """The smallest q ≥ Δ², on a coarse grid, at which βf stops rising with q."""
        delta = self.side * (1 - gap)
        ratios = np.append(0.0, 1.7 ** np.arange(-5, 42)).reshape(-1, *[1] * gap.ndim)
        excess = ratios * delta**2  # (q − Δ²)/(1 − q)
        spreads = gap * (2 - gap) / (1 + excess)
        # βν = 1 is Bayes optimal, with q = |Δ| near 0, which continues smoothly as 1 − gap.
        optimal = jnp.abs(self.beta * self.noise_variance - 1) <= _ROUNDING
        spreads = jnp.where(optimal, gap, spreads)
        own = self.table.derivatives(delta, jnp.minimum(gap, 2 - gap))
        shared = self.table.derivatives(1 - spreads, jnp.minimum(spreads, 2 - spreads))
        chi, W = self._chi_and_W(own.drop, shared.drop)
        past = excess * chi > self.beta * W * shared.slope * delta / own.slope
        index = jnp.maximum(past.argmax(axis=0) - 1, 0)[None]
        spread, chi = (jnp.take_along_axis(values, index, axis=0)[0] for values in (spreads, chi))
        return Point(gap, jnp.zeros_like(gap), spread), spread * own.slope / (delta * chi)

    def _chi_and_W(self, eps_g: Array, fluctuation: Array) -> tuple[Array, Array]:
        return 1 + self.beta * fluctuation, 2 * eps_g - fluctuation + self.noise_variance

    def unspecialized_start(self, alpha: Array, index: Any) -> Point:
        """q = 0, and then ever larger q; the other way round if q leaves zero before Δ."""
        level = jnp.where(self._q_leaves_first, (index + 2) % _STARTS, index)
        ones = jnp.ones_like(alpha)
        return Point(ones, jnp.zeros_like(ones), 0.4**level * ones)

    @property
    def start_count(self) -> Array:
        return jnp.asarray(_STARTS)
