"""Single runs with Adam, and the folder that keeps the finished ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from gelu_scm_jax.networks.models.dense import Layers, Network, count_weights, unit_length_layers
from gelu_scm_jax.networks.training.arguments import network_identity
from gelu_scm_jax.networks.training.loop import (
    Batches,
    Examples,
    Learner,
    shuffled_epoch,
    stack,
    train_epoch,
)
from gelu_scm_jax.networks.training.presets import Problem
from gelu_scm_jax.results.checkpoints import Checkpoints, digest
from gelu_scm_jax.support.compilation import Program
from gelu_scm_jax.support.version import __version__

MAX_WEIGHTS = 10**8
_EVALUATION_BATCH = 1000
_RUNS_SIDE_BY_SIDE = 10

# {"device": its name, "curves": {"train_loss": one value an epoch, ...}}
History = dict[str, Any]


@dataclass(frozen=True)
class Run:
    rate: float
    seed: int


def _example_losses(outputs: Array, targets: Array) -> Array:
    """The log loss for class numbers, and the mean squared error for real targets."""
    if jnp.issubdtype(targets.dtype, jnp.integer):
        return optax.softmax_cross_entropy_with_integer_labels(outputs, targets)
    return jnp.mean((outputs - targets) ** 2, axis=-1)


@partial(jax.jit, donate_argnames="learners")
def adam_epoch(
    network: Network, learners: Learner, rates: Array, examples: Examples, batches: Batches
) -> tuple[Learner, Array]:
    """One epoch of each learner, at its own rate and on its own batches."""

    def loss(layers: Layers, inputs: Array, targets: Array, key: Array) -> Array:
        return _example_losses(network(layers, inputs, key), targets).mean()

    def one(learner: Learner, rate: Array, batches: Batches) -> tuple[Learner, Array]:
        return train_epoch(loss, optax.adam(rate), learner, examples, batches)

    return _for_each(one, learners, rates, batches)


@jax.jit
def _learners(params: Layers) -> Learner:
    return Learner(params, jax.vmap(optax.adam(1.0).init)(params))


def epochs_of(
    problem: Problem, network: Network, runs: Sequence[Run]
) -> Iterator[tuple[Layers, Array]]:
    """The runs' weights and training losses after each epoch, without end.

    A seed gives every activation the same first weights and the same batches.
    """
    randoms = [np.random.default_rng(run.seed) for run in runs]
    learners = _learners(stack(unit_length_layers(random, problem.sizes) for random in randoms))
    rates = np.array([run.rate for run in runs], np.float32)
    count = len(problem.training.inputs)
    while True:
        batches = stack(shuffled_epoch(random, count, problem.batch_size) for random in randoms)
        learners, losses = adam_epoch(network, learners, rates, problem.training, batches)
        yield learners.params, losses


@Program
def _evaluate(network: Network, params: Layers, examples: Examples) -> dict[str, Array]:
    def one(layers: Layers) -> dict[str, Array]:
        def score(example: Examples) -> dict[str, Array]:
            outputs = network(layers, example.inputs)
            scores = {"loss": _example_losses(outputs, example.targets)}
            if example.targets.ndim == 0:
                wrong = jnp.float32(outputs.argmax() != example.targets)
                # The argmax of NaN is class 0, which would pass for an error rate.
                scores["error"] = jnp.where(jnp.isfinite(outputs).all(), wrong, jnp.nan)
            return scores

        return jax.tree.map(jnp.mean, jax.lax.map(score, examples, batch_size=_EVALUATION_BATCH))

    return _for_each(one, params)


def _for_each(fn: Callable[..., Any], *stacked: Any) -> Any:
    """vmap, except that a single run keeps plain matrix products, which are faster on a CPU."""
    if len(jax.tree.leaves(stacked)[0]) > 1:
        return jax.vmap(fn)(*stacked)
    return jax.tree.map(lambda leaf: leaf[None], fn(*jax.tree.map(lambda leaf: leaf[0], stacked)))


def train_together(
    problem: Problem,
    network: Network,
    runs: Sequence[Run],
    epochs: int,
    advance: Callable[[int], None],
) -> Iterator[History]:
    history = []
    for params, loss in islice(epochs_of(problem, network, runs), epochs):
        scores = {"train_loss": loss}
        for part, examples in (("held_out", problem.held_out), ("test", problem.test)):
            for name, values in _evaluate(network, params, examples).items():
                scores[f"{part}_{name}"] = values
        history.append(jax.device_get(scores))
        advance(len(runs))
    for index in range(len(runs)):
        curves = {name: [float(scores[name][index]) for scores in history] for name in history[0]}
        yield {"device": jax.devices()[0].device_kind, "curves": curves}


class Trainer:
    """Trains each run once, and finds it again in memory or in the folder."""

    def __init__(self, problem: Problem, folder: Path | None, advance: Callable[[int], None]):
        self.problem, self.checkpoints, self.advance = problem, Checkpoints(folder), advance
        self.finished: dict[str, History] = {}

    def records(self, network: Network, runs: Sequence[Run], epochs: int) -> list[History]:
        names = {run: self._name(network, run, epochs) for run in runs}
        missing = [run for run in runs if not self._recall(names[run])]
        self.advance((len(runs) - len(missing)) * epochs)
        size = self._group_size()
        for first in range(0, len(missing), size):
            group = missing[first : first + size]
            records = train_together(self.problem, network, group, epochs, self.advance)
            for run, record in zip(group, records, strict=True):
                self._keep(names[run], record)
        return [self.finished[names[run]] for run in runs]

    def _group_size(self) -> int:
        # One small network leaves an accelerator idle, but keeps a CPU busy.
        if jax.default_backend() == "cpu":
            return 1
        return min(_RUNS_SIDE_BY_SIDE, MAX_WEIGHTS // count_weights(self.problem.sizes))

    def _name(self, network: Network, run: Run, epochs: int) -> str:
        return digest(__version__, self.problem, network_identity(network), run, epochs)

    def _recall(self, name: str) -> bool:
        if name not in self.finished and (piece := self.checkpoints.read(name)) is not None:
            self.finished[name] = piece
        return name in self.finished

    def _keep(self, name: str, record: History) -> None:
        self.finished[name] = record
        self.checkpoints.write(name, record)
