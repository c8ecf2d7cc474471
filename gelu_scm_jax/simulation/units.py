"""Quantities that are matched unit by unit, and so compare with the theory for any K and M."""

import numpy as np
from jaxtyping import Bool, Float

PER_UNIT = ("R_unit", "norm_unit", "output_weights", "biases")
# A negative overlap counts for less, so that noise does not decide between +r and −r.
_NEGATIVE_SHARE = 0.8


def partners(R: Float[np.ndarray, "K M"]) -> Bool[np.ndarray, "K M"]:
    """max(K, M) pairs: each unit of the wider network has one partner, and no unit has none."""
    from scipy.optimize import linear_sum_assignment

    K, M = R.shape
    # An antispecialized unit is known by the one teacher that it avoids.
    contrast = R - np.median(R, axis=1, keepdims=True) if K >= M > 2 else R
    contrast = np.maximum(contrast, -_NEGATIVE_SHARE * contrast)
    wide = contrast if K >= M else contrast.T
    favorite = wide.argmax(axis=1)
    # The units that make sure of the narrower network are those that lose least by it.
    rows, columns = linear_sum_assignment(wide.max(axis=1, keepdims=True) - wide)
    favorite[rows] = columns
    pairs = favorite[:, None] == np.arange(min(K, M))
    return pairs if K >= M else pairs.T


def matched_overlaps(
    R: Float[np.ndarray, "... K M"], teacher_norms: Float[np.ndarray, " M"]
) -> dict[str, np.ndarray]:
    """The mean overlap of partners, that of all other pairs, and each student's with its own."""
    K, M = R.shape[-2:]
    directions = np.nan_to_num(R / np.sqrt(teacher_norms)).reshape(-1, K, M)
    pairs = np.reshape([partners(each) for each in directions], R.shape)
    own = (R * pairs).sum(axis=(-2, -1)) / max(K, M)
    other = (R * ~pairs).sum(axis=(-2, -1)) / max(K * M - max(K, M), 1)
    return {
        "R_matched": own,
        "S_matched": other,
        "delta_matched": own - other,
        "R_unit": (R * pairs).sum(axis=-1) / pairs.sum(axis=-1),
    }


def in_common_order(
    series: dict[str, Float[np.ndarray, "dataset chain draw K"]], kept: slice
) -> dict[str, np.ndarray]:
    """Relabel each chain's units to resemble the first chain's, in descending order of R_unit.

    The means over the `kept` draws decide. Sorting every draw would set equal units apart by their
    thermal fluctuations.
    """
    from scipy.optimize import linear_sum_assignment

    means = np.nan_to_num(np.stack([each[:, :, kept].mean(axis=2) for each in series.values()], -1))
    distances = np.sum((means[0, 0, :, None] - means[:, :, None]) ** 2, axis=-1)
    order = np.array([[linear_sum_assignment(chain)[1] for chain in each] for each in distances])
    overlaps = np.take_along_axis(series["R_unit"][:, :, kept].mean(axis=2), order, axis=-1)
    order = order[..., np.argsort(-overlaps.mean(axis=(0, 1)), kind="stable")]
    return {name: np.take_along_axis(x, order[:, :, None], axis=-1) for name, x in series.items()}
