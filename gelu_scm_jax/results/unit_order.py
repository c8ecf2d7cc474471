"""An order of the units that makes a state's structure plain."""

import numpy as np


def unit_order(
    R: np.ndarray, students: np.ndarray | None = None, teachers: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Orders of the student's and the teacher's units that put R's structure on its diagonal.

    `students` and `teachers` number the units' kinds, and only units of one kind are exchanged.
    """
    rows, columns, favorite = _free_order(R)
    columns = _within(columns, teachers)
    rows = rows[np.argsort(np.argsort(columns)[favorite[rows]], kind="stable")]
    return _within(rows, students), columns


def _within(order: np.ndarray, kinds: np.ndarray | None) -> np.ndarray:
    """The units of each kind in this order, but in the places that their kind had."""
    if kinds is None:
        return order
    placed = np.empty_like(order)
    placed[np.argsort(kinds, kind="stable")] = order[np.argsort(kinds[order], kind="stable")]
    return placed


def _free_order(R: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two orders if all units are alike, and the teacher that each student belongs with."""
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
    return rows, np.array(sorted(range(M), key=places.__getitem__)), favorite
