"""Matching unit by unit, on made-up students whose answers are known."""

import itertools

import numpy as np
import pytest

import gelu_scm_jax as scm
from gelu_scm_jax.simulation.observables import observe
from gelu_scm_jax.simulation.signs import idle_signs
from gelu_scm_jax.simulation.units import in_common_order, matched_overlaps, partners


@pytest.mark.parametrize(
    ("R", "own"),
    [
        ([[0.1, 0.9], [0.8, 0.0], [0.1, 0.7]], [0.9, 0.8, 0.7]),
        ([[0.6, 0.0, 0.5], [0.1, 0.9, 0.0]], [0.55, 0.9]),
        ([[0.9, 0.1], [0.1, -0.8]], [0.9, -0.8]),
        (0.4 - 0.7 * np.eye(3)[[1, 2, 0]], [-0.3] * 3),
    ],
    ids=["duplicates", "shared student", "opposite sign", "antispecialized"],
)
def test_each_unit_finds_its_own_teacher(R, own):
    found = matched_overlaps(np.array(R), np.ones(1))
    np.testing.assert_allclose(found["R_unit"], own, rtol=0, atol=1e-12)


def test_partners_are_the_best_that_leave_no_teacher_out():
    choices = [each for each in itertools.product(range(2), repeat=5) if len(set(each)) == 2]
    for R in np.random.default_rng(0).uniform(size=(30, 5, 2)) * [1, 0.4]:
        best = max(R[range(5), each].sum() for each in choices)
        assert R[partners(R)].sum() == pytest.approx(best, rel=1e-12, abs=0)


def test_chains_are_put_in_one_order_without_setting_equal_units_apart():
    rng = np.random.default_rng(1)
    units = {"R_unit": np.array([0.9, 0.9, 0.5]), "biases": np.array([1.0, 1.0, -1.0])}
    labels = rng.permuted(np.broadcast_to(np.arange(3), (2, 4, 1, 3)), axis=-1)
    series = {n: x[labels] + 0.1 * rng.normal(size=(2, 4, 2500, 3)) for n, x in units.items()}
    for name, found in in_common_order(series, slice(None)).items():
        # Sorting each draw would split the equal units by 0.11.
        np.testing.assert_allclose(found.mean(axis=(0, 1, 2)), units[name], rtol=0, atol=0.005)


@pytest.mark.parametrize("center", [0.0, 0.5])
def test_a_flipped_unit_of_an_odd_activation_reads_the_same(center):
    learn = ("output_weights", "biases", "offset")
    model = scm.Committee(scm.hermite([center, 1, 0, 0.3]), 2, learn=learn)
    R, Q = np.array([[0.8, 0.1], [0.0, 0.7]]), np.array([[1, 0.2], [0.2, 1]])
    v, b, flip = np.array([1.0, -0.6]), np.array([0.3, 0.4]), np.array([1, -1])
    student = scm.Student(R, Q, v, b, 0.1)
    offset = 0.1 + 2 * center * v[1]
    image = scm.Student(flip[:, None] * R, np.outer(flip, flip) * Q, flip * v, flip * b, offset)
    first, second = (observe(model, idle_signs(model), each) for each in (student, image))
    for name in first:
        np.testing.assert_allclose(second[name], first[name], rtol=0, atol=1e-12)
    assert not idle_signs(scm.Committee(model.g, 2)).odd_student
