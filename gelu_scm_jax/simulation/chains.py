"""The chains at one α, from their start to their time series."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator

from gelu_scm_jax.kernels import KernelTable
from gelu_scm_jax.simulation.matching import order_parameters, summarize_overlaps
from gelu_scm_jax.simulation.sampler import Gibbs, advance, start_chains
from gelu_scm_jax.simulation.settings import CHUNK, Settings
from gelu_scm_jax.simulation.tasks import (
    draw_students,
    draw_training_tasks,
    error_on_fresh_inputs,
)
from gelu_scm_jax.support.compilation import Program
from gelu_scm_jax.theory.matrix import matrix_generalization_error
from gelu_scm_jax.theory.model import Committee

MAX_TEST_BATCHES = 32


def chunk_starts(settings: Settings) -> range:
    return range(-settings.warmup, settings.draws, CHUNK)


def run_chains(
    rng: Generator,
    model: Committee,
    table: KernelTable,
    alpha: float,
    examples: int,
    settings: Settings,
    report: Callable[[], None],
) -> dict[str, np.ndarray]:
    """Time series along (dataset, chain, draw), test errors along (batch, dataset), the last R."""
    g, beta = model.g, float(model.beta)
    # Separate streams keep the examples the same when only the start or the run's length changes.
    task_rng, chain_rng, test_rng = rng.spawn(3)
    tasks = draw_training_tasks(task_rng, model, examples, settings)
    gibbs = Gibbs(g, beta * examples) if examples else Gibbs(table, alpha * settings.K * settings.N)
    chains = start_chains(draw_students(chain_rng, np.asarray(tasks.teacher), settings))

    measured = [first for first in chunk_starts(settings) if first + CHUNK > 0]
    tested = measured[:: -math.ceil(len(measured) / MAX_TEST_BATCHES)]
    chunks, tests = [], []
    for first in chunk_starts(settings):
        chains, weights, seen = advance(chain_rng, chains, gibbs, tasks, first, settings)
        seen["eps_g"] = _generalization_errors(table, seen["R"], seen["Q"])
        chunk = {name: np.array(value)[: settings.draws - first] for name, value in seen.items()}
        R, Q = chunk.pop("R"), chunk.pop("Q")
        chunks.append(chunk | summarize_overlaps(R, Q, bool(table.even)))
        if first in tested:
            tests.append(error_on_fresh_inputs(test_rng, g, weights, tasks, settings.inputs))
        report()

    series = {
        name: np.moveaxis(np.concatenate([chunk[name] for chunk in chunks]), 0, -1)
        for name in chunks[0]
    }
    return {
        **series,
        **order_parameters(series, settings.K, settings.M, settings.start),
        # At β = 0 there are infinitely many examples, which cannot be overfitted.
        "eps_t": series["loss"] if examples else series["eps_g"] + float(model.noise_variance) / 2,
        "eps_g_test": np.array(tests),
        "R_matrix": R[-1],
    }


@Program
def _generalization_errors(table: KernelTable, R: Array, Q: Array) -> Array:
    each = jnp.vectorize(matrix_generalization_error, excluded={0}, signature="(k,m),(k,k)->()")
    return each(table, R, Q)
