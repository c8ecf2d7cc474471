"""Collecting the ends of many starts into distinct stationary points."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from gelu_scm_jax.results.status import grade
from gelu_scm_jax.solvers.general.descent import descend
from gelu_scm_jax.solvers.general.polish import (
    Evaluation,
    hessian,
    polish,
    way_down,
    zero_threshold,
)
from gelu_scm_jax.solvers.general.space import Surface, to_free
from gelu_scm_jax.theory.matrix import unpack

_MOST_ESCAPES = 8
_COARSEST_ZERO = 1e-6
UNRESOLVED = (
    "βf is too flat in some directions for its Hessian to tell a minimum from a saddle; "
    "such results have the status inaccurate."
)


@dataclass(eq=False)
class Entry:
    """A distinct stationary point, the indices of the descents to it, and its Newton arrivals."""

    point: Evaluation
    invariants: np.ndarray
    eigenvalues: np.ndarray
    accurate_kernel: bool
    starts: list[int] = field(default_factory=list)
    newton_starts: int = 0
    # βf falls along a zero mode, as at the very α where a state turns unstable.
    degenerate_saddle: bool = False

    @property
    def unstable_modes(self) -> int:
        return int((self.eigenvalues < -zero_threshold(self.eigenvalues)).sum())

    @property
    def zero_modes(self) -> int:
        return int((np.abs(self.eigenvalues) <= zero_threshold(self.eigenvalues)).sum())

    @property
    def is_minimum(self) -> bool:
        return not (self.unstable_modes or self.degenerate_saddle)

    @property
    def resolved(self) -> bool:
        """False if the Hessian's zero modes hide unstable ones, or may hide them in rounding."""
        coarse = self.zero_modes and zero_threshold(self.eigenvalues) >= _COARSEST_ZERO
        return not (coarse or self.degenerate_saddle)

    @property
    def status(self) -> np.int8:
        return np.int8(grade(accurate=self.accurate_kernel and self.resolved))


class Catalog:
    """The distinct stationary points of one surface."""

    def __init__(self, surface: Surface, rng: np.random.Generator) -> None:
        self.surface, self.rng = surface, rng
        self.entries: list[Entry] = []
        self._even = bool(surface.table.even)

    def by_free_energy(self) -> list[Entry]:
        return sorted(self.entries, key=lambda entry: entry.point.value)

    def entry(self, point: Evaluation) -> Entry:
        """The entry that equals this point up to symmetry. Only a new one costs a Hessian."""
        surface = self.surface
        invariants = _invariants(*unpack(point.overlaps, surface.shape), self._even)
        for known in self.entries:
            if abs(known.point.value - point.value) > surface.resolution:
                continue
            if known.zero_modes:
                # Along a continuum the overlaps change, but βf and ε_g = ∂βf/∂(αK) do not.
                same = abs(known.point.eps_g - point.eps_g) <= 1e-4 * point.eps_g
            else:
                gradient = np.linalg.norm(known.point.gradient) + np.linalg.norm(point.gradient)
                uncertainty = 1e-7 + 4 * gradient / np.abs(known.eigenvalues).min()
                same = np.abs(known.invariants - invariants).max() < uncertainty
            if same:
                return known
        eigenvalues = np.linalg.eigvalsh(hessian(surface, point))
        entry = Entry(point, invariants, eigenvalues, bool(surface.table.accurate))
        if entry.zero_modes and not entry.unstable_modes:
            entry.degenerate_saddle = way_down(surface, point, self.rng) is not None
        self.entries.append(entry)
        return entry

    def minimize(
        self,
        starts: np.ndarray,
        *,
        paths: list[list[np.ndarray]] | None = None,
        advance: Callable[..., None] = lambda steps=1: None,
    ) -> list[Entry | None]:
        """The minimum that each start reaches, or None. `advance` is called twice for each."""
        surface, shape = self.surface, self.surface.shape
        minima: list[Entry | None] = [None] * len(starts)
        moving = dict(enumerate(starts))
        for _ in range(_MOST_ESCAPES):
            indices, moving, batch = list(moving), {}, np.array(list(moving.values()))
            trails = None if paths is None else [paths[index] for index in indices]
            ends = descend(surface, batch, paths=trails, advance=advance)
            for index, end in zip(indices, ends, strict=True):
                advance()
                point = polish(surface, end, downhill=True)
                if point is None:
                    continue
                entry = self.entry(point)
                if not entry.is_minimum:
                    # A symmetric start cannot leave a symmetric saddle by itself.
                    lower = way_down(surface, point, self.rng)
                    moving[index] = to_free(point.overlaps if lower is None else lower, shape)
                    advance(-2)
                    continue
                if not entry.starts:
                    entry.point = point
                entry.starts.append(index)
                minima[index] = entry
            if not moving:
                break
        return minima


def _invariants(R: np.ndarray, Q: np.ndarray, even: bool) -> np.ndarray:
    """Numbers that permutations of the units keep, as do sign flips if g is even.

    Sorting values, unlike ordering units, is continuous, so rounding cannot split a minimum.
    """
    matrices = [np.abs(matrix) if even else matrix for matrix in (R, R.T, Q)]
    return np.concatenate([np.sort(np.sort(rows, axis=1), axis=0).ravel() for rows in matrices])
