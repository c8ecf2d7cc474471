"""Trained networks: the GELU benchmarks and flat minimum search."""

from gelu_scm_jax.networks.flatness.descent import flat_minimum_search
from gelu_scm_jax.networks.flatness.measures import box_widths, output_hessian, regularizer
from gelu_scm_jax.networks.flatness.study import flat_minima
from gelu_scm_jax.networks.training.comparison import train

__all__ = [
    "box_widths",
    "flat_minima",
    "flat_minimum_search",
    "output_hessian",
    "regularizer",
    "train",
]
