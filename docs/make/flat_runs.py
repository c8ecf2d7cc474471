"""The studies behind docs/flat-minima.md. Each is kept in a file, and is run only once."""

from pathlib import Path

import xarray as xr

from gelu_scm_jax.networks import flat_minima
from gelu_scm_jax.results.files import load, save

FOLDER = Path(__file__).parents[2] / "build" / "flat-minima"
# A seed draws its own points, so these share none with the seeds that are reported.
VALIDATION_SEEDS = range(100, 140)
RATES = (0.001, 0.003, 0.01)
ARMS = [
    ("plain", {}),
    *(("weight_decay", {"weight_decay": value}) for value in (1e-4, 1e-3, 1e-2)),
    *(("flat_minimum_search", {"lambda_step": value}) for value in (0.03, 0.1, 0.3, 1.0)),
]
TWO_LAYERS = [10, 10]
TWO_LAYER_STEPS = (0.01, 0.03, 0.1)
STUDIES = {
    "one-layer": {},
    "fifty-seeds": {"seeds": 50, "algorithms": "plain,flat_minimum_search"},
    "two-layers": {"widths": TWO_LAYERS},
    "gelu": {"activations": "gelu"},
    "committee": {"task": "committee"},
}


def _kept(name: str, **settings: object) -> xr.Dataset:
    path = FOLDER / f"{name}.nc"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        save(flat_minima(**settings), path)
    return load(path)


def study(name: str) -> xr.Dataset:
    return _kept(name, **STUDIES[name])


def validation(rate: float, arm: tuple[str, dict]) -> xr.Dataset:
    algorithm, strength = arm
    name = "-".join(map(str, ["validation", rate, algorithm, *strength.values()]))
    return _kept(name, algorithms=algorithm, rate=rate, seeds=VALIDATION_SEEDS, **strength)


def two_layer_validation(lambda_step: float) -> xr.Dataset:
    return _kept(
        f"validation-two-layers-{lambda_step}",
        algorithms="flat_minimum_search",
        widths=TWO_LAYERS,
        lambda_step=lambda_step,
        seeds=VALIDATION_SEEDS[:10],
    )
