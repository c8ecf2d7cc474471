"""The signs of units that the output cannot see, and one choice of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gelu_scm_jax.activations import Activation
from gelu_scm_jax.theory.model import Committee, teacher_activation
from gelu_scm_jax.theory.networks import Student

_PROBES = np.linspace(-1, 1, 201) * 6.1


@dataclass(frozen=True)
class IdleSigns:
    """Which units can be flipped, w → −w and b → −b, at no cost.

    A student unit can if g is even, or if g − g(0) is odd and learned parameters make up for it.
    """

    even_student: bool = False
    odd_student: bool = False
    even_teacher: bool = False
    center: float = 0.0  # g(0)


def idle_signs(model: Committee) -> IdleSigns:
    even, odd, center = _parity(model.g)
    odd &= "output_weights" in model.learn and (center == 0 or "offset" in model.learn)
    T, d = model.teacher.overlaps, model.teacher.biases
    unchanged = (T is None or np.count_nonzero(T) == len(T)) and (d is None or not np.any(d))
    return IdleSigns(even, odd, unchanged and _parity(teacher_activation(model))[0], center)


def _parity(g: Activation) -> tuple[bool, bool, float]:
    """Whether g is even, whether g − g(0) is odd, and g(0)."""
    values = np.asarray(g(_PROBES))
    center, tolerance = values[len(values) // 2], 1e-9 * np.ptp(values)
    even = np.abs(values - values[::-1]).max() <= tolerance
    odd = np.abs(values + values[::-1] - 2 * center).max() <= tolerance
    return bool(even), bool(odd and not even), float(center) if abs(center) > tolerance else 0.0


def align_signs(students: Student, idle: IdleSigns) -> Student:
    """Flip the units that can be flipped so that R is mostly positive. Leading axes are kept."""
    R, v, b, offset = students.R, students.output_weights, students.biases, students.offset
    flippable = idle.even_student or idle.odd_student
    rows, columns = np.ones_like(R[..., :1]), np.ones_like(R[..., :1, :])
    if flippable and idle.even_teacher:
        columns = _signs(np.linalg.svd(np.nan_to_num(R), full_matrices=False)[2][..., :1, :])
        for _ in range(3):
            rows = _signs((R * columns).sum(axis=-1, keepdims=True))
            columns = _signs((rows * R).sum(axis=-2, keepdims=True))
    elif flippable:
        rows = _dominant_signs(R)
    elif idle.even_teacher:
        columns = _dominant_signs(R.mT).mT
    flips = rows[..., 0]
    if idle.odd_student:
        # v g(x) = −v g(−x) + 2v g(0)
        offset = None if offset is None else offset + idle.center * (v * (1 - flips)).sum(axis=-1)
        v = v * flips
    Q = rows * students.Q * rows.mT
    return Student.unchecked(rows * R * columns, Q, v, None if b is None else b * flips, offset)


def _dominant_signs(R: np.ndarray) -> np.ndarray:
    # Uneven weights, so that noise does not decide between equal overlaps of opposite sign.
    return _signs(R**3 @ np.linspace(1, 0.5, R.shape[-1])[:, None])


def _signs(x: Any) -> np.ndarray:
    return np.where(x < 0, -1.0, 1.0)
