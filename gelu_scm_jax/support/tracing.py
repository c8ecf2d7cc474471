"""Whether JAX is tracing a call. Entry points ask this, and formulas and algorithms do not."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import ParamSpec, TypeVar

import jax

from gelu_scm_jax.support.errors import InputError

P = ParamSpec("P")
T = TypeVar("T")


def is_traced(tree: object) -> bool:
    """Whether any leaf is being traced by jit, vmap or grad."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def require_concrete(
    what: str, tree: object, advice: str = "call it outside jit, vmap and grad"
) -> None:
    if is_traced(tree):
        raise InputError(f"{what} cannot be traced; {advice}.")


def lenient(function: Callable[P, T]) -> Callable[P, T]:
    """Runs with JAX's usual rules, whatever strict modes the caller has set for their own code.

    Our formulas broadcast, and take NaN to mean "absent". Derivative rules need this as well as
    public functions, since JAX may run them after the call has returned.
    """

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        with (
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
            jax.debug_nans(False),
            jax.debug_infs(False),
            jax.transfer_guard("allow"),
        ):
            return function(*arguments, **keywords)

    return call


def outside_trace(compute: Callable[..., T], *arguments: object) -> T:
    """Run a jitted function on concrete arguments now, even while the caller is being traced."""
    # Traces belong to a thread. ensure_compile_time_eval would compile op by op inside `compute`.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lenient(compute), *arguments).result()
