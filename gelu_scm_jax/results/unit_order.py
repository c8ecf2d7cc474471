"""An order of the units that makes a state's structure plain."""

import numpy as np


def sort_units(R: np.ndarray, Q: np.ndarray, even: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """R and Q with their units reordered and, for an even activation, flipped so that R adds up.

    Along a first axis, as in a path, the last state decides for all.
    """
    K, M = R.shape[-2:]
    if even:
        last = R.reshape(-1, K, M)[-1]
        teachers = np.copysign(1.0, np.linalg.svd(last, full_matrices=False).Vh[0])
        students = np.copysign(1.0, last @ teachers)[:, None]
        R, Q = students * R * teachers, students * Q * students.T
    rows, columns = _unit_order(R.reshape(-1, K, M)[-1])
    return R[..., rows[:, None], columns], Q[..., rows[:, None], rows]


def _unit_order(R: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orders of the student's and the teacher's units that put R's structure on its diagonal."""
    from scipy.optimize import linear_sum_assignment

    K, M = R.shape
    # A unit belongs with its largest overlap in size, unless one teacher stands far below the rest.
    lowest, second, highest = np.sort(R, axis=1)[:, [0, min(1, M - 1), -1]].T
    antispecialized = (M > 2) & (second - lowest > 3 * (highest - second))
    contrast = np.abs(R - np.where(antispecialized, second, 0.0)[:, None]) + 1e-3 * R
    # Every student gets a teacher of its own if it can, and the rest join their favorite.
    students, teachers = linear_sum_assignment(contrast, maximize=True)
    favorite = contrast.argmax(axis=1)
    favorite[students] = teachers
    strength = R[np.arange(K), favorite].round(6)
    ranked = np.argsort(-strength, kind="stable")
    leaders = list(dict.fromkeys(favorite[ranked]))
    rows = np.array(sorted(ranked, key=lambda student: leaders.index(favorite[student])))
    # Teachers without a student follow the leader of the student that they are nearest to.
    nearest = [leaders.index(favorite[student]) for student in np.abs(R).argmax(axis=0)]
    places = [(leaders.index(n), 0) if n in leaders else (nearest[n], 1) for n in range(M)]
    return rows, np.array(sorted(range(M), key=places.__getitem__))
