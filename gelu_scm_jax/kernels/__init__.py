"""Gaussian averages: one table for an activation's kernel, and the pair average of any two."""

from gelu_scm_jax.kernels.api import (
    METHODS,
    hermite_coefficients,
    kernel,
    kernel_error,
    prepare,
    tabulate,
)
from gelu_scm_jax.kernels.pairs import Unit, layer_averages, means, pair_averages, self_averages
from gelu_scm_jax.kernels.table import KernelTable
from gelu_scm_jax.kernels.values import Estimate

__all__ = [
    "METHODS",
    "Estimate",
    "KernelTable",
    "Unit",
    "hermite_coefficients",
    "kernel",
    "kernel_error",
    "layer_averages",
    "means",
    "pair_averages",
    "prepare",
    "self_averages",
    "tabulate",
]
