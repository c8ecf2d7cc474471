"""A Dataset as a Zarr store whose damage is noticed."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gelu_scm_jax.results import integrity
from gelu_scm_jax.results.integrity import GROUP, LAYOUT, OWNER, CheckedStore
from gelu_scm_jax.results.status import Status
from gelu_scm_jax.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

_READ_AT_ONCE = 2**25
# A result with the status ok has these, whatever its K.
_NEVER_NAN = ("R", "eps_g", "eps_t", "free_energy", "free_energy_per_unit", "alpha_c", "alpha_s")


def write_zarr(result: "xr.Dataset", path: Path) -> None:
    store, checkpoints = CheckedStore(path), integrity.begin(path)
    # Zarr has no standard type for NumPy's fixed-width strings.
    text = {k: v.astype(object) for k, v in result.variables.items() if v.dtype.kind == "U"}
    result = result.assign(text).assign_attrs({OWNER: checkpoints.owner})
    result.to_zarr(store, mode="a", consolidated=False, zarr_format=3, write_empty_chunks=True)
    checkpoints.write(LAYOUT, {"files": store.take_written(), "checkpoints": 1})


def read_zarr(path: Path) -> "xr.Dataset":
    import xarray as xr

    store, attributes = CheckedStore(path, read_only=True), integrity.attributes_of(path)
    if attributes.get("unfinished"):
        return xr.Dataset(attrs=attributes)
    if OWNER in attributes and not (path / GROUP).exists():
        raise InputError(
            f"{path} has lost its checksums, so it may be damaged; copy it again or, if xarray "
            "made this copy, read it with xarray.open_zarr."
        )
    # Format 1 has no checksums.
    if (path / GROUP).exists():
        store.expected.update(integrity.manifest_of(path))
    result = xr.open_zarr(store, consolidated=False, chunks=None, zarr_format=3)
    result.attrs.pop(OWNER, None)
    if not store.expected and "probe" in attributes:
        _require_chunks(path, result)
    text = {
        name: variable.copy(data=np.array(variable.values.tolist()))
        for name, variable in result.variables.items()
        if variable.dtype.kind in "TO"
    }
    result = result.assign(text)
    return result.load() if result.nbytes <= _READ_AT_ONCE else result


def _require_chunks(path: Path, result: "xr.Dataset") -> None:
    """A scan without checksums left out only the chunks that hold nothing but NaN."""
    for name in {*_NEVER_NAN, "status", "order"} & set(map(str, result.data_vars)):
        variable = result[name]
        steps = variable.encoding["chunks"]
        counts = (
            range(-(-length // step)) for length, step in zip(variable.shape, steps, strict=True)
        )
        for index in itertools.product(*counts):
            if (path / (key := "/".join([name, "c", *map(str, index)]))).exists():
                continue
            block = {
                dim: slice(i * step, (i + 1) * step)
                for dim, i, step in zip(variable.dims, index, steps, strict=True)
            }
            if variable.dtype.kind == "i":
                lost = bool((variable.isel(block) < 0).any())
            else:
                lost = "status" in result and bool((result.status.isel(block) == Status.OK).any())
            if lost:
                raise integrity.damage(path, f"{key} is missing")
