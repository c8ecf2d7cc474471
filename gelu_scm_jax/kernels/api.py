"""The kernel k = ⟨g(x) g(y)⟩ of any activation, with its error."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gelu_scm_jax.activations import Activation, ActivationLike, activation
from gelu_scm_jax.activations.custom import refreshed
from gelu_scm_jax.activations.polynomial import is_hermite, require_series
from gelu_scm_jax.kernels.closed_forms import has_closed_form
from gelu_scm_jax.kernels.cross import Cross, compute_cross
from gelu_scm_jax.kernels.expansion import Expansion, compute_expansion, is_centered_gate
from gelu_scm_jax.kernels.features import Fault
from gelu_scm_jax.kernels.integration import ACCURACY, Integrated, closed_form_table, integrate
from gelu_scm_jax.kernels.pairs import Unit
from gelu_scm_jax.kernels.pairs.gates import Gate
from gelu_scm_jax.kernels.series import SERIES_TERMS
from gelu_scm_jax.kernels.table import KernelTable
from gelu_scm_jax.kernels.values import Estimate, closed_form_kernel, unit_kernel
from gelu_scm_jax.kernels.variances import concrete_kernel, traced_kernel
from gelu_scm_jax.numerics.arrays import remembered
from gelu_scm_jax.support.checks import integer, numbers, require_float64
from gelu_scm_jax.support.errors import INACCURACY_ADVICE, InputError, choose, warn
from gelu_scm_jax.support.tracing import is_traced, lenient

METHODS = ("auto", "closed_form", "adaptive", "gauss_hermite")
_FAULTS = {
    Fault.STEP: "jumps at x = {:.4g}; use a steep sigmoid for a step, and float64 precision",
    Fault.NO_VARIANCE: "has no finite variance: it grows too fast or overflows near x = {:.4g}",
    Fault.NOISE: "is noisy near x = {:.4g}, as it is in float32 precision; compute it in float64",
    Fault.NAN: "returns NaN near x = {:.4g}; it must be defined for all x",
}


def resolve_method(g: Activation, method: str, *, closed: bool = True) -> str:
    """What `method` means for g. Also checks that g is one function, and float64 is on.

    `closed=False` rules the closed form out.
    """
    require_float64()
    if is_hermite(g):
        require_series(g)
    elif g.formula.builtin:
        for name, value in g.parameters.items():
            if isinstance(value, Activation):
                resolve_method(value, "auto")
            elif np.ndim(value):
                raise InputError(
                    f"{name} must be a single number here; for many, use scan or vmap."
                )
    method = choose(method, METHODS, "kernel method")
    closed &= has_closed_form(g)
    if method == "closed_form" and not closed:
        raise InputError(f"{g.spec} has no closed-form kernel; use method='auto'.")
    if method == "auto":
        return "closed_form" if closed else "adaptive"
    return method


def compute_table(g: Activation, method: str) -> KernelTable:
    """The table by a resolved method, with no checks and no cache."""
    return closed_form_table(g) if method == "closed_form" else integrate(g, method).table


def tabulate(g: Activation, method: str = "auto") -> KernelTable:
    """g's kernel for unit variances. A concrete activation is integrated once, and remembered."""
    g = _present(g)
    method = resolve_method(g, method)
    return _once(g, method) if method == "closed_form" else _integrated(g, method, g.spec).table


def expand(g: Activation, method: str = "auto") -> Expansion:
    """g's table with its signed Hermite coefficients, checked and remembered as in `tabulate`."""
    g = _present(g)
    method = resolve_method(g, method)
    if method != "closed_form":
        result = _integrated(g, method, g.spec)
        return Expansion(result.table, result.series.coefficients, None)
    compute = compute_expansion if is_traced(g) else _remembered_expansion
    return compute(g, method, is_centered_gate(g, method))


def tabulate_pair(g: Activation, h: Activation, method: str = "auto") -> tuple[KernelTable, Cross]:
    """g's kernel for unit variances, and its kernel with h."""
    own = expand(g, method)
    arguments = _present(g), _present(h), own, expand(h, method)
    cross = compute_cross(*arguments) if is_traced(arguments) else _remembered_cross(arguments)
    return own.table, cross


def prepare(g: Activation, method: str = "auto") -> Unit:
    """g as `pair_averages` takes it. Make it once, outside any loop."""
    g = _present(g)
    method = resolve_method(g, method)
    if method == "closed_form" and g.formula.name != "hermite":
        mean = g.parameters.get("mu", 0.0)
        return Gate(g, centered=not is_traced(mean) and not np.any(mean))
    tabulate(g, method)
    return g


def _present(g: ActivationLike) -> Activation:
    return refreshed(g) if isinstance(g, Activation) else activation(g)


def _integrated(g: Activation, method: str, name: str) -> Integrated:
    result = _once(g, method)
    if not is_traced(result.fault) and (fault := Fault(int(result.fault))):
        position = round(float(result.fault_position), 9) + 0.0
        raise InputError(f"{name} {_FAULTS[fault].format(position)}.")
    return result


def _compute(g: Activation, method: str) -> Any:
    return closed_form_table(g) if method == "closed_form" else integrate(g, method)


_remembered = remembered(_compute)
_remembered_expansion = remembered(compute_expansion)
_remembered_cross = remembered(lambda arguments: compute_cross(*arguments))


def _once(g: Activation, method: str) -> Any:
    return (_compute if is_traced(g) else _remembered)(g, method)


def _warn_if_inaccurate(what: str, error: Any, size: Any) -> None:
    if is_traced((error, size)):
        return
    if not np.isfinite(error).all():
        warn(f"The {what} overflowed; use smaller parameters or variances.")
    elif np.any(np.asarray(error) > ACCURACY * np.asarray(size)):
        warn(f"The {what} may be off by {np.asarray(error).max():.1e}; {INACCURACY_ADVICE}.")


@lenient
def kernel(
    g: ActivationLike,
    c: ArrayLike,
    q1: ArrayLike = 1.0,
    q2: ArrayLike = 1.0,
    *,
    method: str = "auto",
) -> Array:
    """⟨g(x) g(y)⟩ for centered Gaussians with variances q1 and q2 and covariance c.

    `method` is `closed_form`, `adaptive` (right for any activation), `gauss_hermite` (right for
    smooth ones), or `auto`, which takes the first of these that applies.
    """
    estimate = _kernel(g, c, q1, q2, method)
    _warn_if_inaccurate("kernel", estimate.error, estimate.size)
    return jnp.asarray(estimate.value)


@lenient
def kernel_error(
    g: ActivationLike,
    c: ArrayLike,
    q1: ArrayLike = 1.0,
    q2: ArrayLike = 1.0,
    *,
    method: str = "auto",
) -> Array:
    """An estimate of the absolute error of `kernel` with the same arguments."""
    value, error, _ = _kernel(g, c, q1, q2, method)
    return jnp.where(jnp.isnan(value), jnp.nan, error)


@lenient
def hermite_coefficients(g: ActivationLike, count: int = 8, *, signed: bool = False) -> Array:
    """a_0 … a_(count−1) of k(c) = Σ a_n cⁿ: the squares of g's normalized Hermite coefficients.

    With signed=True they are not squared, which makes this the inverse of `hermite`.
    """
    g, count = _present(g), integer("count", count, high=SERIES_TERMS)
    method = resolve_method(g, "adaptive")
    if is_hermite(g):
        coefficients = jnp.pad(g.coefficients, (0, count))[:count]
    else:
        result = _integrated(g, method, g.spec)
        _warn_if_inaccurate("coefficients", result.error, result.size)
        valid = jnp.where(result.fault == Fault.NONE, 1.0, jnp.nan)
        coefficients = valid * jnp.asarray(result.series.coefficients[:count])
    return coefficients if signed else coefficients**2


def _kernel(g: ActivationLike, c: Any, q1: Any, q2: Any, method: str) -> Estimate:
    g = _present(g)
    # A shifted GELU has a closed form at unit variances only.
    mean = g.parameters.get("mu", 0.0)
    method = resolve_method(g, method, closed=not is_traced(mean) and not np.any(mean))
    c, q1, q2 = numbers("c", c), _variance("q1", q1), _variance("q2", q2)
    shapes = [np.shape(argument) for argument in (c, q1, q2)]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise InputError(
            f"c, q1 and q2 must broadcast together, not be of shapes {shapes}."
        ) from None
    if not is_traced((c, q1, q2)) and np.any(np.abs(c) > np.sqrt(q1 * q2) * (1 + 1e-14)):
        raise InputError("c is a covariance, so |c| cannot exceed √(q1 q2).")
    if method == "closed_form":
        return closed_form_kernel(g, c, q1, q2)
    if 0 in shape:
        return Estimate(*jnp.zeros((3, *shape)))
    if not is_traced((q1, q2)) and shapes[1] == shapes[2] == () and q1 == q2 == 1:
        result = _integrated(g, method, g.spec)
        return Estimate(unit_kernel(result, c), result.error, result.size)
    if is_traced((g, q1, q2)):
        return traced_kernel(g, c, q1, q2, method)
    name = f"{g.spec}, as a function of x/√q,"
    return concrete_kernel(partial(_integrated, method=method, name=name), g, c, q1, q2)


def _variance(name: str, value: Any) -> Any:
    value = numbers(name, value)
    if not is_traced(value) and np.any(value <= 0):
        raise InputError(f"{name} is a variance, so it must be positive, not {np.min(value):g}.")
    return numbers(name, value, low=1e-150, high=1e150)
