"""Descents that leave for infinity.

The entropy confines the overlaps, and at given overlaps and biases the second layer has a best
value. So βf can lack a minimum only if biases are learned: one grows without bound, and may take
its unit's output weight and the offset along.
"""

import numpy as np

from gelu_scm_jax.solvers.general.surface import Evaluation, Surface, evaluate

# In units of a field's width: the least bias that is put to the test, and one that a descent
# which has not converged is taken to be following outward.
_NEAR, _FAR = 1.0, 5.0
_LARGE_WEIGHT = 30.0


def runs_away(surface: Surface, point: Evaluation, *, stalled: bool = False) -> bool:
    """Whether βf prefers some biases large to small, and does not rise as they grow further.

    `stalled` says that Newton's method found no stationary point from here.
    """
    if "biases" not in surface.layout.learn or not np.isfinite(point.value):
        return False
    distance = _distance(surface, point)
    if stalled:
        return bool(distance.max() > _FAR) or _has_large_weights(surface, point)

    def rise(units: np.ndarray, factor: float) -> float:
        vector = point.vector.copy()
        vector[surface.layout.place("biases")][units] *= factor
        moved = evaluate(surface, vector)
        return (moved.value - point.value) / max(point.resolution, moved.rounding)

    far = np.flatnonzero(distance > _NEAR)
    # The outputs of several units may cancel as they grow.
    groups = [*far[:, None], *[far] * (len(far) > 1)]
    return any(rise(units, 1.25) < 1 < rise(units, 0.0) for units in groups)


def cause(surface: Surface, point: Evaluation) -> str:
    """What runs away, for a warning."""
    student = surface.layout.student(point.vector)
    bias = student.biases[_distance(surface, point).argmax()]
    text = f"a bias runs away to {'−' if bias < 0 else '+'}∞ (stopped at {bias:.3g})"
    if _has_large_weights(surface, point):
        text += f" and output weights with it (up to {np.abs(student.output_weights).max():.3g})"
    return text


def _distance(surface: Surface, point: Evaluation) -> np.ndarray:
    student = surface.layout.student(point.vector)
    return np.abs(student.biases) / np.sqrt(student.Q.diagonal())


def _has_large_weights(surface: Surface, point: Evaluation) -> bool:
    v = surface.layout.part(point.vector, "output_weights")
    return v is not None and np.abs(v).max() > _LARGE_WEIGHT * np.abs(surface.problem.u).max()
