"""The heat maps of a state, and the map of stability."""

import numpy as np
import pytest

import gelu_scm_jax as scm
from gelu_scm_jax.plots.overlaps import plot_overlaps
from gelu_scm_jax.plots.stability_map import plot_stability_map
from gelu_scm_jax.plots.style import new_figure


@pytest.fixture
def ax():
    return new_figure()[1][0]


@pytest.mark.parametrize(
    "R",
    [
        np.where(np.eye(4), np.array([0.8, 0.7, 0.6, 0.5]), 0.05),
        np.where(np.eye(4), np.array([-0.1, -0.2, -0.3, -0.4]), 0.3),
        np.array([[0.9, 0.0], [0.8, 0.1], [0.1, 0.7], [0.0, 0.6]]),
        np.array([[0.9, 0.0, 0.0], [0.5, 0.8, -0.15], [0.1, 0.0, 0.7], [0.35, -0.1, 0.6]]),
        np.array([[0.6, 0.6, 0.0, 0.0], [0.0, 0.0, 0.5, 0.5]]),
    ],
    ids=["specialized", "antispecialized", "wide student", "mixed", "wide teacher"],
)
def test_shuffled_units_are_drawn_in_order(R, ax):
    K, M = R.shape
    Q = np.where(np.eye(K), 1, R @ R.T)
    rows, columns = np.roll(np.arange(K), 1), np.arange(M)[::-1]
    plot_overlaps((R[rows][:, columns], Q[rows][:, rows]), ax=ax)
    cells = ax.images[0].get_array()
    np.testing.assert_array_equal(cells[:, :M], R)
    np.testing.assert_array_equal(cells[:, -K:], Q)


def test_units_can_keep_their_order(ax):
    R = np.array([[0.1, 0.5], [0.8, 0.0]])
    plot_overlaps((R, np.eye(2)), ax=ax, sort=False)
    np.testing.assert_array_equal(ax.images[0].get_array()[:, :2], R)


@pytest.mark.parametrize(
    ("state", "cause"), [(np.eye(3), "one state"), ((np.eye(2), np.eye(3)), "K × M matrix")]
)
def test_what_is_not_one_state_is_refused(state, cause):
    with pytest.raises(scm.InputError, match=cause):
        plot_overlaps(state)


def test_the_map_colors_each_cell_as_its_legend_says(ax):
    plot_stability_map("gelu", [10, 5], [1, 8, 15], ax=ax)
    mesh = ax.collections[0]
    names = {patch.get_facecolor(): patch.get_label() for patch in ax.get_legend().legend_handles}
    kinds = [[names[tuple(cell)] for cell in row] for row in mesh.to_rgba(mesh.get_array())]
    assert kinds[0] == ["absent", "absent"]
    assert (kinds[1][0], kinds[2][1]) == ("saddle", "minimum")


@pytest.mark.parametrize(
    ("K", "alpha", "cause"),
    [(5, [1, 2], "two values"), ([2.5, 3], [1, 2], "whole"), (range(1, 2000), range(600), "cells")],
)
def test_bad_maps_are_refused(K, alpha, cause):
    with pytest.raises(scm.InputError, match=cause):
        plot_stability_map("gelu", K, alpha)
