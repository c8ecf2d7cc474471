import math

import jax
import numpy as np
import pytest
from numpy.polynomial import hermite_e

import gelu_scm_jax as scm

SERIES = np.random.default_rng(0).normal(size=7)


def polynomial(x):
    return hermite_e.hermeval(
        np.asarray(x), SERIES / np.sqrt([math.factorial(n) for n in range(7)])
    )


def test_it_sums_the_normalized_polynomials():
    x = np.linspace(-5, 5, 21)
    np.testing.assert_allclose(scm.hermite(SERIES)(x), polynomial(x), rtol=1e-12, atol=1e-13)


def test_the_kernel_is_the_series_of_squares_and_is_differentiable_in_them():
    value, slopes = jax.value_and_grad(lambda a: scm.kernel(scm.hermite(a), -0.7))(SERIES)
    powers = (-0.7) ** np.arange(7)
    np.testing.assert_allclose(value, SERIES**2 @ powers, rtol=1e-14, atol=0)
    np.testing.assert_allclose(slopes, 2 * SERIES * powers, rtol=1e-13, atol=0)


def test_other_variances_agree_with_gauss_hermite_quadrature():
    z, weights = hermite_e.hermegauss(10)
    y = 0.6 * z[:, None] + 0.8 * z
    expected = weights @ (polynomial(2 * z)[:, None] * polynomial(y / 2)) @ weights / (2 * math.pi)
    value = scm.kernel(scm.hermite(SERIES), 0.6, 4, 0.25)
    np.testing.assert_allclose(value, expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize("g", [scm.hermite(SERIES), polynomial])
def test_signed_coefficients_are_its_inverse(g):
    found = scm.hermite_coefficients(g, 9, signed=True)
    np.testing.assert_allclose(found, [*SERIES, 0, 0], rtol=0, atol=1e-12)


def test_one_compilation_serves_all_series_of_a_length(compilations):
    kernel = jax.jit(lambda g: scm.kernel(g, 0.5))
    kernel(scm.hermite(SERIES))
    compilations.clear()
    assert kernel(scm.activation("hermite:coefficients=[0,0,2,0,0,0,0]")) == 1
    assert not compilations


def test_a_scan_varies_one_coefficient():
    found = scm.scan(scm.hermite([0, 1, 1]), {"coefficients.2": [0.5, -2]}, K=math.inf)
    np.testing.assert_allclose(found.alpha_d.squeeze(), [2, 1 / 8], rtol=1e-12, atol=0)


@pytest.mark.parametrize("series", [[], 1.0, [[0, 1]], [0, np.nan], np.ones(321)])
def test_bad_coefficients_are_refused(series):
    with pytest.raises(scm.InputError, match="coefficients must be"):
        scm.hermite(series)
