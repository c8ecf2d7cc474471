"""`simulate`: from a model to a Dataset."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from gelu_scm_jax.activations import activation
from gelu_scm_jax.activations.custom import identity
from gelu_scm_jax.results.checkpoints import Checkpoints, digest
from gelu_scm_jax.results.provenance import attributes
from gelu_scm_jax.simulation.chains import chunk_starts, run_chains
from gelu_scm_jax.simulation.memory import require_memory
from gelu_scm_jax.simulation.results import label_run, warn_of_doubts
from gelu_scm_jax.simulation.settings import (
    check_settings,
    count_examples,
    key_words,
)
from gelu_scm_jax.simulation.tasks import input_type
from gelu_scm_jax.support.checks import axis
from gelu_scm_jax.support.errors import import_extra
from gelu_scm_jax.support.files import PathLike, output_folder
from gelu_scm_jax.support.progress import progress_bar
from gelu_scm_jax.support.tracing import lenient
from gelu_scm_jax.support.version import __version__
from gelu_scm_jax.theory.attributes import model_attributes
from gelu_scm_jax.theory.model import Committee, kernel_table, warn_if_inaccurate

if TYPE_CHECKING:
    import xarray as xr


@lenient
def simulate(
    model: Committee,
    alpha: Any,
    N: int = 160,
    *,
    key: Any,
    start: str = "random",
    inputs: str = "gaussian",
    datasets: int | None = None,
    chains: int = 4,
    warmup: int = 100,
    draws: int = 400,
    leapfrog_steps: int = 8,
    progress: bool | None = None,
    runs_folder: PathLike | None = None,
) -> "xr.Dataset":
    """Sample a student with N inputs on its spheres |w|² = N, by Hamiltonian Monte Carlo.

    For β > 0 the weight is exp(−β Σ ½(σ − y)²) over P = αKN/β examples, with `inputs` that are
    "gaussian" or "binary" (±1). For β = 0 it is exp(−αKN ε_g).

    Each of the `datasets` (4, or 1 at β = 0) has its own teacher and examples, and `chains`
    chains. They `start` "random", "specialized" or "antispecialized", tune themselves for `warmup`
    draws and are then measured for `draws`. A draw takes `leapfrog_steps` gradients on average.

    The result holds R, S, C, delta, eps_g, eps_g_test and eps_t, their standard errors (`R_error`)
    and time series (`R_series`), along `alpha` if that is a list. Where the chains have not mixed,
    its status is inaccurate and a ResultWarning says so.

    Each finished α is kept in `runs_folder`, from which the same call goes on.
    """
    settings = check_settings(
        model,
        N=N,
        start=start,
        inputs=inputs,
        datasets=datasets,
        chains=chains,
        warmup=warmup,
        draws=draws,
        leapfrog_steps=leapfrog_steps,
    )
    alphas, words = axis("alpha", alpha, low=0), key_words(key)
    counts = count_examples(settings, alphas, float(model.beta))
    require_memory(settings, counts, input_type(model.g, model.beta, max(counts)))
    blackjax = import_extra("blackjax", "sampling")
    import xarray as xr

    table = kernel_table(model)
    warn_if_inaccurate(table)
    checkpoints = Checkpoints(None if runs_folder is None else output_folder(runs_folder))
    common = digest(
        identity(activation(model.g)), model_attributes(model), settings, words, __version__
    )
    streams = np.random.default_rng(words).spawn(len(alphas))
    points = []
    with progress_bar("Sampling", len(alphas) * len(chunk_starts(settings)), progress) as report:
        for index, (value, examples) in enumerate(zip(alphas.tolist(), counts, strict=True)):
            # The place in the list chooses the random numbers.
            if (kept := checkpoints.read(name := digest(common, index, value))) is None:
                run = run_chains(streams[index], model, table, value, examples, settings, report)
                # Sums depend on the order in memory, which a checkpoint does not keep.
                run = {key: np.ascontiguousarray(each) for key, each in run.items()}
                checkpoints.write(name, {key: each.tolist() for key, each in run.items()})
            else:
                run = {key: np.array(each) for key, each in kept.items()}
                report(len(chunk_starts(settings)))
            points.append(label_run(run, settings, examples))

    result = xr.concat(points, "alpha", join="exact").assign_coords(alpha=alphas)
    result.attrs = attributes(
        "simulation",
        **{**asdict(settings), **model_attributes(model)},
        key=words,
        blackjax_version=blackjax.__version__,
    )
    warn_of_doubts(result)
    return result if np.ndim(alpha) else result.squeeze("alpha")
