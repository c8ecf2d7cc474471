"""Whether JAX is tracing a call. Entry points ask this, and formulas and algorithms do not."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax

from gelu_scm_jax.support.errors import InputError

T = TypeVar("T")


def is_traced(tree: object) -> bool:
    """Whether any leaf is being traced by jit, vmap or grad."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def require_concrete(
    what: str, tree: object, advice: str = "call it outside jit, vmap and grad"
) -> None:
    if is_traced(tree):
        raise InputError(f"{what} cannot be traced; {advice}.")


def outside_trace(compute: Callable[..., T], *arguments: object) -> T:
    """Run a jitted function on concrete arguments now, even while the caller is being traced."""
    # Traces belong to a thread. ensure_compile_time_eval would compile op by op inside `compute`.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(compute, *arguments).result()
