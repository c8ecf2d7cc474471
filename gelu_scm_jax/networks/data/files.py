"""Reading examples: a folder of idx files, or Keras's four arrays."""

import gzip
import math
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.support.files import PathLike

DataLike = PathLike | Mapping[str, Any]

MAX_CLASSES = 10_000
_IDX_NAMES = {
    "x_train": ("train-images-idx3-ubyte", r"train.images.idx\d"),
    "y_train": ("train-labels-idx1-ubyte", r"train.labels.idx\d"),
    "x_test": ("t10k-images-idx3-ubyte", r"(t10k|test).images.idx\d"),
    "y_test": ("t10k-labels-idx1-ubyte", r"(t10k|test).labels.idx\d"),
}
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_UNREADABLE = (OSError, EOFError, zlib.error, zipfile.BadZipFile)


def read_examples(source: DataLike) -> dict[str, np.ndarray]:
    """x_train and x_test as float32 rows, and y_train and y_test as int32 labels."""
    if isinstance(source, Mapping):
        return _checked(_four_arrays(source, "The data"))
    try:
        path = Path(source).expanduser()
    except TypeError:
        raise InputError(
            f"The data must be a path, or a mapping with the keys {', '.join(_IDX_NAMES)}."
        ) from None
    if not path.exists():
        raise InputError(f"Cannot read {path}: it does not exist.")
    if path.is_dir():
        return _checked({key: _read_idx(_find_idx(path, key)) for key in _IDX_NAMES})
    return _checked(_read_npz(path))


def _find_idx(folder: Path, key: str) -> Path:
    usual, pattern = _IDX_NAMES[key]
    found = sorted(
        path
        for path in folder.glob("[!.]*")
        if path.is_file() and re.search(rf"{pattern}.\w+(\.gz)?$", path.name.lower())
    )
    if not found:
        raise InputError(f"The folder {folder} has no {usual}, gzipped or not.")
    # A file beside its own archive is one candidate; two data sets in one folder are two.
    if len({path.name.lower().removesuffix(".gz").replace(".", "-") for path in found}) > 1:
        names = " and ".join(path.name for path in found)
        raise InputError(f"The folder {folder} holds both {names}; keep one data set in it.")
    return found[0]


def _read_idx(path: Path) -> np.ndarray:
    try:
        content = path.read_bytes()
        # Browsers unzip without renaming, so the content decides and not the suffix.
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
    except _UNREADABLE as error:
        raise InputError(f"Cannot read {path}: it is truncated or damaged ({error}).") from error
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in _IDX_TYPES:
        raise InputError(f"Cannot read {path}: it does not start with an idx header.")
    dtype, start = np.dtype(_IDX_TYPES[content[2]]), 4 + 4 * content[3]
    shape = [int.from_bytes(content[at : at + 4]) for at in range(4, start, 4)]
    expected = start + math.prod(shape) * dtype.itemsize
    if len(content) != expected:
        fault = "truncated" if len(content) < expected else "too long"
        raise InputError(
            f"Cannot read {path}: it is {fault}, with {len(content):,} bytes "
            f"where its header announces {expected:,}."
        )
    return np.frombuffer(content, dtype, offset=start).reshape(shape)


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                raise InputError(f"Cannot read {path}: give an .npz file or a folder of idx files.")
        with np.load(path, allow_pickle=False) as archive:
            return _four_arrays(archive, str(path))
    except _UNREADABLE as error:
        raise InputError(f"Cannot read {path}: it is truncated or damaged ({error}).") from error


def _four_arrays(source: Mapping[str, Any], name: str) -> dict[str, np.ndarray]:
    spellings = {str(key).strip().lower(): key for key in source}
    arrays = {}
    for key in _IDX_NAMES:
        if key not in spellings:
            raise InputError(f"{name} has no {key}; it needs {', '.join(_IDX_NAMES)}.")
        try:
            arrays[key] = np.asarray(source[spellings[key]])
        except ValueError as error:
            raise InputError(
                f"{key} must be a rectangular array of numbers, and nothing is unpickled ({error})."
            ) from error
    return arrays


def _checked(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    examples = {}
    for key, array in arrays.items():
        if array.dtype.kind not in "buif":
            raise InputError(f"{key} must hold real numbers, not {array.dtype}.")
        if array.size == 0 or array.ndim == 0:
            raise InputError(f"{key} holds no examples: its shape is {array.shape}.")
        examples[key] = _rows(key, array) if key.startswith("x") else _labels(key, array)
    for part in ("train", "test"):
        rows, labels = len(examples[f"x_{part}"]), len(examples[f"y_{part}"])
        if rows != labels:
            raise InputError(f"x_{part} has {rows:,} examples, but y_{part} has {labels:,} labels.")
    shapes = [arrays[key].shape[1:] for key in ("x_train", "x_test")]
    # A flat copy of the same examples will do; transposed ones would be wrong in silence.
    if math.prod(shapes[0]) != math.prod(shapes[1]) or (
        len(shapes[0]) == len(shapes[1]) and shapes[0] != shapes[1]
    ):
        raise InputError(f"An example has shape {shapes[0]} in x_train, but {shapes[1]} in x_test.")
    return examples


def _rows(key: str, array: np.ndarray) -> np.ndarray:
    if array.ndim < 2:
        raise InputError(f"{key} must have shape (examples, features...), not {array.shape}.")
    with np.errstate(over="ignore"):
        rows = array.reshape(len(array), -1).astype(np.float32)
    if not np.isfinite(rows).all():
        raise InputError(f"{key} holds NaN, or values that are infinite in float32.")
    return rows


def _labels(key: str, array: np.ndarray) -> np.ndarray:
    if array.size != len(array):
        raise InputError(f"{key} must hold one class number an example, not shape {array.shape}.")
    labels = array.ravel().astype(np.float64)
    valid = (labels >= 0) & (labels < MAX_CLASSES) & (labels == np.floor(labels))
    if not valid.all():
        raise InputError(
            f"{key} must hold whole numbers from 0 to {MAX_CLASSES - 1}, not {labels[~valid][0]:g}."
        )
    return labels.astype(np.int32)
