"""Hamiltonian Monte Carlo on the student's spheres.

The chain moves free vectors v, and the weights are their directions, w = √N v/|v|. The density of
v is the Gibbs weight of w times a function of the lengths |v| alone, so w has exactly the Gibbs
distribution on the spheres, and blackjax's Euclidean kernel needs no constraint.

The sum of the units is far stiffer than their differences. The position is therefore v in a basis
of unit space whose first row is that sum, where a diagonal mass can tell the two apart.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.random import Generator

from gelu_scm_jax.activations import Activation
from gelu_scm_jax.kernels import KernelTable
from gelu_scm_jax.simulation.network import Lesson, error_on_examples, on_spheres, overlaps
from gelu_scm_jax.simulation.settings import CHUNK, Settings
from gelu_scm_jax.support.compilation import Program
from gelu_scm_jax.support.errors import import_extra
from gelu_scm_jax.theory.matrix import matrix_generalization_error

TARGET_ACCEPTANCE = 0.75
FIRST_STEP_SIZE = 0.1
MASS_RATE = 0.1
# Lengths follow |v|^(N − 1 + REPULSION) exp(−|v|²/2). This keeps v away from 0 even at N = 2,
# where the direction would turn too fast for any step size.
REPULSION = 32


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Gibbs:
    """The distribution exp(−strength · loss), with strength = βP = αKN.

    Given an activation, the loss is the training error. Given a kernel, it is ε_g.
    """

    unit: Activation | KernelTable
    strength: float

    def loss(self, weights: Float[Array, "K N"], task: Lesson) -> Array:
        if isinstance(self.unit, Activation):
            return error_on_examples(self.unit, weights, task)
        return matrix_generalization_error(self.unit, *overlaps(weights, task.teacher))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Chain:
    state: Any
    mass: Float[Array | np.ndarray, " K"]
    step_size_search: Any


def _sum_and_differences(K: int) -> np.ndarray:
    from scipy.linalg import helmert

    return helmert(K, full=True)


def _free_vectors(position: Float[Array, "... K N"]) -> Float[Array, "... K N"]:
    return _sum_and_differences(position.shape[-2]).T @ position


def _log_density_of_lengths(vectors: Array) -> Array:
    squares = jnp.sum(vectors**2, axis=-1)
    return jnp.sum(REPULSION * jnp.log(squares) - squares) / 2


def _log_density(gibbs: Gibbs, task: Lesson, position: Array) -> Array:
    vectors = _free_vectors(position)
    return _log_density_of_lengths(vectors) - gibbs.strength * gibbs.loss(on_spheres(vectors), task)


def _step_size_search() -> tuple[Any, Any, Any]:
    adaptation = import_extra("blackjax.adaptation.step_size", "sampling")
    return adaptation.dual_averaging_adaptation(TARGET_ACCEPTANCE)


def start_chains(weights: Float[np.ndarray, "dataset chain K N"]) -> Chain:
    """Chains whose density and gradient are still unknown.

    Their first draw has step size 0 and fills both in, so the gradient is compiled only once.
    """
    *batch, K, N = weights.shape
    position = math.sqrt(1 + REPULSION / N) * _sum_and_differences(K) @ weights
    state = import_extra("blackjax.mcmc.hmc", "sampling").HMCState(
        position, np.full(batch, -np.inf), np.zeros_like(position)
    )
    search = _step_size_search()[0](FIRST_STEP_SIZE)
    searches = jax.tree.map(lambda value: np.full(batch, float(value)), search)
    return jax.device_put(Chain(state, np.ones((*batch, K)), searches))


def _move(
    key: Array, chain: Chain, task: Lesson, gibbs: Gibbs, draw: Array, warmup: int, steps: Array
) -> tuple[Chain, Array]:
    """One draw of one chain, and its chance of acceptance. The tuning is frozen from draw 0 on."""
    kernel = import_extra("blackjax", "sampling").hmc.build_kernel()
    _, update_search, final_step_size = _step_size_search()
    search, first, warming = chain.step_size_search, draw == -warmup, draw < 0
    step_size = jnp.where(warming, jnp.exp(search.log_step_size), final_step_size(search))
    state, info = kernel(
        key,
        chain.state,
        partial(_log_density, gibbs, task),
        jnp.where(first, 0.0, step_size),
        jnp.repeat(1 / chain.mass, task.teacher.shape[-1]),
        steps,
    )
    # In equilibrium the mean squared gradient is the mean curvature; the lengths add about 1.
    curvature = 1 + jnp.mean(state.logdensity_grad**2, axis=-1)
    # Far from equilibrium it is the curvature's square, and so heavy a mass would never let the
    # chain get there. The mass therefore starts from its root and can grow only slowly.
    drift = jnp.minimum(curvature / chain.mass, math.e) ** MASS_RATE
    # The mass settles before the step size does, which has to fit it.
    mass = jnp.where(first, curvature**0.5, chain.mass * jnp.where(draw < -warmup / 2, drift, 1.0))
    updated = update_search(search, info.acceptance_rate)
    search = jax.tree.map(partial(jnp.where, warming & ~first), updated, search)
    return Chain(state, mass, search), info.acceptance_rate


def _observe(gibbs: Gibbs, state: Any, teacher: Array) -> dict[str, Array]:
    vectors = _free_vectors(state.position)
    R, Q = overlaps(on_spheres(vectors), teacher)
    loss = (_log_density_of_lengths(vectors) - state.logdensity) / gibbs.strength
    return {"R": R, "Q": Q, "loss": loss}


def advance(
    rng: Generator, chains: Chain, gibbs: Gibbs, tasks: Lesson, first: int, settings: Settings
) -> tuple[Chain, Array, dict[str, Array]]:
    """CHUNK draws, numbered from `first`; the warm-up's numbers are negative.

    Returns the chains, their weights, and observations along (draw, dataset, chain).
    """
    keys = rng.integers(2**32, size=(CHUNK, settings.datasets, settings.chains, 2), dtype=np.uint32)
    # A random length avoids periodic orbits. All chains share it, so none waits for another.
    jitter = settings.leapfrog_steps // 2
    lengths = settings.leapfrog_steps + rng.integers(-jitter, jitter + 1, size=CHUNK)
    return _advance(
        chains, gibbs, tasks, settings.warmup, (keys, first + np.arange(CHUNK), lengths)
    )


@Program
def _advance(
    chains: Chain, gibbs: Gibbs, tasks: Lesson, warmup: int, plan: tuple[Array, Array, Array]
) -> tuple[Chain, Array, dict[str, Array]]:
    def one_draw(chains: Chain, planned: tuple[Array, ...]) -> tuple[Chain, dict[str, Array]]:
        keys, draw, steps = planned

        def one_chain(
            key_data: Array, chain: Chain, task: Lesson
        ) -> tuple[Chain, dict[str, Array]]:
            key = jax.random.wrap_key_data(key_data, impl="threefry2x32")
            chain, acceptance = _move(key, chain, task, gibbs, draw, warmup, steps)
            return chain, {**_observe(gibbs, chain.state, task.teacher), "acceptance": acceptance}

        return jax.vmap(jax.vmap(one_chain, (0, 0, None)))(keys, chains, tasks)

    chains, seen = jax.lax.scan(one_draw, chains, plan)
    return chains, on_spheres(_free_vectors(chains.state.position)), seen
