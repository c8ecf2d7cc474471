"""Learning curves and scans: many results at once, as Datasets."""

from gelu_scm_jax.scans.api import scan
from gelu_scm_jax.scans.curves import learning_curve

__all__ = ["learning_curve", "scan"]
