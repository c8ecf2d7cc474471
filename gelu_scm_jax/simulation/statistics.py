"""Means, error bars and mixing diagnostics of time series."""

from dataclasses import dataclass

import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from gelu_scm_jax.support.compilation import Program
from gelu_scm_jax.support.errors import import_extra

MAX_R_HAT = 1.1
MIN_EFFECTIVE_SAMPLES = 100


@dataclass(frozen=True)
class Average:
    mean: float
    error: float
    effective_samples: float
    r_hat: float


@Program
def _diagnostics(series: Float[Array, "dataset chain draw"]) -> tuple[Array, Array]:
    """Effective samples and R̂ of each data set. Chains are cut in two, so that drift shows."""
    diagnostics = import_extra("blackjax", "sampling").diagnostics
    datasets, chains, draws = series.shape
    halves = series[..., draws % 2 :].reshape(datasets, 2 * chains, draws // 2)
    return (
        jax.vmap(diagnostics.effective_sample_size)(halves),
        jax.vmap(diagnostics.potential_scale_reduction)(halves),
    )


def standard_error(independent: np.ndarray) -> float:
    """Of the mean of independent values; 0 for a single one, which shows no spread."""
    return independent.std(ddof=1) / np.sqrt(independent.size) if independent.size > 1 else 0.0


def estimate(series: Float[np.ndarray, "dataset chain draw"]) -> Average:
    """The mean over data sets, chains and draws.

    The spread of the data sets' means contains both the disorder and the thermal noise. From few
    data sets it can come out too small, so the thermal noise, from the autocorrelation, is a floor.
    """
    effective_samples, r_hat = map(np.asarray, _diagnostics(series))
    # A chain that never moved has no variance to diagnose.
    effective_samples = np.maximum(np.nan_to_num(effective_samples), 1)
    thermal = np.sqrt(np.sum(series.var(axis=(1, 2), ddof=1) / effective_samples)) / len(series)
    return Average(
        mean=series.mean(),
        error=max(thermal, standard_error(series.mean(axis=(1, 2)))),
        effective_samples=effective_samples.sum(),
        r_hat=np.where(np.isnan(r_hat), np.inf, r_hat).max(),
    )


def has_mixed(r_hat: float, effective_samples: float) -> bool:
    return r_hat <= MAX_R_HAT and effective_samples >= MIN_EFFECTIVE_SAMPLES
