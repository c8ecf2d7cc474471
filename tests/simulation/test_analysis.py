"""Matching and error bars, on made-up series whose answers are known."""

import numpy as np
import pytest
from scipy.signal import lfilter

from gelu_scm_jax import Student
from gelu_scm_jax.simulation.matching import LASTING, order_parameters, summarize_overlaps
from gelu_scm_jax.simulation.signs import IdleSigns, align_signs
from gelu_scm_jax.simulation.statistics import estimate, has_mixed


def symmetric(diagonal, elsewhere, K=4):
    return elsewhere + (diagonal - elsewhere) * np.eye(K)


def read(matrices, start="random", even=False, Q=None):
    R = np.array(matrices)
    _, K, M = R.shape
    Q = np.broadcast_to(symmetric(1, 0.03, K) if Q is None else Q, (len(R), K, K))
    aligned = align_signs(Student.unchecked(R, Q, None, None, None), IdleSigns(even, False, even))
    return order_parameters(summarize_overlaps(aligned.R, aligned.Q), K, M, start)


@pytest.mark.parametrize(("R", "S"), [(0.8, 0.05), (0.25, 0.25), (-0.3, 0.4)])
@pytest.mark.parametrize("even", [False, True])
def test_order_parameters_do_not_depend_on_the_order_or_the_idle_signs_of_units(R, S, even):
    student, teacher = ([1, -1, -1, 1], [-1, 1, 1, 1]) if even else (np.ones(4), np.ones(4))
    shuffled = np.outer(student, teacher) * symmetric(R, S)[[2, 0, 3, 1]]
    Q = np.outer(student, student) * symmetric(1, 0.03)
    found = read([shuffled] * LASTING, even=even, Q=Q)
    for name, value in {"R": R, "S": S, "C": 0.03, "delta": R - S}.items():
        np.testing.assert_allclose(found[name], value, rtol=0, atol=1e-12)


def test_a_brief_excursion_is_not_an_antispecialized_state_unless_the_chain_starts_there():
    anti, specialized = symmetric(-0.3, 0.4), symmetric(0.8, 0.05)
    series = [anti, specialized, anti, specialized]
    assert (read(series)["delta"] > 0).all()
    assert list(read(series, "antispecialized")["delta"] < 0) == [True, False, False, False]


def test_spare_units_count_toward_S():
    found = read([[[0.1, 0.9], [0.2, 0.3], [0.7, 0.0]]])
    assert (found["R"][0], found["S"][0]) == pytest.approx((0.8, 0.15))


def autoregressive(seed, correlation=0.9):
    """Unit variance, and an integrated autocorrelation time of (1 + ρ)/(1 − ρ)."""
    kicks = np.random.default_rng(seed).normal(size=(4, 4, 4200)) * np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], kicks)[..., 200:]


def test_error_bars_allow_for_autocorrelation():
    series = autoregressive(0)
    found = estimate(series - series.mean(axis=(1, 2), keepdims=True))
    assert found.error == pytest.approx(np.sqrt(19 / series.size), rel=0.2)
    assert has_mixed(found.r_hat, found.effective_samples)


def test_error_bars_allow_for_the_spread_between_data_sets():
    offsets = np.array([-3.0, -1.0, 1.0, 3.0])
    found = estimate(autoregressive(1) + offsets[:, None, None])
    assert found.error == pytest.approx(offsets.std(ddof=1) / 2, rel=0.1)
    assert has_mixed(found.r_hat, found.effective_samples)


@pytest.mark.parametrize("fault", ["apart", "drifting", "frozen"])
def test_chains_that_have_not_mixed_are_found(fault):
    series = autoregressive(2)
    series[0] = {
        "apart": series[0] + np.arange(4)[:, None],
        "drifting": series[0] + np.linspace(0, 4, 4000),
        "frozen": np.full((4, 4000), 0.5),
    }[fault]
    found = estimate(series)
    assert not has_mixed(found.r_hat, found.effective_samples)
