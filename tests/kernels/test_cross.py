"""The kernel of two activations, against integrals that share nothing with it."""

import itertools
import math

import numpy as np
import pytest
from scipy import integrate
from scipy.special import ndtr

import gelu_scm_jax as scm
from gelu_scm_jax.kernels.api import expand, tabulate_pair

CORRELATIONS = [-1, -1 + 1e-9, -0.9999, -0.95, -0.5, 0.05, 0.6, 0.92, 0.999, 1 - 1e-7, 1]


def density(x):
    return np.exp(-x * x / 2) / math.sqrt(2 * math.pi)


def with_relu(g, c, kinks):
    """⟨g(x) relu(y)⟩, with the average over y at fixed x in closed form."""
    s = math.sqrt((1 - c) * (1 + c))

    def integrand(x):
        mean = c * x * ndtr(c * x / s) + s * density(c * x / s) if s else max(c * x, 0)
        return g(x) * mean * density(x)

    edges = np.unique([-12, -8 * s, -0.2, 0, 0.2, 8 * s, *kinks, 12])
    parts = itertools.pairwise(edges)
    return sum(integrate.quad(integrand, a, b, epsabs=1e-14, epsrel=1e-13)[0] for a, b in parts)


@pytest.mark.parametrize(
    ("spec", "g", "kinks"),
    [
        ("gelu:gamma=-30", lambda x: x * ndtr(-30 * x), []),
        ("leaky_relu:slope=0.2", lambda x: max(x, 0.2 * x), []),
        ("gelu:gamma=1.5,mu=0.7", lambda x: x * ndtr(1.5 * (x - 0.7)), []),
        ("elu", lambda x: x if x > 0 else math.expm1(x), []),
        (lambda x: np.clip(x, -0.4, 1.1), lambda x: min(max(x, -0.4), 1.1), [-0.4, 1.1]),
    ],
    ids=["sharp gate", "kinked gate", "series", "mixture", "numpy"],
)
def test_the_kernel_with_relu_is_right_up_to_the_ends(spec, g, kinks):
    table = tabulate_pair(scm.activation(spec), scm.relu())[1].table
    expected = [with_relu(g, c, kinks) for c in CORRELATIONS]
    np.testing.assert_allclose(table(np.array(CORRELATIONS)), expected, rtol=0, atol=1e-11)
    assert table.accurate
    assert table.error < 1e-10


def test_a_table_with_many_kinks_pairs_with_relu():
    x = np.linspace(-5, 5, 41)
    y = np.tanh(x - 0.3)
    y[[0, -1]] = y[[1, -2]]
    table = tabulate_pair(scm.tabulated(x, y, kind="linear"), scm.relu())[1].table
    c = np.array([-1, -0.999, 0.3, 0.95, 1])
    expected = [with_relu(lambda t: np.interp(t, x, y), each, x) for each in c]
    np.testing.assert_allclose(table(c), expected, rtol=0, atol=1e-10)
    assert table.accurate


@pytest.mark.parametrize("spec", ["erf", "gelu:gamma=-2,mu=0.4", "leaky_relu:slope=0.3"])
def test_closed_form_coefficients_have_the_signs_of_the_quadrature(spec):
    closed, integrated = (expand(scm.activation(spec), m) for m in ("closed_form", "adaptive"))
    np.testing.assert_allclose(closed.coefficients, integrated.coefficients, rtol=0, atol=1e-12)


def test_an_inaccurate_kernel_shows_in_the_status():
    model = scm.Committee("gelu", 3, teacher="relu", method="gauss_hermite")
    with pytest.warns(UserWarning, match="inaccurate"):
        assert scm.transition(model).status == scm.Status.INACCURATE
