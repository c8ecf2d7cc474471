"""The experiments of Hendrycks and Gimpel (2016), and how their data are prepared."""

import hashlib
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from gelu_scm_jax.networks.data.files import DataLike, read_examples
from gelu_scm_jax.networks.training.loop import Examples
from gelu_scm_jax.support.errors import InputError

RATES = (1e-3, 1e-4, 1e-5)
MAX_HELD_OUT = 5000
MIN_EXAMPLES = 10


@dataclass(frozen=True)
class Preset:
    """A set-up. An autoencoder's widths run to its code layer, and are then mirrored."""

    widths: tuple[int, ...]
    batch_size: int
    epochs: int
    dropout: tuple[float, ...]
    autoencoder: bool = False
    pixels: bool = True


PRESETS = {
    "mnist-classifier": Preset((128,) * 8, batch_size=128, epochs=50, dropout=(0.0, 0.5)),
    "mnist-autoencoder": Preset(
        (1000, 500, 250, 30), batch_size=64, epochs=250, dropout=(0.0,), autoencoder=True
    ),
    "timit-frames": Preset((2048,) * 5, batch_size=128, epochs=30, dropout=(0.5,), pixels=False),
}


@dataclass(frozen=True)
class Problem:
    """What all runs of a comparison share. Its repr identifies it, data included."""

    sizes: tuple[int, ...]
    batch_size: int
    scaling: str
    digest: str
    training: Examples = field(repr=False)
    held_out: Examples = field(repr=False)
    test: Examples = field(repr=False)


def prepare(preset: Preset, data: DataLike) -> Problem:
    """Read and scale the data, and hold out a tenth of the training set, or 5,000 if fewer."""
    arrays = read_examples(data)
    digest = hashlib.sha256(str(preset.autoencoder).encode())
    for array in arrays.values():
        digest.update(np.ascontiguousarray(array).data)
    x, y, x_test, y_test = (arrays[key] for key in ("x_train", "y_train", "x_test", "y_test"))
    if len(x) < MIN_EXAMPLES:
        raise InputError(f"x_train needs at least {MIN_EXAMPLES} examples, not {len(x)}.")

    # Drawn at random, since users' files are often sorted by class.
    order = np.random.RandomState(0).permutation(len(x))
    held_out, training = np.split(order, [min(MAX_HELD_OUT, len(x) // 10)])
    scaling = _scale_pixels(x, x_test) if preset.pixels else _standardize(x, x_test, training)

    def examples(inputs: np.ndarray, labels: np.ndarray) -> Examples:
        rows = jax.device_put(inputs)
        return Examples(rows, rows if preset.autoencoder else jnp.asarray(labels))

    if preset.autoencoder:
        sizes = (x.shape[1], *preset.widths, *preset.widths[-2::-1], x.shape[1])
    elif y.min() == y.max():
        raise InputError(f"y_train holds only the class {y[0]}; a classifier needs two or more.")
    else:
        sizes = (x.shape[1], *preset.widths, int(max(y.max(), y_test.max())) + 1)
    return Problem(
        sizes,
        min(preset.batch_size, len(training)),
        scaling,
        digest.hexdigest(),
        training=examples(x[training], y[training]),
        held_out=examples(x[held_out], y[held_out]),
        test=examples(x_test, y_test),
    )


def _scale_pixels(x: np.ndarray, x_test: np.ndarray) -> str:
    """Bring bytes into [0, 1] in place, whatever type they were saved in."""

    def holds_bytes(rows: np.ndarray) -> bool:
        return bool(rows.min() >= 0 and 1 < rows.max() <= 255 and (rows == np.floor(rows)).all())

    scale = holds_bytes(x)
    if scale != holds_bytes(x_test):
        raise InputError("Only one of x_train and x_test holds pixels from 0 to 255; scale both.")
    if scale:
        x /= 255
        x_test /= 255
    return "divided by 255" if scale else "none"


def _standardize(x: np.ndarray, x_test: np.ndarray, training: np.ndarray) -> str:
    """Give each feature zero mean and unit variance on the training part, in place."""
    seen = x[training]
    mean, deviation = seen.mean(axis=0, dtype=np.float64), seen.std(axis=0, dtype=np.float64)
    for rows in (x, x_test):
        rows -= mean
        rows /= np.where(deviation > 0, deviation, 1)
    return "standardized"
