"""What a scan computes, checked, and its division into blocks."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gelu_scm_jax.activations import Activation, ActivationLike
from gelu_scm_jax.activations.base import parameter_name
from gelu_scm_jax.activations.custom import runs_on_host
from gelu_scm_jax.activations.specs import varied_activation
from gelu_scm_jax.kernels.api import resolve_method, tabulate
from gelu_scm_jax.kernels.integration import has_many_kinks
from gelu_scm_jax.results import variables
from gelu_scm_jax.results.csv_files import ROW
from gelu_scm_jax.results.datasets import Block
from gelu_scm_jax.results.provenance import attributes
from gelu_scm_jax.solvers.symmetric.core import LONG
from gelu_scm_jax.support.checks import axis, number, numbers
from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.support.tracing import require_concrete
from gelu_scm_jax.theory.scope import require_solvable_temperature

MAX_POINTS = 10**11
# What a branch and a kernel by quadrature cost in NumPy, in states.
_POINTS_PER_MODEL, _POINTS_PER_INTEGRAL = 500, 5000
# So many tables take NumPy about half a second, which would show in a compiled scan.
_MANY_INTEGRALS, _MANY_FORMULAS = 30, 1000
_RESERVED = {
    "K",
    "alpha",
    "beta",
    "noise_variance",
    "metadata",
    "integrity",
    ROW,
    *variables.STATE,
    *variables.TRANSITION,
}


@dataclass(frozen=True)
class Grid:
    """Axes in order: the activation's parameters, beta and the noise if varied, K, and alpha."""

    g: Activation
    method: str
    # For each coordinate of the activation, the parameter that it sets.
    parameters: dict[str, str]
    axes: dict[str, np.ndarray]
    # beta and noise_variance, where they are not axes.
    constants: dict[str, float]
    # Decided for the whole scan, so that a resumed one has the same last digits.
    compiled: bool
    compiled_tables: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def has_states(self) -> bool:
        return "alpha" in self.axes

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of each variable. The status comes last."""
        names = tuple(self.axes)
        if not self.has_states:
            return dict.fromkeys(variables.TRANSITION, names)
        return dict.fromkeys(variables.ONSET, names[:-1]) | dict.fromkeys(variables.STATE, names)

    @property
    def attributes(self) -> dict[str, Any]:
        kind = "state_scan" if self.has_states else "transition_scan"
        varied = ",".join(self.parameters.values())
        return attributes(
            kind, activation=self.g.spec, varied=varied, **self.constants, method=self.method
        )

    def part(self, block: Block) -> "Grid":
        axes = {name: v[cut] for (name, v), cut in zip(self.axes.items(), block, strict=True)}
        return replace(self, axes=axes)


def checked_grid(
    g: ActivationLike,
    parameters: Mapping[str, Any] | None,
    settings: dict[str, Any],
    K: Any,
    alpha: Any,
    method: str,
) -> Grid:
    """`settings` holds beta and noise_variance, each a number or a list."""
    if not isinstance(parameters, Mapping | None):
        raise InputError('Give the parameters to scan as a mapping, such as {"gamma": [1, 2]}.')
    g = varied_activation(g, parameters or ())
    require_concrete("scan", g, "use solve or transition under jit, vmap and grad")
    axes: dict[str, np.ndarray] = {}
    paths: dict[str, str] = {}
    for name, values in (parameters or {}).items():
        try:
            path = parameter_name(g, name)
        except InputError:
            # A setting may stand among the parameters, if the activation has none of that name.
            setting = str(name).strip().lower().replace("-", "_")
            if setting in ("k", "alpha"):
                raise InputError(
                    f"{name} is no parameter of {g.spec}; it has an argument of its own."
                ) from None
            if setting not in settings:
                raise
            if np.any(settings[setting]):
                raise InputError(f"{setting} is given twice.") from None
            settings = {**settings, setting: np.atleast_1d(values)}
            continue
        coordinate = f"g_{path}" if path in _RESERVED else path
        if coordinate in axes:
            raise InputError(f"The parameter {path} is varied twice.")
        paths[coordinate], axes[coordinate] = path, axis(path, values)
    resolved = resolve_method(g.replace({paths[name]: v[0] for name, v in axes.items()}), method)
    tables = math.prod(map(len, axes.values()))
    if not axes:
        tabulate(g, method)

    constants = {}
    for name, values in settings.items():
        if np.ndim(numbers(name, values)):
            axes[name] = axis(name, values, low=0)
        else:
            constants[name] = number(name, values, low=0)
    axes["K"] = axis("K", K, low=1, infinite=True)
    require_solvable_temperature(axes["K"], axes.get("beta", constants.get("beta")))
    if alpha is not None:
        axes["alpha"] = axis("alpha", alpha, low=0)
    if "beta" in axes and np.isfinite(axes["K"]).any():
        raise InputError("A scan over beta needs K = inf; for finite K give beta = 0 as a number.")
    if (points := math.prod(map(len, axes.values()))) > MAX_POINTS:
        raise InputError(f"A scan takes at most {MAX_POINTS:,} points, not {points:,}.")
    models = points // len(axes.get("alpha", [0]))
    integrals = 0 if resolved == "closed_form" else tables
    work = points + _POINTS_PER_MODEL * models + _POINTS_PER_INTEGRAL * integrals
    compiled = work >= LONG
    many_tables = tables >= (_MANY_INTEGRALS if integrals else _MANY_FORMULAS)
    many_tables &= not (runs_on_host(g) or has_many_kinks(g))
    return Grid(g, resolved, paths, axes, constants, compiled, compiled and many_tables)


def block_shape(grid: Grid, models: int, points: int) -> tuple[int, ...]:
    """Blocks of at most so many models and points, filled from the last axis."""
    shape: list[int] = []
    lengths = list(grid.shape)
    if grid.has_states:
        shape.append(min(lengths.pop(), points))
        models = min(models, points // shape[0])
    for length in reversed(lengths):
        # Equal blocks keep the workers equally busy.
        shape.append(math.ceil(length / math.ceil(length / models)))
        models //= shape[-1]
    return tuple(reversed(shape))


def blocks(shape: tuple[int, ...], block: tuple[int, ...]) -> Iterator[Block]:
    cuts = [
        [slice(start, start + step) for start in range(0, length, step)]
        for length, step in zip(shape, block, strict=True)
    ]
    return itertools.product(*cuts)
