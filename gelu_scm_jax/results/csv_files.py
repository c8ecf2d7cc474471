"""A Dataset as a plain table, one row a grid point.

The first cell of the last column, `metadata`, holds the attributes and the layout as JSON. Any
CSV reader can thus open the file, and `read_csv` restores the whole Dataset.
"""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gelu_scm_jax.results.status import CODES
from gelu_scm_jax.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

MAX_ROWS = 2 * 10**7


def check_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{rows:,} rows are too many for CSV (at most {MAX_ROWS:,}); use .zarr.")


def write_csv(result: "xr.Dataset", path: Path) -> None:
    check_rows(math.prod(result.sizes.values()))
    metadata = {
        "attributes": result.attrs,
        "sizes": dict(result.sizes),
        "coordinates": list(result.coords),
        "variables": {
            name: {"dims": variable.dims, "dtype": variable.dtype.str, "attrs": variable.attrs}
            for name, variable in result.variables.items()
        },
    }
    table = (result if result.dims else result.expand_dims("row")).to_dataframe().reset_index()
    for name in CODES.keys() & result.variables.keys():
        if result[name].dtype.kind == "i":
            table[name] = table[name].map({code.value: str(code) for code in CODES[name]})
    table["metadata"] = ""
    table.loc[0, "metadata"] = json.dumps(metadata, default=lambda value: value.tolist())
    table.to_csv(path, index=False, na_rep="nan")


def read_csv(path: Path) -> "xr.Dataset":
    import pandas as pd
    import xarray as xr

    table = pd.read_csv(path, dtype=str, keep_default_na=False, skipinitialspace=True)
    table = table.rename(columns=str.strip)
    table = table[(table != "").any(axis=1)]
    if "metadata" not in table or table.empty or not table["metadata"].iloc[0]:
        raise ValueError("its first row has no comma-separated metadata cell, as `save` writes")
    metadata = json.loads(table["metadata"].iloc[0])
    sizes = metadata["sizes"]
    if len(table) != math.prod(sizes.values()):
        raise ValueError(f"it has {len(table)} rows, not the {math.prod(sizes.values())} saved")
    variables = {}
    for name, layout in metadata["variables"].items():
        values = _parse(name, table[name].str.strip(), np.dtype(layout["dtype"]))
        full = xr.Variable(list(sizes), values.reshape(list(sizes.values())), layout["attrs"])
        variable = full.isel({dim: 0 for dim in sizes if dim not in layout["dims"]})
        if not variable.broadcast_equals(full):
            raise ValueError(f"its rows were reordered, or its column {name} was edited")
        variables[name] = variable.transpose(*layout["dims"])
    return xr.Dataset(variables, attrs=metadata["attributes"]).set_coords(metadata["coordinates"])


def _parse(name: str, column: Any, dtype: np.dtype) -> np.ndarray:
    if (name in CODES and dtype.kind == "i") or dtype.kind == "b":
        words = {str(value).lower(): value for value in CODES.get(name, (False, True))}
        return np.array([words[word] for word in column.str.lower()], dtype=dtype)
    return column.to_numpy(dtype=object).astype(dtype)
