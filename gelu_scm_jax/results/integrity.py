"""Checksums for every file of a Zarr store, and the lock of its one writer.

Zarr reads a missing chunk as NaN, and most altered ones as other numbers. The group `integrity`,
which xarray passes over, therefore lists the size and CRC of each file as it was written.
"""

import errno
import json
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore

from gelu_scm_jax.results.checkpoints import Checkpoints
from gelu_scm_jax.support.errors import InputError
from gelu_scm_jax.support.files import atomic

GROUP = "integrity"
# The attribute that ties a store's root to its checksums.
OWNER = "store_id"
# The checkpoint that lists the metadata, and says how many checkpoints a whole store has.
LAYOUT = "layout"
METADATA = "zarr.json"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)

Manifest = dict[str, list[int]]


def _entry(content: bytes) -> list[int]:
    return [len(content), zlib.crc32(content)]


def write_file(path: Path, content: bytes) -> list[int]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as draft:
        draft.write_bytes(content)
    return _entry(content)


def damage(path: Path, what: str) -> InputError:
    advice = "copy it again or compute it anew; a scan repairs the blocks of a store that it wrote"
    return InputError(f"{path} is damaged: {what}; {advice}.")


class CheckedStore(LocalStore):
    """Notes what it writes in `written`, and reads the files of `expected` only if they match."""

    def __init__(self, root: Path, *, read_only: bool = False) -> None:
        super().__init__(root, read_only=read_only)
        self.written: Manifest = {}
        self.expected: Manifest = {}

    def with_read_only(self, read_only: bool = False) -> Self:
        store = type(self)(self.root, read_only=read_only)
        store.written, store.expected = self.written, self.expected
        return store

    def take_written(self) -> Manifest:
        # The root holds the attributes, which are the user's to change.
        files = {key: entry for key, entry in self.written.items() if key != METADATA}
        self.written.clear()
        return files

    async def set(self, key: str, value: Buffer) -> None:
        await super().set(key, value)
        self.written[key] = _entry(value.to_bytes())

    async def get(
        self,
        key: str,
        prototype: BufferPrototype | None = None,
        byte_range: ByteRequest | None = None,
    ) -> Buffer | None:
        value = await super().get(key, prototype, byte_range)
        if key in self.expected and byte_range is None:
            if value is None:
                raise damage(self.root, f"{key} is missing")
            if _entry(value.to_bytes()) != self.expected[key]:
                raise damage(self.root, f"{key} has changed")
        return value


def begin(path: Path, **attributes: Any) -> Checkpoints:
    """Give a new store its group of checksums, under an owner that no other store has."""
    owner = secrets.token_hex(16)
    group = {"zarr_format": 3, "node_type": "group", "attributes": {OWNER: owner, **attributes}}
    (path / GROUP).mkdir(parents=True)
    (path / GROUP / METADATA).write_text(json.dumps(group))
    return Checkpoints(path / GROUP, owner)


def attributes_of(group: Path) -> dict[str, Any]:
    """Those of a Zarr group, or none if it cannot be read."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return dict(json.loads((group / METADATA).read_bytes())["attributes"])
    return {}


def is_intact(path: Path, files: Manifest) -> bool:
    with suppress(FileNotFoundError):
        return all(_entry((path / key).read_bytes()) == entry for key, entry in files.items())
    return False


def manifest_of(path: Path) -> Manifest:
    """All files of a finished store. Their sizes are checked now, and their contents when read."""
    for group in (path, path / GROUP):
        if OWNER not in attributes_of(group):
            raise damage(path, f"{(group / METADATA).relative_to(path)} cannot be read")
    checkpoints = Checkpoints(path / GROUP, str(attributes_of(path).get(OWNER)))
    pieces = {name: piece for name in checkpoints.names() if (piece := checkpoints.read(name))}
    if LAYOUT not in pieces or len(pieces) != pieces[LAYOUT]["checkpoints"]:
        raise damage(path, f"checksums in {GROUP} are missing, or belong to another store")
    files = {key: entry for piece in pieces.values() for key, entry in piece["files"].items()}
    for key, (size, _) in files.items():
        if not (path / key).is_file():
            raise damage(path, f"{key} is missing")
        if (path / key).stat().st_size != size:
            raise damage(path, f"{key} has changed its size")
    return files


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuse a store that is being written. The system frees the lock of a process that dies.

    Some shared file systems have no locks, or keep them to one machine. There the owner in each
    checksum still keeps one writer's blocks from counting as another's.
    """
    import filelock

    # A lock that is a mere file would outlive a writer that is killed.
    lock = filelock.FileLock(path / GROUP / "lock", timeout=0, fallback_to_soft=False)
    try:
        if (path / GROUP).is_dir():
            lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"{path} is being written by another scan; wait for it, end it or choose another name."
        ) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    try:
        yield
    finally:
        lock.release()
