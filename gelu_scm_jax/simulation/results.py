"""The Dataset of a simulation."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gelu_scm_jax.results.status import Status, grade
from gelu_scm_jax.simulation.settings import Settings
from gelu_scm_jax.simulation.statistics import (
    MAX_R_HAT,
    MIN_EFFECTIVE_SAMPLES,
    estimate,
    has_mixed,
    standard_error,
)
from gelu_scm_jax.support.errors import warn

if TYPE_CHECKING:
    import xarray as xr

WITH_SERIES = ("R", "S", "C", "delta", "eps_g", "eps_t")
QUANTITIES = ("R", "S", "C", "delta", "eps_g", "eps_g_test", "eps_t")


def label_run(run: dict[str, np.ndarray], settings: Settings, examples: int) -> "xr.Dataset":
    """Means, errors, diagnostics and time series at one α."""
    import xarray as xr

    def replicas(series: np.ndarray) -> np.ndarray:
        """Without examples there is no disorder: all chains sample one distribution."""
        return series if examples else series.reshape(1, -1, series.shape[-1])

    kept = slice(settings.warmup, None)
    estimates = {name: estimate(replicas(run[name][..., kept])) for name in WITH_SERIES}
    means = {name: (found.mean, found.error) for name, found in estimates.items()}
    # Each test batch is new, but the weights that it tests are as correlated as their ε_g.
    tests = run["eps_g_test"]
    spreads = standard_error(tests), standard_error(tests.mean(axis=0)), means["eps_g"][1]
    means["eps_g_test"] = tests.mean(), max(spreads)

    constant = {"C": settings.K == 1, "S": settings.K == settings.M == 1}
    varying = [found for name, found in estimates.items() if not constant.get(name)]
    r_hat = max(found.r_hat for found in varying)
    effective_samples = min(found.effective_samples for found in varying)
    finite = np.isfinite(list(means.values())).all()
    status = grade(found=finite, accurate=has_mixed(r_hat, effective_samples))
    if not finite:
        means = dict.fromkeys(means, (np.nan, np.nan))

    variables: dict[str, Any] = {}
    for name in QUANTITIES:
        variables[name], variables[f"{name}_error"] = means[name]
    variables.update(
        examples=examples,
        acceptance=run["acceptance"][..., kept].mean(),
        effective_samples=effective_samples,
        r_hat=r_hat,
        status=np.int8(status),
        **{f"{name}_series": (("dataset", "chain", "draw"), run[name]) for name in WITH_SERIES},
        R_matrix=(("dataset", "chain", "student", "teacher"), run["R_matrix"]),
    )
    return xr.Dataset(variables, coords={"draw": np.arange(-settings.warmup, settings.draws)})


def warn_of_doubts(result: "xr.Dataset") -> None:
    def alphas(points: "xr.Dataset") -> str:
        return ", ".join(f"{alpha:g}" for alpha in points["alpha"].values)

    failed = result.isel(alpha=result["status"].values == Status.FAILED)
    if failed.sizes["alpha"]:
        warn(f"The simulation failed at alpha = {alphas(failed)}: its errors are not finite.")
    unmixed = result.isel(alpha=result["status"].values == Status.INACCURATE)
    if unmixed.sizes["alpha"]:
        warn(
            f"The chains have not mixed at alpha = {alphas(unmixed)}: R-hat reaches "
            f"{unmixed['r_hat'].values.max():.2f} (at most {MAX_R_HAT} is wanted) and the "
            f"effective samples fall to {unmixed['effective_samples'].values.min():.0f} (at least "
            f"{MIN_EFFECTIVE_SAMPLES}); look at the time series, and raise warmup, draws or "
            "leapfrog_steps."
        )
    if result["examples"].any() and result.sizes["dataset"] == 1:
        warn("With datasets=1 the error bars leave out the spread between data sets.")
