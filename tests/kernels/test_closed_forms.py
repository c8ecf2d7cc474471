"""The closed forms, beside 40-digit values, mpmath and the two quadratures."""

import csv
from pathlib import Path

import jax
import mpmath
import numpy as np
import pytest
from oracles import status_of
from quadrature import graded, reference_kernel
from scipy.special import erf, ndtr

import gelu_scm_jax as scm
from gelu_scm_jax.kernels import tabulate

with (Path(__file__).parents[1] / "reference" / "kernels.csv").open() as file:
    ROWS = list(csv.DictReader(file))

GAPS = np.geomspace(1e-15, 1, 100)
CORRELATIONS = np.concatenate([[-1, 1], GAPS - 1, 1 - GAPS, np.linspace(-0.2, 0.2, 21)])
SPECS = ["relu", "leaky_relu:slope=-0.3", "erf", *(f"gelu:gamma={v}" for v in (0.01, 1, 30, 1e5))]


@pytest.mark.parametrize("method", ["closed_form", "adaptive", "gauss_hermite"])
def test_reference_rows(method):
    smooth = ("gelu:gamma=0.1", "gelu:gamma=1")
    rows = [row for row in ROWS if method != "gauss_hermite" or row["activation"] in smooth]
    assert len(rows) > 10
    for row in rows:
        c, q1, q2, expected = (float(row[name]) for name in ("c", "q1", "q2", "kernel"))
        value = scm.kernel(row["activation"], c, q1, q2, method=method)
        assert float(value) == pytest.approx(expected, abs=1e-12), row


@pytest.mark.parametrize(
    ("spec", "g"),
    [
        ("relu", lambda x: np.maximum(x, 0)),
        ("leaky_relu:slope=0.2", lambda x: np.maximum(x, 0.2 * x)),
        ("erf", lambda x: erf(x / np.sqrt(2))),
        ("gelu:gamma=3", lambda x: x * ndtr(3 * x)),
        ("gelu:gamma=-3", lambda x: x * ndtr(-3 * x)),
    ],
)
def test_closed_forms_are_the_gaussian_average_at_any_variances(spec, g):
    for c, q1, q2 in [(0.7, 2.0, 0.5), (-1.5, 0.75, 3.0), (4.0, 4.0, 4.0)]:
        expected = reference_kernel(g, graded([0], 0.1), c, q1, q2)
        assert float(scm.kernel(spec, c, q1, q2)) == pytest.approx(expected, abs=1e-13)


@pytest.mark.parametrize("spec", SPECS)
def test_the_table_reproduces_its_closed_form(spec):
    table = tabulate(scm.activation(spec))
    assert status_of(table) == scm.Status.OK
    np.testing.assert_allclose(
        table(CORRELATIONS), scm.kernel(spec, CORRELATIONS), atol=1e-14, rtol=0
    )


def gelu_kernel(gamma, c):
    """γ⁻² k_1(γ²c) at variances γ², from the formula for γ = 1."""
    q = mpmath.mpf(gamma) ** 2
    p, c = (1 + q) ** 2, q * c
    d = p - c**2
    rest = c * mpmath.asin(c / mpmath.sqrt(p)) + (c**2 + q**2 * d) / (p * mpmath.sqrt(d))
    return (c / 4 + rest / (2 * mpmath.pi)) / q


@pytest.mark.parametrize("gamma", [1e-4, 1, 1000])
def test_the_table_keeps_relative_precision_where_the_kernel_cancels(gamma):
    table = tabulate(scm.gelu(gamma))
    for c in (-0.999999, -0.5, -1e-7, 1e-7, 0.1, 0.9, 1 - 1e-6, 1 - 2**-45):
        with mpmath.workdps(80):
            k, slope, half = mpmath.taylor(lambda c: gelu_kernel(gamma, c), mpmath.mpf(c), 2)
            reduced = k - gelu_kernel(gamma, 0) - c / 4
            drop = gelu_kernel(gamma, 1) - k - (1 - mpmath.mpf(c)) / 4
            expected = np.array([reduced, drop, slope - 0.25, 2 * half], dtype=float)
        jet = np.array(table.derivatives(c))
        precise = [0, 1, 2] if c > -0.9 else [0, 2]
        np.testing.assert_allclose(jet[precise], expected[precise], rtol=1e-11)
        np.testing.assert_allclose(jet[3], expected[3], rtol=1e-9 if abs(c) <= 0.9 else 1e-4)


@pytest.mark.parametrize("gamma", [0.1, 1, 100, 3000, 10_000])
@pytest.mark.parametrize("method", ["closed_form", "adaptive"])
def test_a_smooth_activation_has_a_finite_curvature_at_the_ends(gamma, method):
    with mpmath.workdps(80):
        expected = float(mpmath.diff(lambda c: gelu_kernel(gamma, c), 1, 2))
    curvature = tabulate(scm.gelu(gamma), method).derivatives(np.array([-1.0, 1.0])).curvature
    np.testing.assert_allclose(curvature, expected, rtol=1e-3)


def test_gelu_runs_from_half_the_identity_to_relu():
    c = CORRELATIONS
    np.testing.assert_allclose(scm.kernel(scm.gelu(0), c), c / 4, atol=1e-16, rtol=0)
    np.testing.assert_allclose(
        scm.kernel(scm.gelu(1e8), c), scm.kernel("relu", c), atol=1e-15, rtol=0
    )


@pytest.mark.parametrize("spec", ["gelu:gamma=0", "leaky_relu:slope=1"])
def test_a_linear_activation_has_no_nonlinear_variance(spec):
    table = tabulate(scm.activation(spec))
    assert (table.nonlinear_variance, status_of(table)) == (0, scm.Status.OK)


def test_the_slope_of_relus_kernel_is_the_chance_that_both_units_are_on():
    c = np.array([-1, -0.3, 0.5, 1])
    slopes = jax.vmap(jax.grad(lambda c: scm.kernel("relu", c)))(c)
    np.testing.assert_allclose(slopes, 0.25 + np.arcsin(c) / (2 * np.pi), atol=1e-15, rtol=0)


def test_a_traced_gamma_gives_the_same_table_and_its_gradient():
    def a2(gamma):
        table = tabulate(scm.gelu(gamma))
        return table.a2, table.panels

    gammas = np.array([0.0, 0.3, 2.0, 500.0])
    slopes, panels = jax.jit(jax.vmap(jax.grad(a2, has_aux=True)))(gammas)
    for gamma, slope, traced in zip(gammas, slopes, panels, strict=True):
        np.testing.assert_allclose(traced, tabulate(scm.gelu(gamma)).panels, rtol=0, atol=1e-11)
        expected = gamma * (2 + gamma**2) * (2 - gamma**2) / (2 * np.pi * (1 + gamma**2) ** 4)
        assert float(slope) == pytest.approx(expected, abs=1e-15)


@pytest.mark.parametrize(("gamma", "mu"), [(1, 0.5), (-3, 0.2), (0.01, 2), (8, -1.5), (100, 1e-3)])
def test_a_shifted_gelu_has_the_table_of_its_gaussian_average(gamma, mu):
    table, c = tabulate(scm.gelu(gamma, mu), "closed_form"), [-1, -0.99, -0.4, 0.05, 0.7, 0.999, 1]
    kinks = graded([mu], 0.1 / abs(gamma))
    expected = [reference_kernel(lambda x: x * ndtr(gamma * (x - mu)), kinks, each) for each in c]
    assert status_of(table) == scm.Status.OK
    np.testing.assert_allclose(table(np.array(c)), expected, rtol=0, atol=1e-13)


def test_a_shifted_gelu_that_is_nearly_a_step_says_so():
    statuses = [status_of(tabulate(scm.gelu(gamma, 0.5))) for gamma in (1e3, 1e5)]
    assert statuses == [scm.Status.OK, scm.Status.INACCURATE]


def test_derivatives_in_the_shift_are_right_where_there_is_none():
    def k(mu):
        return tabulate(scm.gelu(1.5, mu))(np.array([-0.95, 0.6]))

    values = [k(step) for step in 0.01 * np.arange(-2, 3)]
    expected = np.dot([-1, 16, -30, 16, -1], values) / (12 * 0.01**2)
    np.testing.assert_allclose(jax.hessian(k)(0.0), expected, rtol=1e-7, atol=0)
