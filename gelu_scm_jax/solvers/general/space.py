"""The search's two sets of coordinates.

*Order parameters* are R_in and Q_ik with i > k, and then whichever the model has of the norms
Q_ii, the biases, the output weights and the offset, in one flat vector. Gradients and Hessians are
reported in them.

*Free* coordinates have no boundary. Unit i points along (r_i1 … r_iM, l_i1 … l_i,i−1, 1), in an
orthonormal basis that starts with the teacher's span. The logarithms of the lengths follow, and the
biases in units of their fields' spread. Output weights and offset are left out: ε_g is quadratic
in them, so they are solved for.
"""

from typing import Any, NamedTuple

import numpy as np

from gelu_scm_jax.theory.matrix import pack, unpack
from gelu_scm_jax.theory.networks import Student
from gelu_scm_jax.theory.problem import Problem, Shape

# The lengths set the mean output, in which βf is stiff, so their coordinates are stretched.
_LENGTH_STEP = 0.3


class Layout(NamedTuple):
    """Which order parameters there are. Leading axes are kept, and NumPy's arrays stay NumPy's."""

    shape: Shape
    free_norms: bool = False
    learn: tuple[str, ...] = ()

    @property
    def pairs(self) -> int:
        K, M = self.shape
        return K * M + K * (K - 1) // 2

    @property
    def size(self) -> int:
        return self.pairs + len(self._per_unit) * self.shape[0] + ("offset" in self.learn)

    @property
    def _per_unit(self) -> list[str]:
        learned = [name for name in ("biases", "output_weights") if name in self.learn]
        return ["norms"] * self.free_norms + learned

    def place(self, name: str) -> slice:
        first = self.pairs + self._per_unit.index(name) * self.shape[0]
        return slice(first, first + self.shape[0])

    def part(self, vector: Any, name: str) -> Any:
        return vector[..., self.place(name)] if name in self._per_unit else None

    def student(self, vector: Any) -> Student:
        """With None for what is not learned."""
        norms = self.part(vector, "norms")
        return Student.unchecked(
            *unpack(vector, self.shape, 1.0 if norms is None else norms[..., None]),
            self.part(vector, "output_weights"),
            self.part(vector, "biases"),
            vector[..., -1] if "offset" in self.learn else None,
        )

    def vector(self, student: Student) -> Any:
        """The inverse of `student`. A None that is learned becomes 0."""
        xp, norms = student.R.__array_namespace__(), student.Q.diagonal(0, -2, -1)
        values = vars(student) | {"norms": norms}
        parts = [0 * norms + (0.0 if values[n] is None else values[n]) for n in self._per_unit]
        if "offset" in self.learn:
            offset = 0.0 if student.offset is None else xp.asarray(student.offset)[..., None]
            parts.append(0 * norms[..., :1] + offset)
        return xp.concatenate([pack(student.R, student.Q), *parts], axis=-1)


def free_student(free: Any, problem: Problem, layout: Layout) -> tuple[Student, Any]:
    """The student at these free coordinates, without its second layer, and its entropy."""
    xp, (K, M) = free.__array_namespace__(), layout.shape
    along, across = unpack(free, layout.shape)
    weights = xp.concatenate([along, across * np.tri(K)], axis=-1)
    # These coordinates hold the Cholesky factor of Q − R T⁻¹ Rᵀ, and this is its diagonal.
    diagonal = 1 / xp.sqrt(xp.sum(weights**2, axis=-1))
    norms, biases = 1.0, layout.part(free, "biases")
    if layout.free_norms:
        lengths = xp.exp(_LENGTH_STEP * layout.part(free, "norms"))
        diagonal, norms = diagonal * lengths, (lengths**2)[..., None]
        biases = None if biases is None else biases * spread(lengths**2)
    weights = weights * diagonal[..., None]
    R, Q = weights[..., :M], weights @ weights.mT
    if not problem.is_plain:
        R, Q = R @ problem.root.T, xp.where(np.eye(K, dtype=bool), norms, Q)
    return Student.unchecked(R, Q, None, biases, None), xp.sum(xp.log(diagonal), axis=-1)


def to_vector(free: np.ndarray, problem: Problem, layout: Layout) -> np.ndarray:
    with np.errstate(all="ignore"):
        return layout.vector(free_student(free, problem, layout)[0])


def to_free(vector: np.ndarray, problem: Problem, layout: Layout) -> np.ndarray:
    student = layout.student(vector)
    inside = student.R @ problem.whitener.T
    factor = np.linalg.cholesky(student.Q - inside @ inside.mT)
    diagonal = np.linalg.diagonal(factor)[..., None]
    norms = np.linalg.diagonal(student.Q)
    return free_vector(inside / diagonal, factor / diagonal, norms, student.biases, layout)


def free_vector(along: Any, across: Any, norms: Any, biases: Any, layout: Layout) -> np.ndarray:
    parts = [pack(along, across)]
    if layout.free_norms:
        parts.append(np.log(norms) / (2 * _LENGTH_STEP))
    if "biases" in layout.learn:
        parts.append(biases / spread(norms))
    return np.concatenate(parts, axis=-1)


def spread(norms: Any) -> Any:
    """The change of bias that a unit notices: its field's width, or its activation's."""
    return ((1 + norms) / 2) ** 0.5
