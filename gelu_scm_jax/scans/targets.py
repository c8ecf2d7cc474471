"""Where a scan's blocks go: arrays in memory, or a store that survives an interruption."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Protocol

import jax
import numpy as np

from gelu_scm_jax.activations.custom import identity, is_builtin, refreshed, runs_on_host
from gelu_scm_jax.results import variables
from gelu_scm_jax.results.checkpoints import digest
from gelu_scm_jax.results.datasets import Block, Plan, dataset
from gelu_scm_jax.results.status import Tally, tally
from gelu_scm_jax.scans.grid import TEACHER, Grid
from gelu_scm_jax.support.files import PathLike
from gelu_scm_jax.support.machine import require_room

if TYPE_CHECKING:
    import xarray as xr

_WITNESSES = 32
_PROBES = np.array([-4.1, -2.3, -1.2, -0.6, -0.1, 0.2, 0.7, 1.3, 2.4, 3.9, 6.5])


class Target(Protocol):
    """`block` is the shape that is written, and `tally` counts the finished ones' statuses."""

    block: tuple[int, ...]
    tally: Tally

    def is_done(self, block: Block) -> bool: ...

    def write(self, block: Block, values: dict[str, np.ndarray]) -> None: ...

    def finish(self) -> "xr.Dataset": ...


class InMemory:
    def __init__(self, grid: Grid, block: tuple[int, ...]) -> None:
        self.grid, self.block, self.tally = grid, block, Tally()
        shapes = {name: grid.shape[: len(dims)] for name, dims in grid.dims.items()}
        size = sum(math.prod(s) * np.dtype(variables.dtype(n)).itemsize for n, s in shapes.items())
        require_room(
            size, "This scan", "write it to a store (store='scan.zarr', or --out scan.zarr)"
        )
        self.arrays = {name: np.empty(s, variables.dtype(name)) for name, s in shapes.items()}

    def is_done(self, block: Block) -> bool:
        return False

    def write(self, block: Block, values: dict[str, np.ndarray]) -> None:
        for name, dims in self.grid.dims.items():
            self.arrays[name][block[: len(dims)]] = values[name]
        self.tally += tally(values["status"], values["replica_symmetry_in_doubt"])

    def finish(self) -> "xr.Dataset":
        data = {name: (dims, self.arrays[name]) for name, dims in self.grid.dims.items()}
        summary = {"status_counts": list(self.tally.statuses)}
        return dataset(data, self.grid.axes, self.grid.attributes | summary)


@contextmanager
def target_for(
    grid: Grid, block: tuple[int, ...], store: PathLike | None, overwrite: bool
) -> Iterator[Target]:
    if store is None:
        yield InMemory(grid, block)
        return
    from gelu_scm_jax.results.store import opened

    with opened(_plan(grid, block), store, overwrite) as target:
        yield target


def _plan(grid: Grid, block: tuple[int, ...]) -> Plan:
    probe, function = _witnessed(grid, of_teacher=False)
    if grid.teacher is not None:
        values, other = _witnessed(grid, of_teacher=True)
        probe, function = probe + values, digest(function, other)
    named = all(is_builtin(g) for g in (grid.g, grid.teacher) if g is not None)
    return Plan(grid.axes, grid.dims, block, grid.attributes | {"probe": probe}, function, named)


def _witnessed(grid: Grid, *, of_teacher: bool) -> tuple[list[float], str]:
    """Some values of one network's activation, and a digest of its function."""
    names = [name for name in grid.parameters if name.startswith(TEACHER) == of_teacher]
    axes, unit = (
        {name: np.sort(grid.axes[name]) for name in names},
        partial(grid.unit, of_teacher=of_teacher),
    )
    units = [
        unit({name: v[(len(v) - 1) * half // 2] for name, v in axes.items()}) for half in range(3)
    ]
    # The program tells functions apart, and their values tell those that it only calls.
    probe = np.nan_to_num(np.ravel(jax.device_get([g(_PROBES) for g in units])))
    function = digest(identity(refreshed(units[0])))
    if runs_on_host(units[0]):
        # There is no program, and values on the diagonal would miss two swapped parameters.
        pick = np.random.default_rng(0).choice
        others = ({name: pick(v) for name, v in axes.items()} for _ in range(_WITNESSES))
        function = digest(function, [identity(unit(values)) for values in others])
    return probe.tolist(), function
