"""Results as xarray Datasets."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gelu_scm_jax.numerics.arrays import Array
from gelu_scm_jax.results.variables import legend

if TYPE_CHECKING:
    import xarray as xr


def dataset(
    variables: Mapping[str, tuple[tuple[str, ...], Array]],
    coordinates: Mapping[str, Any],
    attributes: Mapping[str, Any],
) -> "xr.Dataset":
    """From each variable's dimensions and values. Codes come with their meanings."""
    import xarray as xr

    # Without `fastpath`, xarray imports dask to ask whether these arrays are dask's.
    labeled = {
        name: xr.Variable(dims, values, legend(name), fastpath=True)
        for name, (dims, values) in variables.items()
    }
    axes = {
        name: xr.Variable(name, np.asarray(values), fastpath=True)
        for name, values in coordinates.items()
    }
    return xr.Dataset(labeled, coords=axes, attrs=attributes)
