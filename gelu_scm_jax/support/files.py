"""Writing files so that a failure loses nothing."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from gelu_scm_jax.support.errors import InputError

PathLike = str | os.PathLike[str]


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A path is needed here, not a value of type {type(path).__name__}.")
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise InputError(f"Cannot find the home folder that {path} names.") from None


def check_output(path: PathLike, suffixes: Collection[str], *, overwrite: bool) -> Path:
    """Refuse, before anything is computed, a path that cannot or must not be written."""
    path = as_path(path)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    if path.is_dir() and path.suffix.lower() != ".zarr":
        raise InputError(f"Cannot write {path}: it is a folder.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; pass --overwrite (overwrite=True) to replace it.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def output_folder(path: PathLike) -> Path:
    """Create a folder for results, or say why it cannot be written."""
    path = as_path(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {path}: {error.strerror}.") from None
    return path


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """A refused write names the file that the user asked for, and not a scratch file or none."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, and move what was written there to `path` on success."""
    scratch = partial(tempfile.TemporaryDirectory, prefix=".writing-", ignore_cleanup_errors=True)
    with writing(path), scratch(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        yield draft
        # A rename cannot replace a folder, so an old store steps aside first.
        if draft.is_dir() and path.exists():
            path.replace(Path(folder) / "replaced")
        draft.replace(path)
