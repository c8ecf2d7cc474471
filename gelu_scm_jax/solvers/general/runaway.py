"""Descents that leave for infinity.

The entropy confines the overlaps, and at given overlaps and biases the second layer has a best
value. So βf can lack a minimum only if biases are learned: one grows without bound, and may take
its unit's output weight and the offset along.
"""

import numpy as np

from gelu_scm_jax.solvers.general.idle import idle_units
from gelu_scm_jax.solvers.general.space import spread
from gelu_scm_jax.solvers.general.surface import Evaluation, Surface, evaluate

# The least bias that is put to the test, in units of its field's width.
_NEAR = 1.0
# A descent that does not converge is taken to be following a bias outward from this many spreads
# on, or from half as many if an output weight is this many times the teacher's.
_FAR, _LARGE_WEIGHT = 5.0, 30.0


def runs_away(surface: Surface, point: Evaluation, *, stalled: bool = False) -> bool:
    """Whether βf depends on some large biases, and does not rise as they grow further.

    `stalled` says that Newton's method found no stationary point from here.
    """
    if "biases" not in surface.layout.learn or not np.isfinite(point.value):
        return False
    if stalled:
        student = surface.layout.student(point.vector)
        far = _FAR / 2 if _has_large_weights(surface, point) else _FAR
        return bool((np.abs(student.biases) > far * spread(student.Q.diagonal())).any())

    def rise(units: np.ndarray, factor: float) -> float:
        vector = point.vector.copy()
        vector[surface.layout.place("biases")][units] *= factor
        moved = evaluate(surface, vector)
        return (moved.value - point.value) / max(point.resolution, moved.rounding)

    units = np.flatnonzero(_distance(surface, point) > _NEAR)
    # The outputs of several units may cancel as they grow.
    groups = [*units[:, None], *[units] * (len(units) > 1)]
    # A bias of 0 may lie in another valley, and an unused unit's bias changes nothing.
    return any(
        rise(group, 1.25) < 1 and any(abs(rise(group, share)) > 1 for share in (0.0, 0.5))
        for group in groups
    )


def cause(surface: Surface, point: Evaluation) -> str:
    """What runs away, for a warning."""
    student = surface.layout.student(point.vector)
    distance = _distance(surface, point)
    distance[idle_units(surface, point)] = 0
    # Its sign may yet change, when the units are put in order.
    text = f"a bias runs away (stopped at a size of {abs(student.biases[distance.argmax()]):.3g})"
    if _has_large_weights(surface, point):
        largest = np.abs(student.output_weights).max()
        return f"{text} and output weights with it (up to {largest:.3g})"
    return f"{text}, where its unit turns constant or linear"


def _distance(surface: Surface, point: Evaluation) -> np.ndarray:
    student = surface.layout.student(point.vector)
    return np.abs(student.biases) / np.sqrt(student.Q.diagonal())


def _has_large_weights(surface: Surface, point: Evaluation) -> bool:
    v = surface.layout.part(point.vector, "output_weights")
    return v is not None and np.abs(v).max() > _LARGE_WEIGHT * np.abs(surface.problem.u).max()
