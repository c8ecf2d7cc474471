"""What is measured of students, be they draws of a chain or the theory's states."""

import numpy as np

from gelu_scm_jax.simulation.matching import summarize_overlaps
from gelu_scm_jax.simulation.signs import IdleSigns, align_signs
from gelu_scm_jax.simulation.units import matched_overlaps
from gelu_scm_jax.theory.model import Committee
from gelu_scm_jax.theory.networks import Student
from gelu_scm_jax.theory.scope import fits_ansatz


def observe(model: Committee, idle: IdleSigns, students: Student) -> dict[str, np.ndarray]:
    """Along the students' leading axes. `order_parameters` makes R, S and Δ of the summary."""
    students = align_signs(students, idle)
    seen = summarize_overlaps(students.R, students.Q)
    if not fits_ansatz(model):
        T = model.teacher.overlaps
        seen |= matched_overlaps(students.R, np.ones(1) if T is None else np.diagonal(T))
    if model.prior_variance is not None:
        norms = np.diagonal(students.Q, axis1=-2, axis2=-1)
        seen |= {"norm": norms.mean(axis=-1), "norm_unit": norms}
    return seen | {name: getattr(students, name) for name in model.learn}
