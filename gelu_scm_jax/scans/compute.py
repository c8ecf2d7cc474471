"""One block of a scan: in NumPy, or by compiled programs if the whole scan repays them."""

import itertools
import math
from dataclasses import replace
from typing import TypeVar

import jax
import numpy as np

from gelu_scm_jax.kernels import KernelTable
from gelu_scm_jax.kernels.api import compute_table
from gelu_scm_jax.numerics.arrays import in_numpy, on_host
from gelu_scm_jax.scans import devices
from gelu_scm_jax.scans.grid import Grid
from gelu_scm_jax.solvers.symmetric.core import RUN, choose_pieces, landscape_of, survey
from gelu_scm_jax.solvers.symmetric.landscape import Landscape
from gelu_scm_jax.solvers.symmetric.states import find_states
from gelu_scm_jax.support.tracing import lenient
from gelu_scm_jax.theory.ensemble import Ensemble

T = TypeVar("T")
Variables = dict[str, np.ndarray]


@lenient
def compute_block(grid: Grid) -> Variables:
    """Every variable of the grid."""
    landscapes, alpha = _landscapes(grid), grid.axes.get("alpha")
    values = (_compiled if grid.compiled else _in_numpy)(landscapes, alpha)
    return {name: values[name].reshape(grid.shape[: len(dims)]) for name, dims in grid.dims.items()}


@lenient
def prepare(grid: Grid) -> None:
    """Compile the program for the states ahead, while the first blocks wait for the others."""
    first = replace(grid.part((slice(1),) * len(grid.axes)), compiled_tables=False)
    # The program depends on shapes alone, and NumPy has those of one model at once.
    landscape = _landscapes(first)
    found = in_numpy(survey, jax.tree.map(lambda leaf: leaf[0], landscape))
    solved = landscape, *_stacked([(found.transition, found.branch)])
    models = math.prod(grid.shape[:-1])
    devices.equilibria.prepare(*_runs(_rows(solved, 0, 1, models), models, grid.axes["alpha"]))


def _in_numpy(landscapes: Landscape, alpha: np.ndarray | None) -> Variables:
    batch = jax.tree.map(lambda leaf: np.ascontiguousarray(np.moveaxis(leaf, 0, -1)), landscapes)
    found = in_numpy(survey, batch)
    if alpha is None:
        return vars(found.transition)
    shared, models = (
        (batch, found.branch, choose_pieces(found.branch, found.transition, "equilibrium")),
        len(batch.K),
    )
    runs = np.array_split(alpha, min(math.ceil(len(alpha) * models / RUN), len(alpha)))
    parts = [in_numpy(find_states, *shared, np.outer(run, np.ones(models))) for run in runs]
    states = jax.tree.map(lambda *each: np.concatenate(each).T, *parts)
    return vars(found.transition) | vars(states)


def _compiled(landscapes: Landscape, alpha: np.ndarray | None) -> Variables:
    backend, models = devices.local_backend(), len(landscapes.K)
    size = backend.group(models)
    groups = [_rows(landscapes, first, models, size) for first in range(0, models, size)]
    transition, branch = _joined(on_host([devices.surveys(backend, group) for group in groups]))
    values = {name: value[:models] for name, value in vars(transition).items()}
    if alpha is None:
        return values
    arguments = _runs((landscapes, transition, branch), models, alpha)
    states, count = on_host(devices.equilibria(*arguments)), arguments[-1].sum()
    return values | {
        name: value[:count].reshape(models, -1)[:, : len(alpha)]
        for name, value in vars(states).items()
    }


def _runs(
    solved: T, models: int, alpha: np.ndarray
) -> tuple[devices.Backend, T, tuple[np.ndarray, np.ndarray], np.ndarray]:
    """The arguments of `equilibria`: each model with each run of α, in the backend's shapes."""
    backend = devices.local_backend()
    length = backend.run_length(len(alpha))
    runs = np.pad(alpha, (0, -len(alpha) % length), mode="edge").reshape(-1, length)
    work = np.arange(models).repeat(len(runs)), np.tile(runs, (models, 1))
    count, slots = models * len(runs), backend.run_slots(models * len(runs))
    solved = _rows(solved, 0, models, backend.model_slots(models))
    return backend, solved, _rows(work, 0, count, slots), np.arange(slots) < count


def _rows(tree: T, first: int, count: int, slots: int) -> T:
    """So many rows of each leaf from the first on, filled up with the last of `count`."""
    rows = np.minimum(np.arange(first, first + slots), count - 1)
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def _joined(trees: list[T]) -> T:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *trees)


def _landscapes(grid: Grid) -> Landscape:
    """One Landscape whose leaves run over the grid's models along their first axis."""
    tables = _tables(grid)
    names = ["beta", "noise_variance", "K"]
    axes = [grid.axes[name] if name in grid.axes else [grid.constants[name]] for name in names]
    row, beta, noise, K = (
        mesh.ravel() for mesh in np.meshgrid(range(len(tables.a0)), *axes, indexing="ij")
    )
    tables = jax.tree.map(lambda leaf: leaf[row], tables)
    return landscape_of(
        Ensemble(tables, K, None if grid.constants.get("beta") == 0 else beta, noise, None)
    )


def _tables(grid: Grid) -> KernelTable:
    rows = itertools.product(*(grid.axes[name] for name in grid.parameters))
    units = [grid.g.replace(dict(zip(grid.parameters.values(), row, strict=True))) for row in rows]
    if not grid.compiled_tables:
        return _stacked([compute_table(on_host(g), grid.method) for g in units])
    backend, count = devices.local_backend(), len(units)
    slots, closed = backend.model_slots(count), grid.method == "closed_form"
    program = devices.closed_form_tables if closed else devices.integrated_tables
    padded = _rows(_stacked(units), 0, count, slots)
    tables = on_host(program(backend, grid.method, padded, np.arange(slots) < count))
    tables = jax.tree.map(lambda leaf: leaf[:count].copy(), tables)
    # Only NumPy's quadrature adapts to any number of kinks, and `solve` uses that one.
    for row in np.flatnonzero(~(tables.accurate & tables.valid) & (not closed)):
        again = compute_table(on_host(units[row]), grid.method)
        for leaf, value in zip(*map(jax.tree.leaves, (tables, again)), strict=True):
            leaf[row] = value
    return tables


def _stacked(trees: list[T]) -> T:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
