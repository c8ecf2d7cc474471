"""Units that the student leaves unused, with the output weight 0 and no overlap with any other.

βf does not depend on such a unit's bias, but whether it pays to use the unit does. So the state is
a minimum only if it is one at every bias.
"""

from collections.abc import Iterator

import numpy as np

from gelu_scm_jax.solvers.general.space import spread
from gelu_scm_jax.solvers.general.surface import Evaluation, Surface, evaluate

# In units of the field's spread.
_BIASES = np.linspace(-2.5, 2.5, 21)
_UNCORRELATED = 1e-6


def idle_units(surface: Surface, point: Evaluation) -> list[int]:
    """None, unless both output weights and biases are learned."""
    if not {"output_weights", "biases"} <= set(surface.layout.learn):
        return []
    student = surface.layout.student(point.vector / point.scale)
    overlaps = np.hstack([student.R, student.Q * (1 - np.eye(len(student.Q)))])
    return [
        unit
        for unit in np.flatnonzero(np.abs(overlaps).max(axis=1) < _UNCORRELATED).tolist()
        # An uncorrelated unit may still be there for its mean.
        if all(is_level(point, with_bias(surface, point, [unit], b)) for b in (-0.5, 1.0))
    ]


def at_other_biases(surface: Surface, point: Evaluation) -> Iterator[Evaluation]:
    """The same state, over the range of its idle units' biases."""
    if units := idle_units(surface, point):
        yield from (with_bias(surface, point, units, bias) for bias in _BIASES)


def with_bias(surface: Surface, point: Evaluation, units: list[int], bias: float) -> Evaluation:
    layout, vector = surface.layout, point.vector.copy()
    norms = layout.student(vector).Q.diagonal()
    vector[layout.place("biases")][units] = bias * spread(norms[units])
    return evaluate(surface, vector)


def is_level(point: Evaluation, other: Evaluation) -> bool:
    return abs(other.value - point.value) <= point.resolution
