"""βf(R, Q), against the formula written out with closed-form kernels."""

import jax
import numpy as np
import pytest

import gelu_scm_jax as scm


def relu_kernel(c):
    return c / 4 + (np.sqrt(1 - c**2) + c * np.arcsin(c)) / (2 * np.pi)


def random_overlaps(seed, K, M):
    weights = np.random.default_rng(seed).standard_normal((K, K + M + 2))
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return weights[:, :M], np.clip(weights @ weights.T, -1, 1)


@pytest.mark.parametrize(("K", "M"), [(1, 3), (4, 2)])
def test_it_is_the_formula_for_any_overlaps(K, M):
    model = scm.Committee("relu", K, M)
    for seed in range(10):
        R, Q = random_overlaps(seed, K, M)
        teacher = relu_kernel(1.0) + (M - 1) * relu_kernel(0.0)
        eps_g = (M / K**2 * relu_kernel(Q).sum() + teacher - 2 / K * relu_kernel(R).sum()) / 2
        expected = 7.0 * K * eps_g - np.linalg.slogdet(Q - R @ R.T)[1] / 2
        assert scm.full_free_energy(model, 7.0, R, Q) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("spec", ["gelu", "erf", "relu"])
def test_it_equals_the_ansatz_on_symmetric_matrices(spec):
    model = scm.Committee(spec, 5, noise_variance=0.3)
    for R, S, C in [(0.6, 0.05, 0.01), (-0.3, 0.2, 0.1), (0.0, 0.0, 0.0)]:
        full = scm.full_free_energy(model, 9, np.where(np.eye(5), R, S), np.where(np.eye(5), 1, C))
        assert full == pytest.approx(float(scm.free_energy(model, 9, R, S, C)), rel=1e-13)


def test_a_large_mean_output_costs_no_digits():
    R, Q = random_overlaps(0, 4, 2)
    shifted = scm.custom(lambda x: jax.nn.relu(x) + 1e3, kinks=[0.0])
    value = scm.full_free_energy(scm.Committee(shifted, 4), 7.0, R.tolist(), Q.tolist())
    expected = scm.full_free_energy(scm.Committee("relu", 4), 7.0, R, Q)
    np.testing.assert_allclose(value, expected, rtol=1e-10)


def test_its_gradient_under_jit_matches_finite_differences():
    R, Q = random_overlaps(1, 4, 2)
    model, direction = scm.Committee("gelu", 4, 2), np.arange(8.0).reshape(4, 2)

    def value(t):
        return scm.full_free_energy(model, 3 + t, R + t * direction, Q)

    expected = float(value(1e-6) - value(-1e-6)) / 2e-6
    assert jax.jit(jax.grad(value))(0.0) == pytest.approx(expected, rel=1e-7)


def test_traced_overlaps_that_no_weights_have_give_nan():
    R, Q = random_overlaps(1, 4, 2)
    value = jax.jit(lambda *point: scm.full_free_energy(scm.Committee("gelu", 4, 2), *point))
    assert np.isfinite(value(3, R, Q))
    assert np.isnan([value(3, R, 2 * Q), value(3, 0 * R + 0.9, Q), value(-3, R, Q)]).all()


@pytest.mark.parametrize(
    ("R", "Q", "cause"),
    [
        (0.5, 0.1, "K × M matrix"),
        (np.zeros((2, 3)), np.eye(3), "K × M matrix"),
        (np.zeros((2, 2)), 2 * np.eye(2), "ones on its diagonal"),
        (np.zeros((2, 2)), [[1, 0.2], [0, 1]], "symmetric"),
        (np.full((2, 2), 0.7), np.eye(2), "positive definite"),
    ],
)
def test_bad_overlaps_are_refused(R, Q, cause):
    with pytest.raises(scm.InputError, match=cause):
        scm.full_free_energy(scm.Committee("gelu", 2), 1.0, R, Q)


def test_finite_temperature_is_refused():
    with pytest.raises(scm.InputError, match="beta = 0"):
        scm.full_free_energy(scm.Committee("gelu", 1, beta=1.0), 1.0, [[0.1]], [[1.0]])
