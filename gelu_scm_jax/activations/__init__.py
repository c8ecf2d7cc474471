"""What a unit computes, and the spec strings that name one."""

from gelu_scm_jax.activations.base import Activation
from gelu_scm_jax.activations.builtin import (
    BUILTINS,
    elu,
    erf,
    gelu,
    gelu_sigmoid,
    gelu_tanh,
    leaky_relu,
    relu,
    softplus,
    swish,
    tanh,
)
from gelu_scm_jax.activations.custom import custom
from gelu_scm_jax.activations.polynomial import hermite
from gelu_scm_jax.activations.specs import ActivationLike, activation, mix
from gelu_scm_jax.activations.tables import tabulated

__all__ = [
    "BUILTINS",
    "Activation",
    "ActivationLike",
    "activation",
    "custom",
    "elu",
    "erf",
    "gelu",
    "gelu_sigmoid",
    "gelu_tanh",
    "hermite",
    "leaky_relu",
    "mix",
    "relu",
    "softplus",
    "swish",
    "tabulated",
    "tanh",
]
