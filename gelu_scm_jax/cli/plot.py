"""gelu-scm plot: the picture of a saved result."""

from pathlib import Path
from typing import Annotated

import typer

from gelu_scm_jax.cli import options
from gelu_scm_jax.cli.files import check_outputs, write_outputs
from gelu_scm_jax.results.files import load


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A result: .nc, .csv or .zarr.")],
    out: Annotated[
        Path | None, typer.Option("--out", "--plot", help="The picture; by default FILE.png.")
    ] = None,
    quantity: options.Quantity = None,
) -> None:
    """Redraw a saved result."""
    result = load(file)
    write_outputs(
        result, *check_outputs(None, out or file.with_suffix(".png"), False), quantity=quantity
    )
