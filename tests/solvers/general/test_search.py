"""The search. Each shape of R compiles anew, so most tests share (5, 5) and (4, 2)."""

import csv
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import gelu_scm_jax as scm
from gelu_scm_jax.solvers.general.catalog import Catalog
from gelu_scm_jax.solvers.general.inputs import checked_surface
from gelu_scm_jax.solvers.general.surface import evaluate, free_objective, hessian
from gelu_scm_jax.theory.matrix import pack, unpack

with (Path(__file__).parents[2] / "reference" / "mismatched.csv").open() as file:
    REFERENCE = list(csv.DictReader(file))
GELU, WIDE_STUDENT = scm.Committee("gelu", 5), scm.Committee("gelu", 4, 2)
# The unspecialized state of GELU at K = 5 and α = 8, from states.csv.
SYMMETRIC_SADDLE = np.full((5, 5), 0.2036884701894), np.where(np.eye(5), 1, 0.03151213853498)


@pytest.mark.parametrize("row", REFERENCE, ids=lambda row: "-".join(list(row.values())[:4]))
def test_the_lowest_minimum_is_the_reference(row):
    model = scm.Committee(row["activation"], int(row["K"]), int(row["M"]))
    points = scm.search(model, float(row["alpha"]), key=jax.random.key(0))
    assert points[0].free_energy == pytest.approx(float(row["free_energy"]), abs=1e-8)
    assert points[0].eps_g == pytest.approx(float(row["eps_g"]), rel=1e-6)
    assert sum(point.n_starts for point in points) == 64
    assert all(point.unstable_modes == 0 and point.gradient_norm < 1e-9 for point in points)


def test_the_two_minima_of_erf_swap_order_at_the_transition():
    for alpha, expected in [(45.8, [False, True]), (46.0, [True, False])]:
        points = scm.search(scm.Committee("erf", 5), alpha)
        assert [np.ptp(point.R) > 0.1 for point in points] == expected


def test_gradient_and_hessian_are_those_of_the_public_free_energy():
    (point,) = scm.search(WIDE_STUDENT, 30, starts=4)

    def value(overlaps):
        return scm.full_free_energy(WIDE_STUDENT, 30, *unpack(overlaps, (4, 2)))

    derivatives = jax.jit(lambda x: (jax.grad(value)(x), jax.hessian(value)(x)))
    overlaps = pack(point.R, point.Q)
    slope, curvature = derivatives(overlaps)
    assert np.abs(slope).max() < 1e-9
    assert np.linalg.eigvalsh(curvature)[0] == pytest.approx(point.lowest_eigenvalue, rel=1e-9)

    surface = checked_surface(WIDE_STUDENT, "").at(30)
    for free in np.random.default_rng(0).standard_normal((5, 14)):
        overlaps = surface.to_vector(free)
        ours = evaluate(surface, overlaps)
        np.testing.assert_allclose(ours.gradient, derivatives(overlaps)[0], rtol=0, atol=1e-9)
        np.testing.assert_allclose(hessian(surface, ours), derivatives(overlaps)[1], 1e-9, 1e-9)


def test_free_coordinates_cannot_leave_the_domain():
    surface = checked_surface(WIDE_STUDENT, "").at(30)
    objective = jax.jit(lambda free: free_objective(free, surface.problem, 30.0, surface.layout)[0])
    for free in 5 * np.random.default_rng(1).standard_normal((20, 14)):
        overlaps = surface.to_vector(free)
        assert evaluate(surface, overlaps).value == pytest.approx(float(objective(free)), rel=1e-7)
        np.testing.assert_allclose(surface.to_free(overlaps), free, rtol=1e-5)


def test_saddles_come_with_their_unstable_directions():
    points = scm.search(GELU, 8, starts=24, saddles=True)
    energies = [point.free_energy for point in points]
    assert energies == sorted(energies)
    # The specialized, antispecialized and unspecialized states of states.csv.
    for energy, unstable in [(4.646902506085, 0), (4.676292419745, 6), (4.808629312288, 16)]:
        (point,) = [point for point in points if abs(point.free_energy - energy) < 1e-9]
        assert point.unstable_modes == unstable
    assert all(point.gradient_norm < 1e-9 for point in points)


def test_a_start_on_a_saddle_ends_in_a_minimum():
    (point,) = scm.search(GELU, 8, start=SYMMETRIC_SADDLE)
    assert point.free_energy == pytest.approx(4.646902506085, abs=1e-10)
    both = scm.search(GELU, 8, start=SYMMETRIC_SADDLE, saddles=True)
    assert [(point.unstable_modes, point.n_starts) for point in both] == [(0, 1), (16, 1)]


def test_a_given_start_keeps_its_basin_and_its_order_of_units():
    model = scm.Committee("erf", 5)
    for first in scm.search(model, 46.0, starts=16):
        shuffled = first.R[::-1], first.Q[::-1, ::-1]
        (moved,) = scm.search(model, 46.5, start=shuffled)
        np.testing.assert_allclose(moved.R, shuffled[0], rtol=0, atol=0.03)
    (again,) = scm.search(model, 46.0, start=first)
    assert again.free_energy == pytest.approx(first.free_energy, abs=1e-11)


def test_sign_flips_are_merged_for_even_activations_only():
    rng = np.random.default_rng(0)
    R, Q = unpack(checked_surface(WIDE_STUDENT, "").to_vector(rng.standard_normal(14)), (4, 2))
    rows, signs = rng.permutation(4), np.array([1, -1, 1, -1])[:, None]
    for g, flips_merge in [(scm.leaky_relu(-1.0), True), (scm.erf(), False)]:
        # At α = 0 the flips keep βf for any activation, so only the symmetry can tell.
        catalog = Catalog(checked_surface(scm.Committee(g, 4, 2), ""), rng)
        entries = []
        for image in [(R, Q), (R[rows, ::-1], Q[rows][:, rows]), (signs * R, signs * Q * signs.T)]:
            point = evaluate(catalog.surface, pack(*image))
            entries.append(catalog.entry(replace(point, gradient=0 * point.gradient)))
        assert entries[1] is entries[0]
        assert (entries[2] is entries[0]) == flips_merge


def test_the_signs_of_an_even_activation_are_chosen_as_in_the_ansatz():
    model = scm.Committee(scm.leaky_relu(-1.0), 5)
    state = scm.solve(model, 8, "specialized")
    for key in range(3):
        (point,) = scm.search(model, 8, key, starts=1, keep_path=True)
        np.testing.assert_allclose(
            point.R, np.where(np.eye(5), state.R, state.S), rtol=0, atol=1e-8
        )
        np.testing.assert_array_equal(point.path.Q[-1], point.Q)


def test_the_continuum_of_the_square_is_one_minimum():
    model = scm.Committee(scm.custom(lambda x: x**2), 5)
    for alpha in (8, 500):
        (point,) = scm.search(model, alpha, starts=16)
        # Any rotation of the teacher's five weights leaves its output as it is.
        assert (point.zero_modes, point.unstable_modes, point.n_starts) == (10, 0, 16)


def test_without_examples_the_student_is_random():
    (point,) = scm.search(WIDE_STUDENT, 0, starts=4)
    np.testing.assert_allclose(np.hstack([point.R, point.Q]), np.eye(4, 6, 2), rtol=0, atol=1e-9)


def test_the_error_falls_as_one_over_two_alpha_up_to_the_limit():
    (point,) = scm.search(GELU, 1e6, starts=8)
    assert point.eps_g == pytest.approx(0.5e-6, rel=1e-5)
    assert point.status == scm.Status.OK


def test_a_landscape_too_flat_to_resolve_is_flagged():
    with pytest.warns(scm.ResultWarning):
        points = scm.search(scm.Committee(scm.gelu(0.01), 5), 1e5, starts=4)
    assert all(point.status == scm.Status.INACCURATE for point in points)


def test_a_coarse_kernel_is_flagged():
    model = scm.Committee("relu", 4, 2, method="gauss_hermite")
    with pytest.warns(scm.ResultWarning, match="kernel may be off"):
        (point,) = scm.search(model, 8, starts=2)
    assert point.status == scm.Status.INACCURATE
    with pytest.warns(scm.ResultWarning, match="kernel may be off"):
        scm.full_free_energy(model, 8, point.R, point.Q)


def test_label_noise_adds_a_constant():
    noisy = scm.Committee("gelu", 4, 2, noise_variance=0.5)
    (point,) = scm.search(noisy, 30, starts=2, keep_path=True)
    assert point.free_energy == pytest.approx(4.98538971607 + 30 * 4 * 0.5 / 2, abs=1e-8)
    assert point.path.free_energy[-1] == point.free_energy


def test_the_path_runs_downhill_from_the_start_to_the_minimum():
    start = np.full((4, 2), 0.1) + 0.1 * np.eye(4, 2), np.eye(4)
    (point,) = scm.search(WIDE_STUDENT, 30, start=start, keep_path=True)
    path = point.path
    np.testing.assert_allclose(path.R[0], start[0], rtol=0, atol=1e-15)
    np.testing.assert_array_equal(path.R[-1], point.R)
    assert (np.diff(path.free_energy) < 1e-10).all()
    assert path.free_energy[3] == pytest.approx(
        float(scm.full_free_energy(WIDE_STUDENT, 30, path.R[3], path.Q[3])), rel=1e-12
    )


def test_the_users_optimizer_makes_the_first_steps():
    options = {"starts": 2, "steps": 30, "keep_path": True}
    (point,) = scm.search(WIDE_STUDENT, 30, optimizer=optax.sgd(1e-6), **options)
    assert point.free_energy == pytest.approx(4.98538971607, abs=1e-8)
    drops = -np.diff(point.path.free_energy)
    assert 0 < drops[:30].min() <= drops[:30].max() < 0.01 < drops[30]


def test_a_diverging_optimizer_warns():
    with pytest.warns(scm.ResultWarning, match="2 of 2 starts.*diverged"):
        assert scm.search(WIDE_STUDENT, 30, starts=2, optimizer=optax.sgd(np.inf), steps=2) == []


def test_every_style_of_key_gives_the_same_result():
    keys = (3, jax.random.key(3), jax.random.PRNGKey(3), 4)
    firsts = [
        scm.search(WIDE_STUDENT, 30, key, starts=1, keep_path=True)[0].path.R[0] for key in keys
    ]
    assert [np.array_equal(first, firsts[0]) for first in firsts] == [True, True, True, False]


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (scm.Committee("gelu", 49), {}, "at most 3,500"),
        (scm.Committee("gelu", 17), {"saddles": True}, "at most 400"),
        (scm.Committee("gelu", np.inf), {}, "K must be finite"),
        (scm.Committee("gelu", 2.5), {}, "whole number"),
        (scm.Committee("gelu", 2, beta=1.0), {}, "beta = 0"),
        ("gelu", {}, "must be a Committee"),
        (GELU, {"alpha": [1, 2]}, "single number"),
        (GELU, {"alpha": -1}, "at least 0"),
        (GELU, {"alpha": 1e7}, "at most"),
        (GELU, {"starts": 0}, "at least 1"),
        (GELU, {"starts": 10**9}, "starts must be at most"),
        (GELU, {"key": "seed"}, "PRNG key"),
        (GELU, {"optimizer": optax.adam}, "optax.adam"),
        (GELU, {"start": (np.eye(2) / 2, np.eye(2))}, "shape"),
        (GELU, {"start": (np.eye(5), np.eye(5))}, "positive definite"),
        (GELU, {"start": np.eye(5)}, "pair of matrices"),
    ],
)
def test_bad_input_is_refused(model, options, cause):
    with pytest.raises(scm.InputError, match=cause):
        scm.search(model, **{"alpha": 8, **options})
