"""The study's files, written by two processes, since matplotlib can use only one core."""

import multiprocessing
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import jax

from gelu_scm_jax.support.files import atomic
from gelu_scm_jax.support.machine import exit_promptly

if TYPE_CHECKING:
    from gelu_scm_jax.studies.gelu import Claim

# Each is drawn by the function of `figures` with its name.
NAMES = (
    "1_activations",
    "2_overlaps_by_width",
    "3_overlaps_by_gamma",
    "4_critical_alpha",
    "5_alpha_of_delta",
    "6_learning_curves",
)
SUFFIXES = (".png", ".pdf", ".csv")
# Under half of the work, since the helper starts later. The claims share numbers with the rest.
_DELEGATED = NAMES[1:3]


def write_study(folder: Path, advance: Callable[[], None]) -> "list[Claim]":
    """Write the figures, with a call of `advance` for each, and return the claims."""
    spawn = multiprocessing.get_context("spawn")
    helper = ProcessPoolExecutor(1, spawn, _become_helper)
    try:
        delegated = [helper.submit(_write, name, folder) for name in _DELEGATED]
        from gelu_scm_jax.studies.gelu import claims

        for name in NAMES:
            if name not in _DELEGATED:
                _write(name, folder)
                advance()
        checked = claims()
        for future in delegated:
            future.result()
            advance()
        return checked
    finally:
        helper.shutdown(wait=False, cancel_futures=True)


def _become_helper() -> None:
    # The first process has reserved most of a GPU's memory, and it reports an interruption.
    jax.config.update("jax_platforms", "cpu")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_promptly()


def _write(name: str, folder: Path) -> None:
    from gelu_scm_jax.plots.style import save_figure
    from gelu_scm_jax.studies import figures

    figure, table = getattr(figures, name.partition("_")[2])()
    save_figure(figure, folder / f"{name}.png")
    save_figure(figure, folder / f"{name}.pdf")
    with atomic(folder / f"{name}.csv") as draft:
        table.to_csv(draft, index=False)
