"""Result files: NetCDF, CSV and Zarr."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gelu_scm_jax.results.csv_files import read_csv, write_csv
from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.support.files import PathLike, as_path, atomic, check_output
from gelu_scm_jax.support.version import FORMAT_VERSION

if TYPE_CHECKING:
    import xarray as xr

RESULT_SUFFIXES = (".nc", ".csv", ".zarr")
_READ_AT_ONCE = 2**25


def check_result_path(path: PathLike, *, overwrite: bool) -> Path:
    path = check_output(path, RESULT_SUFFIXES, overwrite=overwrite)
    if path.is_dir() and any(path.iterdir()) and not (path / "zarr.json").exists():
        raise InputError(f"Cannot write {path}: it is a folder that holds no Zarr store.")
    return path


def save(result: "xr.Dataset", path: PathLike, *, overwrite: bool = False) -> None:
    """Write a result atomically, as NetCDF (.nc), CSV (.csv) or a Zarr store (.zarr)."""
    import xarray as xr

    if not isinstance(result, xr.Dataset):
        raise InputError(
            f"save takes a Dataset from learning_curve, scan or the like, and then a path; "
            f"it got a {type(result).__name__}."
        )
    path = check_result_path(path, overwrite=overwrite)
    result = result.drop_encoding()
    with atomic(path) as draft:
        match path.suffix.lower():
            case ".nc":
                result.to_netcdf(draft, engine="h5netcdf")
            case ".zarr":
                # Zarr has no standard type for NumPy's fixed-width strings.
                text = {
                    k: v.astype(object) for k, v in result.variables.items() if v.dtype.kind == "U"
                }
                result.assign(text).to_zarr(draft, consolidated=False)
            case _:
                write_csv(result, draft)


def load(path: PathLike) -> "xr.Dataset":
    """Read a saved result. A large Zarr store opens lazily, so it may exceed the memory."""
    import xarray as xr

    path = as_path(path)
    if not path.exists():
        raise InputError(f"Cannot read {path}: it does not exist.")
    try:
        match path.suffix.lower():
            case ".nc":
                result = xr.load_dataset(path, engine="h5netcdf")
            case ".zarr":
                result = xr.open_zarr(path.absolute(), consolidated=False, chunks=None)
                text = {
                    k: v.copy(data=np.array(v.values.tolist()))
                    for k, v in result.variables.items()
                    if v.dtype.kind == "T"
                }
                result = result.assign(text)
                # A lazy result would change if its store were replaced.
                result = result.load() if result.nbytes <= _READ_AT_ONCE else result
            case ".csv":
                result = read_csv(path)
            case _:
                raise ValueError(f"its name must end in {' or '.join(RESULT_SUFFIXES)}")
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error
    version = result.attrs.get("format_version")
    if version is None:
        raise InputError(f"{path} is not a result of gelu_scm_jax: it has no format version.")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; upgrade gelu_scm_jax to read it.")
    if result.attrs.get("unfinished"):
        raise InputError(f"{path} holds an unfinished scan; run the same scan again to finish it.")
    return result
