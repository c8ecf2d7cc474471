"""A folder of bytes that may vanish or be damaged at any time, and never grows past a limit."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from gelu_scm_jax.support.files import atomic

VARIABLE = "GELU_SCM_CACHE"
MAX_BYTES = 2**28
_OFF = ("off", "0", "false", "no", "none")
_SUFFIX = ".program"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folder() -> Path | None:
    """Where entries are kept, or None if the cache is turned off."""
    setting = os.environ.get(VARIABLE, "").strip()
    if setting.lower() in _OFF:
        return None
    if setting:
        return Path(os.path.expanduser(setting))  # noqa: PTH111 (Path's own may raise)
    import platformdirs

    return platformdirs.user_cache_path("gelu_scm_jax")


def read(key: str) -> bytes | None:
    """The entry, unless it is missing or damaged."""
    if (path := _path(key)) is None:
        return None
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # the entries that were used last are evicted last
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if checksum == _checksum(key, content) else None


def write(key: str, content: bytes) -> None:
    """Keep an entry if the system allows it. A cache that cannot be written only costs time."""
    if (path := _path(key)) is None:
        return
    with suppress(OSError):
        # Entries are machine code, which nobody else may replace.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.is_dir():
            shutil.rmtree(path)
        with atomic(path) as draft:
            draft.write_bytes(_checksum(key, content) + content)
        _evict(path.parent)


def _path(key: str) -> Path | None:
    name = hashlib.sha256(key.encode()).hexdigest()[:40]
    return (place := folder()) and place / f"{name}{_SUFFIX}"


def _checksum(key: str, content: bytes) -> bytes:
    # With the key in it, an entry under another entry's name counts as damaged too.
    return hashlib.sha256(key.encode() + content).digest()


def _evict(place: Path) -> None:
    """Only entries are counted and removed, so the folder may hold other things."""
    entries = [(path.stat(), path) for path in place.glob(f"*{_SUFFIX}")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)
