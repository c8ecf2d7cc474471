"""Random teachers, examples and starts.

They are drawn with NumPy, so that they need no compilation and are the same on every device.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.random import Generator

from gelu_scm_jax.activations import Activation
from gelu_scm_jax.simulation.network import Lesson, error_on_examples, on_spheres, output
from gelu_scm_jax.simulation.settings import TEST_BATCH, Settings
from gelu_scm_jax.theory.model import Committee

# Deep inside a phase, yet far enough from 1 that the units keep some freedom.
START_OVERLAP = 0.9


def _draw_teachers(rng: Generator, settings: Settings) -> Float[np.ndarray, "dataset M N"]:
    """Orthogonal units in random directions, so that ±1 inputs give nearly Gaussian fields."""
    gaussian = rng.standard_normal((settings.datasets, settings.N, settings.M))
    return math.sqrt(settings.N) * np.linalg.qr(gaussian)[0].swapaxes(1, 2)


def draw_students(
    rng: Generator, teachers: np.ndarray, settings: Settings
) -> Float[np.ndarray, "dataset chain K N"]:
    """Random weights, or weights with Δ = ±0.9 whose sum is aligned with the teacher's."""
    K, M, N = settings.K, settings.M, settings.N
    noise: Any = rng.standard_normal((settings.datasets, settings.chains, K, N))
    if settings.start == "random":
        return np.asarray(on_spheres(noise))
    sign = 1 if settings.start == "specialized" else -1
    own_unit = np.eye(M)[np.arange(K) % M]
    shared = 1 / M if M > 1 else 0
    R = START_OVERLAP * sign * (own_unit - shared) + shared
    if K > 1:
        # The sum of the units is stiff: noise in it would hold enough energy to melt the start.
        noise -= noise.mean(axis=-2, keepdims=True)
    teachers = teachers[:, None]
    elsewhere = on_spheres(noise - noise @ teachers.swapaxes(-2, -1) @ teachers / N)
    return R @ teachers + np.sqrt(1 - np.sum(R**2, axis=1, keepdims=True)) * elsewhere


def draw_training_tasks(
    rng: Generator, model: Committee, examples: int, settings: Settings
) -> Lesson:
    """A teacher and its examples for each data set, along the first axis."""
    teachers, dtype = _draw_teachers(rng, settings), input_type(model.g, model.beta, examples)
    noise_variance = float(model.noise_variance)
    return _draw_tasks(rng, model.g, teachers, examples, settings.inputs, dtype, noise_variance)


def _draw_tasks(
    rng: Generator,
    g: Activation,
    teachers: Any,
    examples: int,
    inputs: str,
    dtype: Any,
    noise_variance: float = 0.0,
) -> Lesson:
    datasets, _, N = teachers.shape
    shape = (datasets, N, examples)
    if inputs == "binary":
        points = jax.device_put((2 * rng.integers(2, size=shape, dtype=np.int8) - 1).astype(dtype))
    else:
        points = jax.device_put(rng.standard_normal(shape, dtype=dtype))
    labels = math.sqrt(noise_variance) * rng.standard_normal((datasets, examples))
    if examples:
        labels += np.asarray(_clean_labels(g, teachers, points))
    return Lesson(jax.device_put(teachers), points, jax.device_put(labels))


@jax.jit
def _clean_labels(g: Activation, teachers: Array, inputs: Array) -> Array:
    return jax.vmap(output, (None, 0, 0, None))(g, teachers, inputs, teachers.shape[1])


def error_on_fresh_inputs(
    rng: Generator,
    g: Activation,
    weights: Float[Array, "dataset chain K N"],
    tasks: Lesson,
    inputs: str,
) -> Float[np.ndarray, " dataset"]:
    """ε_g measured without the kernel, on new inputs with clean labels, averaged over chains."""
    tests = _draw_tasks(rng, g, tasks.teacher, TEST_BATCH, inputs, tasks.inputs.dtype)
    return np.asarray(_errors(g, weights, tests)).mean(axis=1)


_errors = jax.jit(jax.vmap(jax.vmap(error_on_examples, (None, 0, None)), (None, 0, 0)))


def input_type(g: Activation, beta: float, examples: int) -> type:
    """float32, which doubles the speed, unless its rounding could show in the Gibbs weight.

    Sums over examples are always in float64. Outputs that are off by 1e-7 then shift the log
    density by about 1e-7 β√P.
    """
    x = np.linspace(-8, 8, 129)
    single, double = np.asarray(_values_and_slopes(g, x.astype(np.float32), x))
    precise = np.allclose(single, double, rtol=0, atol=2e-5)
    return np.float32 if precise and beta * math.sqrt(examples) <= 1e4 else np.float64


@jax.jit
def _values_and_slopes(g: Activation, *grids: Array) -> list[tuple[Array, Array]]:
    return [jax.jvp(g, (x,), (jnp.ones_like(x),)) for x in grids]
