"""Compiled programs that outlive the process.

JAX's own cache would change the user's settings, and it finds a program only after tracing and
lowering it, which is a third of the wait.
"""

import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache as remembered
from pathlib import Path
from typing import Any, Generic, TypeVar

import jax
import jaxlib
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.stages import Compiled, Lowered

from gelu_scm_jax.support import cache
from gelu_scm_jax.support.machine import processor
from gelu_scm_jax.support.tracing import is_traced

T = TypeVar("T")

# Before jax 0.11 there is an older code generator, which takes half as long for code that is a
# fifth slower. Beyond its first level, the optimizer gains nothing on these programs.
_GENERATOR = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}


def _source_digest() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


# Read on import, since an upgrade may replace the files under a running process.
_SOURCE = _source_digest()


class Program(Generic[T]):
    """`jax.jit(function)`, whose compilations for concrete arguments are kept on disk.

    A program with a `name` is found by that name and its arguments' structure, without tracing.
    That is only right if it runs none but this package's code. Any other is found by its lowered
    text. The first `static` arguments are hashable settings, and `optimize=False` suits a program
    that runs for less time than the optimizer would.
    """

    def __init__(
        self,
        function: Callable[..., T],
        *,
        name: str | None = None,
        static: int = 0,
        optimize: bool = True,
    ) -> None:
        self._function, self._name, self._static = function, name, static
        self._options: dict[str, Any] = _GENERATOR | {
            "xla_backend_optimization_level": int(optimize)
        }
        self._jitted = jax.jit(function, static_argnums=range(static))
        self._ready: dict[Hashable, Compiled] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __call__(self, *arguments: Any) -> T:
        if is_traced(arguments):
            return self._jitted(*arguments)
        return self.prepare(*arguments)(*jax.tree.leaves(arguments[self._static :]))

    def prepare(self, *arguments: Any) -> Compiled:
        """Load or compile the program for arguments like these. It then takes their leaves."""
        leaves, structure = jax.tree.flatten(arguments[self._static :])
        settings, types = arguments[: self._static], tuple(map(_type, leaves))
        signature = settings, structure, types, repr(jax.config.values)
        if signature not in self._ready:
            with self._locks.setdefault(signature, threading.Lock()):
                if signature not in self._ready:
                    self._ready[signature] = self._obtain(signature, arguments)
        return self._ready[signature]

    def _obtain(self, signature: Hashable, arguments: tuple[Any, ...]) -> Compiled:
        leaves, structure = jax.tree.flatten(arguments[self._static :])

        def flat(*leaves: jax.Array) -> T:
            return self._function(*arguments[: self._static], *structure.unflatten(leaves))

        @remembered
        def lowered() -> Lowered:
            return jax.jit(flat).lower(*leaves)

        if self._name is None:
            key = repr((_environment(), self._options, lowered().as_text()))
        else:
            key = repr((_environment(), self._options, self._name, signature))
        # Anything may go wrong with a foreign entry, and some programs cannot be stored.
        with suppress(Exception):
            if (stored := cache.read(key)) is not None:
                code, device_ids, results = pickle.loads(stored)
                return deserialize_and_load(
                    code,
                    jax.tree.structure((tuple(leaves), {})),
                    results if self._name else lowered().out_tree,
                    execution_devices=[jax.devices()[index] for index in device_ids],
                )
        compiled = lowered().compile(self._options if jax.default_backend() == "cpu" else None)
        with suppress(Exception):
            code, _, results = serialize(compiled)
            shardings = jax.tree.leaves(compiled.output_shardings)
            device_ids = sorted({device.id for each in shardings for device in each.device_set})
            cache.write(key, pickle.dumps((code, device_ids, results if self._name else None)))
        return compiled


def _type(leaf: Any) -> Hashable:
    abstract = jax.typeof(leaf)
    placement = leaf.sharding if getattr(leaf, "committed", False) else None
    return abstract.shape, abstract.dtype, abstract.weak_type, placement


@remembered
def _environment() -> tuple[object, ...]:
    devices = [(device.device_kind, device.client.platform_version) for device in jax.devices()]
    versions = sys.version, np.__version__, jax.__version__, jaxlib.__version__
    return _SOURCE, versions, processor(), devices, os.environ.get("XLA_FLAGS")
