"""What a committee computes from real weights. Each row of weights has |w|² = N."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from gelu_scm_jax.activations import Activation


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Lesson:
    """A teacher and its examples, of which there are none at β = 0."""

    teacher: Float[Array, "M N"]
    inputs: Float[Array, "N P"]
    labels: Float[Array, " P"]


def on_spheres(vectors: Float[Array, "K N"]) -> Float[Array, "K N"]:
    """For NumPy and JAX arrays alike."""
    return vectors * (vectors**2).mean(axis=-1, keepdims=True) ** -0.5


def output(
    g: Activation, weights: Float[Array, "K N"], inputs: Float[Array, "N P"], M: int
) -> Float[Array, " P"]:
    """(√M/K) Σ_k g(w_k·ξ/√N). For the teacher, K = M."""
    K, N = weights.shape
    scaled = (weights / math.sqrt(N)).astype(inputs.dtype)
    # By default a GPU would round float32 factors to three digits.
    fields = jnp.matmul(scaled, inputs, precision="highest")
    return math.sqrt(M) / K * g(fields).sum(axis=0).astype(float)


def error_on_examples(g: Activation, weights: Float[Array, "K N"], task: Lesson) -> Array:
    """Half the squared error, per example."""
    return jnp.mean((output(g, weights, task.inputs, len(task.teacher)) - task.labels) ** 2) / 2


def overlaps(
    weights: Float[Array, "K N"], teacher: Float[Array, "M N"]
) -> tuple[Float[Array, "K M"], Float[Array, "K K"]]:
    """R and Q."""
    N = weights.shape[-1]
    # Rounding must not carry an overlap past 1, where a kernel ends.
    R, Q = (jnp.clip(weights @ other.T / N, -1, 1) for other in (teacher, weights))
    return R, Q
