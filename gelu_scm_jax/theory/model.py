"""The model: an activation, the widths of student and teacher, a temperature and label noise."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from gelu_scm_jax.activations import Activation, activation
from gelu_scm_jax.kernels import METHODS, KernelTable, tabulate
from gelu_scm_jax.numerics.arrays import Array
from gelu_scm_jax.support.checks import integer, numbers
from gelu_scm_jax.support.errors import InputError, choose, warn
from gelu_scm_jax.support.tracing import is_traced


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False, repr=False)
class Committee:
    """A student with K hidden units that learns from a teacher with M (None: as many).

    beta = 0 is the high-temperature limit. `method` says where the kernel comes from, as in
    `kernel`. The pytree's leaves are g's parameters, K, the noise variance, and beta unless it
    is the plain number 0.
    """

    g: Activation
    K: Any
    M: int | None = None
    beta: Any = 0.0
    noise_variance: Any = 0.0
    _: KW_ONLY
    method: str = "auto"

    def __post_init__(self) -> None:
        K = numbers("K", self.K, low=1, infinite=True)
        self.__dict__.update(
            g=activation(self.g),
            K=int(K) if isinstance(K, float) and K.is_integer() else K,
            M=None if self.M is None or _is_infinite(self.M, K) else integer("M", self.M),
            beta=numbers("beta", self.beta, low=0),
            noise_variance=numbers("noise_variance", self.noise_variance, low=0),
            method=choose(self.method, METHODS, "kernel method"),
        )

    def __repr__(self) -> str:
        defaults = {"K": None, "M": None, "beta": 0.0, "noise_variance": 0.0, "method": "auto"}
        settings = [
            f"{name}={getattr(self, name)!r}"
            for name, default in defaults.items()
            if repr(getattr(self, name)) != repr(default)
        ]
        return f"Committee({self.g.spec!r}, {', '.join(settings)})"

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[int | None, str]]:
        # The two temperatures have different free energies, so beta = 0 has to stay static.
        beta = None if is_high_temperature(self) else self.beta
        K = float(self.K) if type(self.K) is int else self.K
        return (self.g, K, beta, self.noise_variance), (self.M, self.method)

    @classmethod
    def tree_unflatten(cls, static: tuple[int | None, str], leaves: tuple[Any, ...]) -> "Committee":
        # Skips the checks: JAX also rebuilds pytrees around gradients and placeholders.
        model = object.__new__(cls)
        g, K, beta, noise_variance = leaves
        beta = _HIGH_TEMPERATURE if beta is None else beta
        model.__dict__.update(
            g=g, K=K, beta=beta, noise_variance=noise_variance, M=static[0], method=static[1]
        )
        return model


_HIGH_TEMPERATURE = 0.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Ensemble:
    """A model with K = M as the formulas see it, or a batch of them."""

    table: KernelTable
    K: Float[Array, "*batch"]
    beta: Float[Array, "*batch"] | None  # None at high temperature
    noise_variance: Float[Array, "*batch"]


def _is_infinite(*widths: Any) -> bool:
    return all(
        not is_traced(K) and np.all(numbers("M", K, infinite=True) == math.inf) for K in widths
    )


def is_high_temperature(model: Committee) -> bool:
    return type(model.beta) is float and model.beta == _HIGH_TEMPERATURE


def kernel_table(model: Committee) -> KernelTable:
    """The model's kernel, after the checks that every theory call shares."""
    if not isinstance(model, Committee):
        raise InputError(f"The model must be a Committee(g, K), not {model!r}.")
    for name in ("K", "beta", "noise_variance"):
        if np.ndim(getattr(model, name)):
            raise InputError(f"{name} must be a single number here; for many, use scan or vmap.")
    return tabulate(model.g, model.method)


def warn_if_inaccurate(table: KernelTable) -> None:
    """For calls whose result has no status."""
    if not is_traced(table) and table.valid and not table.accurate:
        warn(f"The kernel may be off by {float(table.error):.1e}, and this result with it.")


def ensemble_of(model: Committee) -> Ensemble:
    """For calls that rest on the ansatz. Bad traced values make the table invalid."""
    table = kernel_table(model)
    require_matched(model)
    require_solvable_temperature(model.K, model.beta)
    K, beta, noise = (
        value if is_traced(value) else np.asarray(value, float)
        for value in (model.K, model.beta, model.noise_variance)
    )
    valid = table.valid & (K >= 1) & (noise >= 0) & (noise < math.inf)
    if model.M is not None:
        valid &= model.M == K
    if not is_high_temperature(model):
        valid &= (math.inf == K) & (beta >= 0) & (beta < math.inf)
    beta = None if is_high_temperature(model) else beta * 1.0
    return Ensemble(replace(table, valid=valid), K * 1.0, beta, noise * 1.0)


def require_matched(model: Committee) -> None:
    """Refuse K ≠ M in a call that rests on the site-symmetric ansatz."""
    if model.M is not None and not is_traced(model.K) and model.K != model.M:
        if math.isinf(model.K):
            raise InputError(f"K = inf needs a teacher as wide, not M = {model.M}; leave M out.")
        raise InputError(
            f"This call uses the site-symmetric ansatz, which needs K = M, not K = {model.K} and "
            f"M = {model.M}; use search or learning_curve (gelu-scm search, gelu-scm curve -M)."
        )


def require_solvable_temperature(K: Any, beta: Any) -> None:
    """Refuse finite K at β > 0, for which there is no theory here."""
    if not is_traced((K, beta)) and np.any(np.asarray(K) < math.inf) and np.any(beta):
        raise InputError(
            "The theory at beta > 0 needs K = inf; for finite K use beta = 0 or simulate."
        )


def require_high_temperature(model: Committee, call: str) -> None:
    if not is_high_temperature(model):
        raise InputError(
            f"{call} uses the high-temperature free energy, so it needs beta = 0; "
            "at beta > 0 use solve with K = inf, or simulate."
        )


def integer_widths(model: Committee, most: float = math.inf) -> tuple[int, int]:
    """K and M as whole numbers, for calls that build one row per unit."""
    K = integer("K", model.K, high=most)
    return K, K if model.M is None else integer("M", model.M, high=most)


def model_attributes(model: Committee) -> dict[str, Any]:
    """The model as attributes of a Dataset. K is a string, since JSON has no infinity."""
    return {
        "activation": model.g.spec,
        "K": str(model.K),
        "M": str(model.K if model.M is None else model.M),
        "beta": float(model.beta),
        "noise_variance": float(model.noise_variance),
        "method": model.method,
    }
