"""Activations compared on a preset, each at the rate that held-out data choose."""

from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from gelu_scm_jax.networks.data.files import DataLike
from gelu_scm_jax.networks.models.dense import Network, count_weights
from gelu_scm_jax.networks.training import arguments
from gelu_scm_jax.networks.training.arguments import Activations, Numbers
from gelu_scm_jax.networks.training.presets import PRESETS, RATES, Preset, prepare
from gelu_scm_jax.networks.training.runs import MAX_WEIGHTS, History, Run, Trainer
from gelu_scm_jax.results.provenance import attributes
from gelu_scm_jax.support.checks import integer
from gelu_scm_jax.support.errors import InputError, choose, warn
from gelu_scm_jax.support.files import PathLike, output_folder
from gelu_scm_jax.support.progress import progress_bar
from gelu_scm_jax.support.tracing import lenient

if TYPE_CHECKING:
    import xarray as xr


@lenient
def train(
    preset: str,
    data: DataLike,
    activations: Activations = "gelu,relu,elu",
    *,
    epochs: int | None = None,
    rates: Numbers = RATES,
    pilot_epochs: int | None = None,
    widths: Numbers | None = None,
    dropout: Numbers | None = None,
    batch_size: int | None = None,
    seeds: Numbers = 3,
    runs_folder: PathLike | None = None,
    progress: bool | None = None,
) -> "xr.Dataset":
    """Learning curves of a preset, with dims (activation, dropout, seed, epoch).

    `data` is a folder of idx files, an .npz file, or a mapping with the keys x_train, y_train,
    x_test and y_test. `activations` may include "gate". The first seed is trained at every rate
    for `pilot_epochs` (by default all), and the rate that ends best on held-out data trains the
    rest. `seeds` is a count or a list. Finished runs are kept in `runs_folder`, and are not
    trained again. Arguments left at None take the preset's values.
    """
    import xarray as xr

    name = choose(preset, PRESETS, "preset")
    setup = _override(PRESETS[name], epochs, widths, dropout, batch_size)
    networks, seeds = arguments.named_networks(activations), arguments.seed_list(seeds)
    rates = arguments.distinct("rates", rates, low=1e-30, high=1e30)
    pilot_epochs = setup.epochs if pilot_epochs is None else pilot_epochs
    pilot_epochs = integer("pilot_epochs", pilot_epochs, high=setup.epochs)
    if len(rates) == 1:
        pilot_epochs = setup.epochs
    problem = prepare(setup, data)
    if (weights := count_weights(problem.sizes)) > MAX_WEIGHTS:
        raise InputError(f"The network has {weights:,} weights; the limit is {MAX_WEIGHTS:,}.")
    folder = None if runs_folder is None else output_folder(runs_folder)

    criterion = "held_out_loss" if setup.autoencoder else "held_out_error"
    work = len(seeds) * setup.epochs + (len(rates) > 1) * len(rates) * pilot_epochs
    with progress_bar(name, len(networks) * len(setup.dropout) * work, progress) as advance:
        trainer = Trainer(problem, folder, advance)
        arms = [
            _arm(trainer, replace(network, dropout=p), rates, seeds, pilot_epochs, setup, criterion)
            for network, p in product(networks.values(), setup.dropout)
        ]
    rows = [
        arms[first : first + len(setup.dropout)]
        for first in range(0, len(arms), len(setup.dropout))
    ]
    result = xr.combine_nested(rows, ["activation", "dropout"], data_vars="all").assign_coords(
        activation=list(networks),
        dropout=list(setup.dropout),
        seed=list(seeds),
        epoch=np.arange(1, setup.epochs + 1),
        pilot_rate=list(rates),
    )
    result = result.transpose("activation", "dropout", ...)
    final = result[criterion].isel(epoch=-1, drop=True)
    result["best_dropout"] = final.median("seed", skipna=False).idxmin("dropout")
    _warn_of_divergence(result)
    result.attrs = attributes(
        "training",
        preset=name,
        sizes=list(problem.sizes),
        batch_size=problem.batch_size,
        pilot_epochs=pilot_epochs,
        criterion=criterion,
        examples=[len(part.inputs) for part in (problem.training, problem.held_out, problem.test)],
        scaling=problem.scaling,
        data_sha256=problem.digest,
        device=", ".join(sorted({record["device"] for record in trainer.finished.values()})),
    )
    return result


def _override(
    preset: Preset,
    epochs: int | None,
    widths: Numbers | None,
    dropout: Numbers | None,
    batch_size: int | None,
) -> Preset:
    if epochs is not None:
        preset = replace(preset, epochs=integer("epochs", epochs, high=arguments.MAX_EPOCHS))
    if widths is not None:
        preset = replace(preset, widths=arguments.hidden_widths(widths))
    if dropout is not None:
        preset = replace(preset, dropout=arguments.distinct("dropout", dropout, low=0, high=0.99))
    if batch_size is not None:
        preset = replace(preset, batch_size=integer("batch_size", batch_size))
    return preset


def _arm(
    trainer: Trainer,
    network: Network,
    rates: tuple[float, ...],
    seeds: tuple[int, ...],
    pilot_epochs: int,
    preset: Preset,
    criterion: str,
) -> "xr.Dataset":
    """The runs of one activation at one dropout."""
    import xarray as xr

    def final(records: list[History], name: str) -> np.ndarray:
        return np.array([record["curves"][name][-1] for record in records])

    best, pilots = 0, None
    if len(rates) > 1:
        pilots = trainer.records(network, [Run(rate, seeds[0]) for rate in rates], pilot_epochs)
        # The loss breaks ties in the error, and NaN sorts last.
        best = np.lexsort([final(pilots, "held_out_loss"), final(pilots, criterion)])[0]
    records = trainer.records(network, [Run(rates[best], seed) for seed in seeds], preset.epochs)
    curves = {
        name: (("seed", "epoch"), [record["curves"][name] for record in records])
        for name in records[0]["curves"]
    }
    scores = final(pilots or records[:1], criterion)
    return xr.Dataset({**curves, "rate": rates[best], "pilot_score": ("pilot_rate", scores)})


def _warn_of_divergence(result: "xr.Dataset") -> None:
    finite = np.isfinite(result.held_out_loss.values).all(axis=(1, 2, 3))
    if not finite.all():
        names = ", ".join(result.activation.values[~finite])
        warn(f"Training diverged with {names}, whose curves are not finite; try lower rates.")
