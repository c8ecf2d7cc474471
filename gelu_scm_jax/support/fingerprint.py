"""A digest of a traced program, which changes when any value that the function read does."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np


def fingerprint(program: Any) -> str:
    """The same in every process. Printing the program would be slower, and drop its arrays."""
    return hashlib.sha256(b"|".join(_words(program, {}))).hexdigest()


def _words(item: Any, names: dict[int, int]) -> Iterator[bytes]:
    parts: list[Any] = []
    if hasattr(item, "eqns"):
        body = getattr(item, "jaxpr", item)
        parts = [*getattr(item, "consts", ()), *body.constvars, *body.invars]
        for step in body.eqns:
            parts += [step.primitive.name, *step.invars, *step.params.values(), *step.outvars]
        parts += body.outvars
    elif isinstance(item, tuple | list):
        parts = list(item)
    elif isinstance(item, jax.core.Tracer):
        raise TracedConstant
    elif isinstance(item, jax.Array) and jax.dtypes.issubdtype(item.dtype, jax.dtypes.prng_key):
        parts = [jax.random.key_data(item)]
    elif hasattr(item, "__array__") and not isinstance(item, type):
        yield np.asarray(item).tobytes()
    elif hasattr(item, "val"):  # a literal
        parts = [item.val]
    elif hasattr(item, "aval"):  # a variable
        yield b"%d" % names.setdefault(id(item), len(names))
    else:
        yield re.sub(r"0x[0-9a-f]+| at \S+:\d+", "", repr(item)).encode()
    for part in parts:
        yield from _words(part, names)


class TracedConstant(Exception):
    """The program closes over a value that is being traced, so it has no lasting digest."""
