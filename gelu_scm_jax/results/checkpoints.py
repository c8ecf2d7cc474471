"""The finished pieces of a long run, from which it goes on after an interruption."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gelu_scm_jax.support.files import atomic

Piece = dict[str, Any]


def digest(*settings: object) -> str:
    """A name for all that a piece depends on, by its text."""
    return hashlib.sha256(str(list(settings)).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Checkpoints:
    """A folder of JSON files, or None to keep nothing. One that is damaged counts as missing.

    So does one of another `owner`, since the checksum covers that too.
    """

    folder: Path | None
    owner: str = ""

    def read(self, name: str) -> Piece | None:
        if self.folder is None:
            return None
        try:
            piece = dict(json.loads((self.folder / f"{name}.json").read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None
        # The training runs of version 0.1.0 have neither an owner nor a checksum.
        if not self.owner and piece.keys() == {"device", "curves"}:
            return piece
        return piece if piece.pop("checksum", None) == self._checksum(name, piece) else None

    def write(self, name: str, piece: Piece) -> None:
        if self.folder is not None:
            with atomic(self.folder / f"{name}.json") as draft:
                draft.write_text(json.dumps(piece | {"checksum": self._checksum(name, piece)}))

    def names(self) -> Iterator[str]:
        return (path.stem for path in self.folder.glob("*.json")) if self.folder else iter(())

    def _checksum(self, name: str, piece: Piece) -> str:
        return digest(self.owner, name, json.dumps(piece))
