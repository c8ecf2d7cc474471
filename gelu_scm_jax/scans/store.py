"""Where a scan's blocks go: arrays in memory, or a Zarr store that survives an interruption."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gelu_scm_jax.results import variables
from gelu_scm_jax.results.datasets import dataset
from gelu_scm_jax.results.files import check_result_path, load
from gelu_scm_jax.scans.grid import Block, Grid
from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.support.files import PathLike, as_path, atomic
from gelu_scm_jax.support.machine import host_memory

if TYPE_CHECKING:
    import xarray as xr

# The status of a point that is still to be computed.
PENDING = -1
_PROBES = np.array([-4.1, -2.3, -1.2, -0.6, -0.1, 0.2, 0.7, 1.3, 2.4, 3.9, 6.5])


class Target:
    """`arrays` holds one array for each variable, and `block` is the shape that is written."""

    grid: Grid
    block: tuple[int, ...]
    arrays: Any

    def write(self, block: Block, values: dict[str, np.ndarray]) -> None:
        for name, dims in self.grid.dims.items():
            self.arrays[name][block[: len(dims)]] = values[name]


class InMemory(Target):
    def __init__(self, grid: Grid, block: tuple[int, ...]) -> None:
        self.grid, self.block = grid, block
        shapes = {name: grid.shape[: len(dims)] for name, dims in grid.dims.items()}
        size = sum(
            math.prod(s) * np.dtype(variables.dtype(name)).itemsize for name, s in shapes.items()
        )
        if size > host_memory() / 2:
            raise InputError(
                f"This scan needs {size / 2**30:,.1f} GiB, over half of the memory; "
                "write it to a store (store='scan.zarr', or --out scan.zarr)."
            )
        self.arrays = {name: np.empty(s, variables.dtype(name)) for name, s in shapes.items()}

    def is_done(self, block: Block) -> bool:
        return False

    def finish(self, summary: dict[str, Any]) -> "xr.Dataset":
        data = {name: (dims, self.arrays[name]) for name, dims in self.grid.dims.items()}
        return dataset(data, self.grid.axes, self.grid.attributes | summary)


class InStore(Target):
    """One chunk a block. Each chunk is written atomically, and the status last."""

    def __init__(self, grid: Grid, block: tuple[int, ...], path: PathLike, overwrite: bool) -> None:
        import zarr

        if as_path(path).suffix.lower() != ".zarr":
            raise InputError(f"A store's name must end in .zarr, unlike {path}; save writes files.")
        self.grid, self.path = grid, check_result_path(path, overwrite=True)
        if (
            overwrite
            or not self.path.exists()
            or (self.path.is_dir() and not any(self.path.iterdir()))
        ):
            with atomic(self.path) as draft:
                self._create(zarr.create_group(draft.absolute()), block)
        try:
            self.group = zarr.open_group(self.path, mode="r+")
            same = self._holds_this_scan()
        except (OSError, ValueError, KeyError):
            same = False
        if not same:
            raise InputError(
                f"{self.path} holds something other than this scan; choose another name, "
                "or pass --overwrite (overwrite=True) to replace it."
            )
        self.arrays = {name: self.group[name] for name in grid.dims}
        self.block = self.arrays["status"].chunks

    def _identity(self) -> dict[str, Any]:
        attributes = self.grid.attributes
        return {
            key: attributes[key]
            for key in attributes
            if key not in ("jax_version", "gelu_scm_jax_version")
        }

    def _probe(self) -> np.ndarray:
        """Values that tell two functions of one name apart, at the grid's ends and middle."""
        axes = {path: np.sort(self.grid.axes[name]) for name, path in self.grid.parameters.items()}
        places = [
            {path: v[(len(v) - 1) * half // 2] for path, v in axes.items()} for half in range(3)
        ]
        return np.nan_to_num(np.ravel([self.grid.g.replace(place)(_PROBES) for place in places]))

    def _create(self, group: Any, block: tuple[int, ...]) -> None:
        group.update_attributes(
            {**self.grid.attributes, "probe": self._probe().tolist(), "unfinished": 1}
        )
        for name, values in self.grid.axes.items():
            group.create_array(name, data=values, dimension_names=[name], fill_value=np.nan)
        for name, dims in self.grid.dims.items():
            dtype = np.dtype(variables.dtype(name))
            group.create_array(
                name,
                shape=self.grid.shape[: len(dims)],
                chunks=block[: len(dims)],
                dtype=dtype,
                fill_value={"f": np.nan, "i": PENDING, "b": False}[dtype.kind],
                dimension_names=dims,
                attributes=variables.legend(name),
            )

    def _holds_this_scan(self) -> bool:
        group: Any = self.group
        return (
            all(group.attrs[key] == value for key, value in self._identity().items())
            and group["status"].metadata.dimension_names == tuple(self.grid.axes)
            and all(np.array_equal(group[name][:], v) for name, v in self.grid.axes.items())
            and np.allclose(group.attrs["probe"], self._probe(), rtol=1e-13, atol=0)
        )

    def is_done(self, block: Block) -> bool:
        return bool((self.arrays["status"][block] != PENDING).all())

    def finish(self, summary: dict[str, Any]) -> "xr.Dataset":
        if "unfinished" in self.group.attrs:
            self.group.update_attributes(summary)
            del self.group.attrs["unfinished"]
        return load(self.path)
