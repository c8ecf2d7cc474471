"""gelu-scm figures: the GELU study."""

import sys
from dataclasses import astuple
from pathlib import Path
from typing import Annotated

import typer

from gelu_scm_jax.cli.output import print_table
from gelu_scm_jax.cli.transition import WEAK_MEANING
from gelu_scm_jax.studies.writing import NAMES, SUFFIXES, write_study
from gelu_scm_jax.support.files import check_output, output_folder
from gelu_scm_jax.support.progress import progress_bar


def run(
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("figures"),
) -> None:
    """Draw the six figures of the GELU study, and check the published claims."""
    out = output_folder(out)
    for name in NAMES:
        for suffix in SUFFIXES:
            check_output(out / f"{name}{suffix}", SUFFIXES, overwrite=True)
    with progress_bar("Drawing", len(NAMES)) as advance:
        claims = write_study(out, advance)
    print_table(["published claim", "computed", "agrees"], map(astuple, claims))
    print("\nrefined: true as far as a plot, or the site-symmetric ansatz, can show.")
    print(f"GELU and ReLU at 3 ≤ K < ∞ are weakly discontinuous: {WEAK_MEANING}.")
    print(f"Wrote {len(NAMES)} figures to {out}, as PNG, PDF and CSV.", file=sys.stderr)
