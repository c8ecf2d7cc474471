"""gelu-scm figures: the GELU study."""

import sys
from dataclasses import astuple
from pathlib import Path
from typing import Annotated

import typer

from gelu_scm_jax.cli.output import print_table
from gelu_scm_jax.cli.transition import WEAK_MEANING
from gelu_scm_jax.support.files import atomic, check_output, output_folder
from gelu_scm_jax.support.progress import progress_bar


def run(
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("figures"),
) -> None:
    """Draw the six figures of the GELU study, and check the published claims."""
    from gelu_scm_jax.plots.style import save_figure
    from gelu_scm_jax.studies.figures import FIGURES
    from gelu_scm_jax.studies.gelu import claims

    out, suffixes = output_folder(out), (".png", ".pdf", ".csv")
    for name in FIGURES:
        for suffix in suffixes:
            check_output(out / f"{name}{suffix}", suffixes, overwrite=True)
    with progress_bar("Drawing", len(FIGURES)) as advance:
        for name, draw in FIGURES.items():
            figure, table = draw()
            save_figure(figure, out / f"{name}.png")
            save_figure(figure, out / f"{name}.pdf")
            with atomic(out / f"{name}.csv") as draft:
                table.to_csv(draft, index=False)
            advance()
    print_table(["published claim", "computed", "agrees"], map(astuple, claims()))
    print("\nrefined: true as far as a plot, or the site-symmetric ansatz, can show.")
    print(f"GELU and ReLU at 3 ≤ K < ∞ are weakly discontinuous: {WEAK_MEANING}.")
    print(f"Wrote {len(FIGURES)} figures to {out}, as PNG, PDF and CSV.", file=sys.stderr)
