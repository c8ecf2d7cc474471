"""gelu-scm table: the transitions of several activations."""

from typing import Annotated

import typer

from gelu_scm_jax.activations import BUILTINS, activation
from gelu_scm_jax.cli import options
from gelu_scm_jax.cli.output import print_table
from gelu_scm_jax.solvers.symmetric.api import transition
from gelu_scm_jax.theory.model import Committee

COLUMNS = ("alpha_s", "alpha_c", "alpha_d", "jump", "order", "status")


def run(
    specs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ACTIVATION]...", help="By default, every built-in."),
    ] = None,
    K: options.Widths = "2,5,inf",
) -> None:
    """Print a Markdown table of transitions, one row for each activation and K."""
    widths = options.parse_widths(K)
    models = [Committee(activation(spec), width) for spec in specs or BUILTINS for width in widths]
    onsets = map(transition, models)
    rows = [
        [model.g.spec, model.K, *(getattr(onset, name) for name in COLUMNS)]
        for model, onset in zip(models, onsets, strict=True)
    ]
    print_table(["activation", "K", *COLUMNS], rows, digits=8)
