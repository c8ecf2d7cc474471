"""Results as xarray Datasets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from gelu_scm_jax.numerics.arrays import Array
from gelu_scm_jax.results.provenance import attributes as provenance
from gelu_scm_jax.results.records import StationaryPoint
from gelu_scm_jax.results.variables import ONSET, legend
from gelu_scm_jax.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

Block = tuple[slice, ...]
_OWN_DIMS = ("branch", "alpha", "student", "teacher", "other_student", "dataset", "chain", "draw")
_MATRICES = {"R": ("student", "teacher"), "Q": ("student", "other_student")}


@dataclass(frozen=True)
class Plan:
    """A Dataset that is still to be computed, in blocks of one shape."""

    axes: dict[str, np.ndarray]
    dims: dict[str, tuple[str, ...]]  # of each variable: the first few axes
    block: tuple[int, ...]
    attributes: dict[str, Any]
    function: str  # identifies the activation
    named: bool  # whether its spec does that too

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))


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


def search_dataset(points: Sequence[StationaryPoint]) -> "xr.Dataset":
    """The points along `point`. Their paths, if kept, run along `step` and are padded with NaN."""
    if len({np.shape(getattr(point, "R", ())) for point in points}) > 1:
        raise InputError("The points to save must all come from searches with the same K and M.")
    names = [field.name for field in fields(StationaryPoint) if field.name != "path"]
    variables = {
        name: (("point", *_MATRICES.get(name, ())), np.array([getattr(p, name) for p in points]))
        for name in names
    }
    if steps := max((len(point.path.R) for point in points if point.path), default=0):
        for name in ("R", "Q", "eps_g", "free_energy"):
            (_, *dims), values = variables[name]
            paths = np.full((len(points), steps, *values.shape[1:]), np.nan)
            for row, point in zip(paths, points, strict=True):
                if point.path:
                    row[: len(point.path.R)] = getattr(point.path, name)
            variables[f"path_{name}"] = ("point", "step", *dims), paths
    return dataset(variables, {}, provenance("search", **getattr(points, "settings", {})))


def as_computed(result: "xr.Dataset") -> "xr.Dataset":
    """A learning curve or a scan in its own layout again, after xarray has transposed or masked it.

    Dimensions that joining added come after those of a scan's parameters, and before the rest.
    """
    varied = [name.removeprefix("g_") for name in map(str, result.dims)]
    paths = str(result.attrs.get("varied", "")).split(",")
    last = ["beta", "noise_variance", "K", "branch", "alpha", "student", "teacher", "other_student"]
    pairs = list(zip(map(str, result.dims), varied, strict=True))
    first = [dim for path in paths for dim, name in pairs if name == path and dim not in last]
    result = result.transpose(*first, ..., *(dim for dim in last if dim in result.dims))
    # A mask spreads the transition over all states.
    spread = {
        name: result[name].max(dims)
        for name in ONSET
        if name in result and (dims := [d for d in ("branch", "alpha") if d in result[name].dims])
    }
    return result.assign(spread)


def joined_dims(result: "xr.Dataset") -> list[str]:
    """The dimensions that the result did not have when it was computed."""
    paths = str(result.attrs.get("varied", "")).split(",")
    own = {*_OWN_DIMS, *paths, *(f"g_{path}" for path in paths)}
    if result.attrs.get("kind") in ("transition_scan", "state_scan"):
        own |= {"beta", "noise_variance", "K"}
    return [str(dim) for dim in result.dims if dim not in own]
