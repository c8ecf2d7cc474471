"""How much memory a simulation needs, and how much there is."""

import math

import jax
import numpy as np

from gelu_scm_jax.simulation.settings import CHUNK, TEST_BATCH, Settings
from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.support.machine import host_memory


def require_memory(settings: Settings, examples: list[int], dtype: type, per_unit: bool) -> None:
    needed, available = memory_needed(settings, examples, dtype, per_unit), memory_limit()
    if needed > available:
        data = f" with P = {max(examples):.3g} examples a data set" if any(examples) else ""
        advice = ", or raise beta (beta = 0 needs no examples)" if any(examples) else ""
        raise InputError(
            f"This run{data} needs about {needed / 2**30:.3g} GiB of memory and there are "
            f"{available / 2**30:.3g} GiB; lower N, K, datasets, chains or draws{advice}."
        )


def memory_needed(settings: Settings, examples: list[int], dtype: type, per_unit: bool) -> float:
    """Bytes at the peak. The factors count the copies that XLA and NumPy hold at once.

    `per_unit` says whether each unit has time series of its own.
    """
    K, M, N, datasets = map(float, (settings.K, settings.M, settings.N, settings.datasets))
    chains, rows = datasets * settings.chains, float(max(examples) + TEST_BATCH)
    inputs_and_fields = rows * (2 * datasets * N + 6 * chains * (K + M))
    weights = 16 * (K + M) * N
    overlaps = (8 * CHUNK + 2 * len(examples)) * K * (K + M)
    series = (36.0 + 16 * K * per_unit) * len(examples) * (settings.warmup + settings.draws)
    return np.dtype(dtype).itemsize * inputs_and_fields + 8 * chains * (weights + overlaps + series)


def memory_limit() -> float:
    """Bytes on the accelerator, or else on the machine or in its container."""
    device = jax.devices()[0].memory_stats() or {}
    return min(device.get("bytes_limit", math.inf), host_memory())
