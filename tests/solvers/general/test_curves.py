"""Learning curves that follow minima of the full free energy."""

import numpy as np
import pytest

import gelu_scm_jax as scm
from gelu_scm_jax.results.files import load, save
from gelu_scm_jax.scans.searched import searched_curve

MODEL = scm.Committee("gelu", 4, 2)


@pytest.fixture(scope="module")
def curve():
    return searched_curve(MODEL, [30, 0, 29.99, 5, 30.01, 5], starts=16)


def test_the_equilibrium_is_the_reference_in_the_order_given(curve):
    assert list(curve.alpha) == [30, 0, 29.99, 5, 30.01, 5]
    state = curve.sel(branch="equilibrium").isel(alpha=0)
    assert state.free_energy == pytest.approx(4.98538971607, abs=1e-8)
    assert state.eps_g == pytest.approx(0.01264589162, rel=1e-6)
    assert scm.full_free_energy(MODEL, 30, state.R, state.Q) == pytest.approx(4.98538971607, 1e-9)
    assert curve.stable.all()
    assert (curve.status == scm.Status.OK).all()


def test_the_error_is_the_slope_of_the_free_energy(curve):
    energy = curve.free_energy_per_unit.values
    np.testing.assert_allclose((energy[:, 4] - energy[:, 2]) / 0.02, curve.eps_g[:, 0], rtol=1e-6)


@pytest.mark.parametrize("suffix", [".nc", ".csv"])
def test_the_curve_survives_a_file(curve, tmp_path, suffix):
    save(curve, tmp_path / f"curve{suffix}")
    np.testing.assert_array_equal(load(tmp_path / f"curve{suffix}").Q, curve.Q)


def test_erf_shows_the_hysteresis_that_the_ansatz_predicts():
    # With K = M = 5, α_s = 44.3, α_c = 45.9 and α_d = 62.2.
    curve = searched_curve(scm.Committee("erf", 5), [42, 45, 47, 60, 66], starts=8)
    specialized = curve.R.max(["student", "teacher"]) > 0.3
    assert specialized.sel(branch="descending").values.tolist() == [0, 1, 1, 1, 1]
    assert specialized.sel(branch="equilibrium").values.tolist() == [0, 0, 1, 1, 1]
    assert specialized.sel(branch="ascending").values.tolist() == [0, 0, 0, 0, 1]
    # The two states of states.csv at α = 45.
    energies = curve.free_energy.sel(alpha=45, branch=["ascending", "descending"])
    np.testing.assert_allclose(energies, [5.900146847768, 5.91400863048], rtol=0, atol=1e-9)


def test_a_single_alpha_is_a_curve():
    curve = scm.learning_curve(MODEL, 30)
    np.testing.assert_allclose(curve.free_energy, np.full((3, 1), 4.98538971607), rtol=0, atol=1e-8)


def test_finite_temperature_and_endless_grids_are_refused():
    with pytest.raises(scm.InputError, match="beta = 0"):
        searched_curve(scm.Committee("gelu", 4, 2, beta=1.0), [1.0])
    with pytest.raises(scm.InputError, match="at most 10,000"):
        searched_curve(MODEL, np.arange(10_001))
