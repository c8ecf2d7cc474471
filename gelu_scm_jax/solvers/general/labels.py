"""The image of a state that is reported, among those that the model's symmetries give."""

import numpy as np

from gelu_scm_jax.results.unit_order import unit_order
from gelu_scm_jax.solvers.general.idle import idle_units, is_level, with_bias
from gelu_scm_jax.solvers.general.surface import GRADIENT_TOLERANCE, Evaluation, Surface, evaluate
from gelu_scm_jax.theory.problem import Problem


def relabeled(surface: Surface, points: list[Evaluation]) -> list[Evaluation]:
    """The points with units flipped and sorted as suits the last, whose idle biases become 0."""
    layout, problem = surface.layout, surface.problem
    if idle := idle_units(surface, points[-1]):
        points = [*points[:-1], with_bias(surface, points[-1], idle, 0.0)]
    students, teachers = _signs(surface, points[-1])
    R = students[:, None] * layout.student(points[-1].vector).R * teachers
    if not problem.is_plain:
        norms = layout.student(points[-1].vector).Q.diagonal()
        R = R / np.sqrt(np.outer(norms, problem.T.diagonal()))
    kinds = 0 * problem.v if "output_weights" in layout.learn else problem.v
    rows, columns = unit_order(R, kinds, _teacher_kinds(problem))
    return [_image(surface, point, students, teachers, rows, columns) for point in points]


def _signs(surface: Surface, point: Evaluation) -> tuple[np.ndarray, np.ndarray]:
    """Flips of the units that make R add up, if they leave the state as it is.

    That is so for an even activation, and for an odd one whose output weights can follow.
    """
    R, (K, M) = surface.layout.student(point.vector).R, surface.layout.shape
    for teachers in (np.copysign(1.0, np.linalg.svd(R, full_matrices=False).Vh[0]), np.ones(M)):
        students = np.copysign(1.0, R @ teachers)
        if (np.outer(students, teachers) > 0).all():
            continue
        image = _image(surface, point, students, teachers, np.arange(K), np.arange(M))
        as_flat = image.steepness < 2 * point.steepness + GRADIENT_TOLERANCE / 4
        if as_flat and is_level(point, image):
            return students, teachers
    return np.ones(K), np.ones(M)


def _teacher_kinds(problem: Problem) -> np.ndarray:
    """Equal numbers for the teacher's units that can be exchanged."""
    T, M = problem.T, len(problem.T)
    own = np.column_stack(
        [T.diagonal(), problem.u, np.zeros(M) if problem.d is None else problem.d]
    )
    eye = np.eye(M, dtype=bool)
    toward_others = ((T[:, None] == T) | eye | eye[:, None]).all(axis=-1)
    return (toward_others & (own[:, None] == own).all(axis=-1)).argmax(axis=1)


def _image(
    surface: Surface,
    point: Evaluation,
    students: np.ndarray,
    teachers: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> Evaluation:
    student = surface.layout.student(point.vector)
    image = student.replaced(
        R=(students[:, None] * student.R * teachers)[np.ix_(rows, columns)],
        Q=(np.outer(students, students) * student.Q)[np.ix_(rows, rows)],
        biases=None if student.biases is None else (students * student.biases)[rows],
    )
    return evaluate(surface, surface.layout.vector(image))
