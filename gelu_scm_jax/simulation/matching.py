"""R, S, C and Δ from the overlap matrices, whose units come in no particular order."""

import numpy as np
from jaxtyping import Float

# Thermal rotations among the units pass through antispecialized matrices within a few draws.
LASTING = 50


def summarize_overlaps(
    R: Float[np.ndarray, "... K M"], Q: Float[np.ndarray, "... K K"]
) -> dict[str, np.ndarray]:
    """The mean overlap under the highest and the lowest matching, the mean of all, and C."""
    from scipy.optimize import linear_sum_assignment

    *batch, K, M = R.shape
    matrices = R.reshape(-1, K, M)

    def matched(maximize: bool) -> np.ndarray:
        pairs = [
            matrix[linear_sum_assignment(np.nan_to_num(matrix), maximize)] for matrix in matrices
        ]
        return np.mean(pairs, axis=-1).reshape(batch)

    highest = matched(True)
    # Two units that avoid their own teachers have just swapped them.
    can_antispecialize = K == M > 2
    return {
        "highest": highest,
        "lowest": matched(False) if can_antispecialize else highest,
        "mean": R.mean(axis=(-2, -1)),
        "C": (Q.sum(axis=(-2, -1)) - np.trace(Q, axis1=-2, axis2=-1)) / max(K * (K - 1), 1),
    }


def order_parameters(
    summary: dict[str, Float[np.ndarray, "... draw"]], K: int, M: int, start: str
) -> dict[str, np.ndarray]:
    """Time series of R, S, C and Δ.

    Units are matched so that R is highest. That would misread an antispecialized state as weakly
    specialized, so the lowest matching is used wherever it gives the larger |Δ| for LASTING draws
    in a row, or has done so ever since a start that is antispecialized or a given student.

    Where the summary has no matching unit by unit, this one is that too.
    """
    from scipy.ndimage import binary_opening

    highest, lowest, mean = summary["highest"], summary["lowest"], summary["mean"]
    fits_better = (mean - lowest > highest - mean) & (lowest < highest)
    antispecialized = binary_opening(
        fits_better, np.ones((1,) * (mean.ndim - 1) + (LASTING,), dtype=bool)
    )
    if start in ("antispecialized", "student"):
        antispecialized |= np.logical_and.accumulate(fits_better, axis=-1)
    R = np.where(antispecialized, lowest, highest)
    pairs = min(K, M)
    S = (K * M * mean - pairs * R) / max(K * M - pairs, 1)
    found = {"R": R, "S": S, "delta": R - S}
    by_unit = {f"{name}_matched": summary.get(f"{name}_matched", x) for name, x in found.items()}
    return found | by_unit | {"C": summary["C"]}
