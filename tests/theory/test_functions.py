import math

import jax
import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import gelu_kernel, plain_error, plain_free_energy, reference

import gelu_scm_jax as scm

overlaps = st.floats(-1.3, 1.3)


@settings(deadline=None, derandomize=True, max_examples=300, database=None)
@given(st.sampled_from([2, 2.5, 3, 10]), st.floats(0, 50), overlaps, overlaps, overlaps)
def test_free_energy_is_the_formula_inside_its_domain_and_nan_outside(K, alpha, R, S, C):
    S, C = S / K, C / K
    value = scm.free_energy(scm.Committee(scm.gelu(), K), alpha, R, S, C)
    margin = min(1 + (K - 1) * C - (R + (K - 1) * S) ** 2, 1 - C - (R - S) ** 2)
    if margin > 1e-6:
        assert value == pytest.approx(plain_free_energy(gelu_kernel, K, alpha, R, S, C), abs=1e-9)
    elif margin < -1e-12:
        assert np.isnan(value)


def test_two_negative_brackets_or_the_boundary_give_no_finite_free_energy():
    assert np.isnan(scm.free_energy(scm.Committee(scm.gelu(), 2), 1.0, 0.9, 0.9 - 1.6, -0.99))
    assert np.isnan(scm.free_energy(scm.Committee(scm.gelu(), 4), 1.0, 0.5, -0.9, 0.0))
    assert not np.isfinite(scm.free_energy(scm.Committee(scm.gelu(), 5), 1.0, 1.0, 0.0, 0.0))


def test_generalization_error_is_the_formula_and_vanishes_at_the_teacher():
    model = scm.Committee(scm.gelu(), 4)
    R, S, C = np.random.default_rng(0).uniform(-1, 1, (3, 50))
    expected = plain_error(gelu_kernel, 4, R, S, C)
    np.testing.assert_allclose(
        scm.generalization_error(model, R, S, C), expected, rtol=0, atol=1e-13
    )
    assert abs(scm.generalization_error(model, 1, 0, 0)) < 1e-100
    assert np.isnan(scm.generalization_error(model, 1.01, 0, 0))


def test_a_million_units_lose_no_digits_to_cancellation():
    mpmath.mp.dps = 40
    K, R, S, C = 10**6, 0.75, 2.0**-22, 2.0**-44

    def k(c):
        return 2 / mpmath.pi * mpmath.asin(mpmath.mpf(c) / 2)

    value = scm.generalization_error(scm.Committee(scm.erf(), K), R, S, C)
    assert value == pytest.approx(float(plain_error(k, K, R, S, C)), rel=1e-13)


def test_the_wide_limit_has_known_plateaus_and_infinite_free_energy():
    relu, erf = (scm.Committee(g, math.inf) for g in (scm.relu(), scm.erf()))
    assert scm.generalization_error(relu, 0, 0, 0) == pytest.approx(1 / 4 - 1 / (2 * math.pi))
    assert scm.generalization_error(erf, 0, 0, 0) == pytest.approx(1 / 3 - 1 / math.pi)
    assert scm.free_energy(erf, 3, 0.5, 0, 0) == math.inf
    expected = 3 * scm.generalization_error(erf, 0.5, 0, 0) - math.log(0.75) / 2
    assert scm.free_energy_per_unit(erf, 3, 0.5, 0, 0) == pytest.approx(float(expected), rel=1e-14)
    assert np.isnan(scm.free_energy_per_unit(erf, 3, 0.5, 0.1, 0))


def test_autodiff_of_the_free_energy_vanishes_at_the_reference_states():
    gradient = jax.jit(jax.grad(scm.free_energy_per_unit, (2, 3, 4)))
    for row in reference("states"):
        if row["activation"].startswith("gelu") and row["K"] <= 10 and row["alpha"] < 100:
            model = scm.Committee(row["activation"], row["K"])
            arguments = [row[name] for name in ("alpha", "R", "S", "C")]
            assert scm.free_energy(model, *arguments) == pytest.approx(
                row["free_energy"], rel=1e-11
            )
            assert np.abs(gradient(model, *arguments)).max() < 1e-7


def test_a_concrete_model_works_inside_jit():
    model = scm.Committee("gelu", 5)
    value = jax.jit(lambda R: scm.free_energy(model, 3.0, R, 0.1, 0.0))(0.3)
    assert value == pytest.approx(plain_free_energy(gelu_kernel, 5, 3.0, 0.3, 0.1, 0.0))


def test_the_replica_free_energy_needs_q_and_matches_the_reference():
    for row in reference("finite_temperature"):
        model = scm.Committee(row["activation"], math.inf, None, row["beta"], row["noise_variance"])
        value = scm.free_energy_per_unit(model, row["alpha"], row["delta"], 0, 0, q=row["q"])
        assert value == pytest.approx(row["free_energy_per_unit"], rel=1e-10)
    with pytest.raises(scm.InputError, match="q must be given"):
        scm.free_energy(model, 1, 0.5, 0, 0)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"K": 0}, "K must be at least 1"),
        ({"K": math.nan}, "K must be a number"),
        ({"K": "many"}, "K must be a real number"),
        ({"K": [2, 3]}, "use scan or vmap"),
        ({"K": 3, "M": 4}, "use search"),
        ({"K": 3, "beta": 1}, "beta = 0 or simulate"),
        ({"K": 3, "noise_variance": -1}, "at least 0"),
        ({"K": 3, "method": "adaptiv"}, "did you mean 'adaptive'"),
    ],
)
def test_a_bad_model_is_refused_with_advice(settings, cause):
    with pytest.raises(scm.InputError, match=cause):
        scm.transition(scm.Committee("gelu", **settings))


def test_the_theory_refuses_float32():
    with jax.enable_x64(False), pytest.raises(scm.InputError, match="float64"):
        scm.solve(scm.Committee("gelu", 5), 8)
