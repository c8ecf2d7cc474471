"""The chains at one α, from their start to their time series."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.random import Generator

from gelu_scm_jax.simulation.gibbs import Gibbs
from gelu_scm_jax.simulation.matching import order_parameters
from gelu_scm_jax.simulation.network import student_readout
from gelu_scm_jax.simulation.observables import observe
from gelu_scm_jax.simulation.sampler import advance, start_chains
from gelu_scm_jax.simulation.settings import CHUNK, Settings
from gelu_scm_jax.simulation.signs import idle_signs
from gelu_scm_jax.simulation.starts import draw_students, learned_at_start
from gelu_scm_jax.simulation.tasks import draw_training_tasks, error_on_fresh_inputs
from gelu_scm_jax.simulation.units import PER_UNIT, in_common_order
from gelu_scm_jax.support.compilation import Program
from gelu_scm_jax.theory import matrix
from gelu_scm_jax.theory.model import Committee
from gelu_scm_jax.theory.networks import Student
from gelu_scm_jax.theory.problem import Problem

MAX_TEST_BATCHES = 32


def chunk_starts(settings: Settings) -> range:
    return range(-settings.warmup, settings.draws, CHUNK)


def run_chains(
    rng: Generator,
    model: Committee,
    problem: Problem,
    alpha: float,
    examples: int,
    settings: Settings,
    given: Student | None,
    report: Callable[[], None],
) -> dict[str, np.ndarray]:
    """Time series along (dataset, chain, draw), test errors along (batch, dataset), the last R, Q.

    The chains start from the `given` student, if there is one.
    """
    # Separate streams keep the examples the same when only the start or the run's length changes.
    task_rng, chain_rng, test_rng = rng.spawn(3)
    tasks = draw_training_tasks(task_rng, model, examples, settings)
    if examples:
        gibbs = Gibbs(problem, student_readout(model), float(model.beta) * examples)
    else:
        gibbs = Gibbs(problem, None, alpha * settings.K * settings.N)
    first_weights = draw_students(chain_rng, problem, np.asarray(tasks.teacher), settings, given)
    position = gibbs.position(first_weights, learned_at_start(model, problem, settings, given))
    chains, idle = start_chains(position), idle_signs(model)

    measured = [first for first in chunk_starts(settings) if first + CHUNK > 0]
    tested = measured[:: -math.ceil(len(measured) / MAX_TEST_BATCHES)]
    chunks, tests = [], []
    for first in chunk_starts(settings):
        chains, network, seen = advance(chain_rng, chains, gibbs, tasks, first, settings)
        seen["eps_g"], seen["numerical_error"] = _generalization_errors(problem, seen["student"])
        wanted = slice(settings.draws - first)
        chunk = jax.tree.map(lambda value, wanted=wanted: np.array(value)[wanted], seen)
        students = chunk.pop("student")
        chunks.append(chunk | observe(model, idle, students))
        if first in tested:
            tests.append(error_on_fresh_inputs(test_rng, model, *network, tasks, settings.inputs))
        report()

    series = {
        name: np.moveaxis(np.concatenate([chunk[name] for chunk in chunks]), 0, 2)
        for name in chunks[0]
    }
    if per_unit := {name: series[name] for name in PER_UNIT if name in series}:
        series |= in_common_order(per_unit, slice(settings.warmup, None))
    return {
        **series,
        **order_parameters(series, settings.K, settings.M, settings.start),
        # At β = 0 there are infinitely many examples, which cannot be overfitted.
        "eps_t": series["loss"] if examples else series["eps_g"] + float(model.noise_variance) / 2,
        "eps_g_test": np.array(tests),
        "R_matrix": students.R[-1],
        "Q_matrix": students.Q[-1],
    }


@Program
def _generalization_errors(problem: Problem, students: Student) -> tuple[Array, Array]:
    """ε_g, and its numerical error, along (draw, dataset, chain)."""

    def one(student: Student) -> tuple[Any, Any]:
        eps_g = matrix.error(problem, student)
        return eps_g.value, eps_g.error

    # One draw at a time, since averages by quadrature take much memory.
    return jax.lax.map(jax.vmap(jax.vmap(one)), students)
