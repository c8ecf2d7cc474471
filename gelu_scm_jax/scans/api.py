"""Transitions or equilibrium states over a grid."""

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gelu_scm_jax.activations import ActivationLike
from gelu_scm_jax.results.status import Status, count, report_counts
from gelu_scm_jax.scans.devices import CPU
from gelu_scm_jax.scans.grid import Block, block_shape, blocks, checked_grid
from gelu_scm_jax.scans.store import InMemory, InStore
from gelu_scm_jax.scans.workers import backend_of, computed_blocks
from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.support.files import PathLike
from gelu_scm_jax.support.progress import progress_bar

if TYPE_CHECKING:
    import xarray as xr


def scan(
    g: ActivationLike,
    parameters: Mapping[str, Any] | None = None,
    *,
    K: Any,
    alpha: Any = None,
    beta: Any = 0.0,
    noise_variance: Any = 0.0,
    method: str = "auto",
    store: PathLike | None = None,
    overwrite: bool = False,
    client: Any = None,
    progress: bool | None = None,
) -> "xr.Dataset":
    """Transitions over the activation's parameters × K, or with `alpha` equilibrium states.

    `beta` and `noise_variance` become dimensions too when they are lists. With `store`, a path
    that ends in .zarr, blocks are written as they finish, and the same call resumes an
    interrupted scan. `client` is a dask.distributed Client that computes the blocks.
    """
    settings = {"beta": beta, "noise_variance": noise_variance}
    grid = checked_grid(g, parameters, settings, K, alpha, method)
    if client is not None and not hasattr(client, "get_executor"):
        raise InputError(f"client must be a dask.distributed Client, not {client!r}.")
    backend = backend_of(client) if grid.compiled else CPU
    shape = block_shape(grid, backend.models * backend.devices, backend.points * backend.devices)
    target = InMemory(grid, shape) if store is None else InStore(grid, shape, store, overwrite)

    total = math.prod(-(-n // step) for n, step in zip(grid.shape, target.block, strict=True))
    counts, in_doubt = np.zeros(len(Status), int), 0
    with progress_bar("Scanning", total, progress) as advance:

        def unfinished() -> Iterator[Block]:
            for block in blocks(grid.shape, target.block):
                if target.is_done(block):
                    advance()
                else:
                    yield block

        for block, values in computed_blocks(grid, unfinished(), client):
            target.write(block, values)
            advance()
    for block in blocks(grid.shape, target.block):
        counts += count(target.arrays["status"][block])
        in_doubt += int(target.arrays["replica_symmetry_in_doubt"][block].sum())
    result = target.finish({"status_counts": counts.tolist()})
    report_counts(counts, in_doubt)
    return result
