"""The training loop. Its callers jit it, and map it over runs.

Weights and batches are drawn by NumPy, since XLA needs seconds to compile a shuffle.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

# loss(params, inputs, targets, key)
Loss = Callable[[Any, Array, Array, Array], Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Examples:
    inputs: Any
    targets: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Learner:
    """Everything that changes in training."""

    params: Any
    optimizer_state: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Batches:
    """For each step, the rows of its examples and the key of its noise."""

    rows: Any
    key_data: Any


def shuffled_epoch(random: np.random.Generator, count: int, batch_size: int) -> Batches:
    """One pass in whole batches. The few examples left over differ from epoch to epoch."""
    steps = count // batch_size
    rows = random.permutation(count)[: steps * batch_size].astype(np.int32)
    return Batches(rows.reshape(steps, -1), random.integers(2**32, size=(steps, 2), dtype="uint32"))


def train_epoch(
    loss: Loss,
    optimizer: optax.GradientTransformationExtraArgs,
    learner: Learner,
    examples: Examples,
    batches: Batches,
) -> tuple[Learner, Array]:
    """The learner after a step on each batch, and the mean of the batches' losses."""

    def step(learner: Learner, batch: Batches) -> tuple[Learner, Array]:
        inputs, targets = examples.inputs[batch.rows], examples.targets[batch.rows]
        key = jax.random.wrap_key_data(batch.key_data, impl="threefry2x32")
        value, gradient = jax.value_and_grad(loss)(learner.params, inputs, targets, key)
        updates, state = optimizer.update(
            gradient, learner.optimizer_state, learner.params, value=value, inputs=inputs
        )
        return Learner(optax.apply_updates(learner.params, updates), state), value

    learner, losses = jax.lax.scan(step, learner, batches)
    return learner, losses.mean()


def stack(trees: Iterable[Any]) -> Any:
    """Like pytrees as one, along a new first axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
