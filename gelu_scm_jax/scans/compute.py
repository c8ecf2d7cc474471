"""One block of a scan, computed in batches of a few fixed shapes on all local devices."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from gelu_scm_jax.kernels.api import METHODS, compute_table, tabulate
from gelu_scm_jax.results import variables
from gelu_scm_jax.scans.grid import Grid
from gelu_scm_jax.solvers.symmetric.branch import tabulate_branch
from gelu_scm_jax.solvers.symmetric.onset import find_transition
from gelu_scm_jax.solvers.symmetric.states import Choice, describe, locate
from gelu_scm_jax.solvers.symmetric.unspecialized import sketch_unspecialized
from gelu_scm_jax.theory.landscape import Landscape
from gelu_scm_jax.theory.model import landscape_of


@dataclass(frozen=True)
class Sizes:
    """How many activations and models one device takes in a call, and what a block holds."""

    activations: int
    models: int
    alphas: tuple[int, ...]
    run: int
    block_models: int
    block_points: int
    # A CPU takes one model's α at a time, which fit its cache and end their loops together.
    vectorized: bool


_CPU = Sizes(1, 10, (32, 256, 1024), 256, 100, 2**17, vectorized=False)
_ACCELERATOR = Sizes(128, 1024, (32, 1024), 1024, 1024, 2**20, vectorized=True)


def device_sizes() -> Sizes:
    return _CPU if jax.default_backend() == "cpu" else _ACCELERATOR


def compute_block(grid: Grid) -> dict[str, np.ndarray]:
    """Every variable of the grid."""
    sizes, devices = device_sizes(), tuple(jax.local_devices())
    landscapes = _landscapes(grid, sizes, devices)
    count = len(landscapes.side)
    alpha = grid.axes.get("alpha", np.zeros(0))
    length = min(sizes.alphas, key=lambda size: -(-len(alpha) // size) * (size + 64))
    leading = (count, len(alpha)) if grid.has_states else (count,)
    results = {
        name: np.empty(leading if dims == tuple(grid.axes) else count, variables.dtype(name))
        for name, dims in grid.dims.items()
    }
    for models, batch in _batches(landscapes, count, sizes.models * len(devices)):
        onset, *tables = _on_devices(_prepare, devices)(batch)
        for name in variables.ONSET if grid.has_states else variables.TRANSITION:
            _fill(results[name][models], getattr(onset, name))
        for columns, alphas in _batches(alpha, len(alpha), length):
            repeated = np.broadcast_to(alphas, (len(onset.status), length))
            states = _on_devices(_equilibria, devices)(batch, onset, *tables, repeated)
            for name in variables.STATE:
                _fill(results[name][models, columns], getattr(states, name))
    return {
        name: values.reshape(grid.shape[: len(grid.dims[name])]) for name, values in results.items()
    }


@jax.vmap
def _prepare(landscape: Landscape) -> tuple[Any, ...]:
    """What all α of one model share."""
    branch = tabulate_branch(landscape)
    sketch = sketch_unspecialized(landscape) if landscape.orientation > 0 else None
    return find_transition(landscape, branch), branch, sketch


def _equilibria(landscape: Landscape, onset: Any, branch: Any, sketch: Any, alpha: Any) -> Any:
    first = jax.numpy.zeros(len(onset.status), int)
    choice = Choice(onset.alpha_c, first_piece=first, stride=first + 2, trust=onset.status)
    found = _each(_locate, landscape, branch, alpha, choice, sketch)
    return jax.vmap(describe)(landscape, alpha, choice, found)


def _locate(landscape: Landscape, branch: Any, alpha: Any, choice: Choice, sketch: Any) -> Any:
    """In runs of α, most of which lie on one side of α_c and skip the work of the other."""
    runs = alpha.reshape(-1, min(len(alpha), device_sizes().run))
    found = _each(lambda run: locate(landscape, branch, run, choice, sketch), runs)
    return jax.tree.map(jax.numpy.ravel, found)


def _each(function: Callable[..., Any], *arguments: Any) -> Any:
    if device_sizes().vectorized:
        return jax.vmap(function)(*arguments)
    return jax.lax.map(lambda one: function(*one), arguments)


_TABLES = {method: partial(_each, partial(compute_table, method=method)) for method in METHODS}


def _landscapes(grid: Grid, sizes: Sizes, devices: tuple[Any, ...]) -> Any:
    """One Landscape whose leaves run over the grid's models."""
    rows = list(itertools.product(*(grid.axes[name] for name in grid.parameters)))
    if grid.parameters:
        activations = [
            grid.g.replace(dict(zip(grid.parameters.values(), row, strict=True))) for row in rows
        ]
        stacked = jax.tree.map(lambda *leaves: np.array(leaves, float), *activations)
        integrate = _on_devices(_TABLES[grid.method], devices)
        parts = [
            integrate(batch)
            for _, batch in _batches(stacked, len(rows), sizes.activations * len(devices))
        ]
        tables = jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
    else:
        tables = jax.tree.map(lambda leaf: np.asarray(leaf)[None], tabulate(grid.g, grid.method))

    names = ["beta", "noise_variance", "K"]
    axes = [grid.axes[name] if name in grid.axes else [grid.constants[name]] for name in names]
    row, beta, noise, K = (
        mesh.ravel() for mesh in np.meshgrid(range(len(rows)), *axes, indexing="ij")
    )
    tables = jax.tree.map(lambda leaf: leaf[row], tables)
    return landscape_of(tables, K, None if grid.constants.get("beta") == 0 else beta, noise)


def _batches(tree: Any, count: int, size: int) -> Iterator[tuple[slice, Any]]:
    """Equal slices along the leaves' first axis. The last is padded with the last item."""
    for start in range(0, count, size):
        items = np.minimum(np.arange(start, start + size), count - 1)
        yield slice(start, start + size), jax.tree.map(lambda leaf, items=items: leaf[items], tree)


def _fill(target: np.ndarray, padded: Any) -> None:
    target[...] = np.asarray(padded)[tuple(map(slice, target.shape))]


@cache
def _on_devices(function: Callable[..., Any], devices: tuple[Any, ...]) -> Any:
    """A function of batches, of which each device takes its share."""
    mesh, spec = Mesh(np.array(devices), "batch"), PartitionSpec("batch")
    return jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    )
