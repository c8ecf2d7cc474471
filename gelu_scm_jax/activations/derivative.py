"""g′(x) as sampling and training get it, and the check that they can use it."""

import jax
import numpy as np
from jax import Array

from gelu_scm_jax.activations.base import Activation
from gelu_scm_jax.support.errors import InputError

# Odd multiples of 1/128, out to six standard deviations. A field never hits a single bad point,
# such as 0 for √(x²), so the probes avoid round numbers too.
_PROBES = (np.arange(-384, 384) + 0.5) / 64


@jax.jit
def slopes(g: Activation, x: Array) -> Array:
    """By reverse mode, in which a NaN leaks out of the branch that `where` did not take."""
    return jax.grad(lambda x: g(x).sum())(x)


def require_derivative(g: Activation, purpose: str) -> None:
    """Refuse an activation whose derivative is not finite where fields are likely to fall."""
    found = np.asarray(slopes(g, _PROBES))
    for fault, bad in (("NaN", np.isnan(found)), ("infinite", np.isinf(found))):
        if bad.any():
            x = _PROBES[bad]
            raise InputError(
                f"The derivative of {g.formula.name} is {fault} at x = {x[len(x) // 2]:.3g} (seen "
                f"from {x[0]:.3g} to {x[-1]:.3g}), and {purpose} needs it; avoid overflow, and "
                "keep both branches of a where finite, as in where(x > 0, abs(x)**1.5, 0)."
            )
