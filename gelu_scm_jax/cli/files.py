"""The files that a command writes: checked before it computes, and named afterward."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gelu_scm_jax.results.files import check_result_path, save

if TYPE_CHECKING:
    import xarray as xr


def check_outputs(
    out: Path | None, plot: Path | None, overwrite: bool
) -> tuple[Path | None, Path | None]:
    if plot is not None:
        from gelu_scm_jax.plots.style import check_image

        plot = check_image(plot)
    return out and check_result_path(out, overwrite=overwrite), plot


def write_outputs(
    result: "xr.Dataset",
    out: Path | None,
    plot: Path | None,
    overwrite: bool = False,
    tabulated: Sequence[str] | None = None,
    **drawing: Any,
) -> None:
    """The result goes first, so that a picture that cannot be drawn loses nothing.

    A CSV keeps only the `tabulated` dimensions, if they are given.
    """
    if out is not None:
        others = set(result.dims) - set(tabulated or result.dims)
        kept = result.drop_dims(others) if out.suffix.lower() == ".csv" else result
        save(kept, out, overwrite=overwrite)
        print(f"Wrote {out}.", file=sys.stderr)
    if plot is not None:
        from gelu_scm_jax.plots.results import figure_of
        from gelu_scm_jax.plots.style import save_figure

        save_figure(figure_of(result, **drawing), plot)
        print(f"Wrote {plot}.", file=sys.stderr)
