"""Functions of NumPy, SciPy and Python."""

import math

import jax
import numpy as np
import pytest
from scipy import special
from scipy.interpolate import CubicSpline

import gelu_scm_jax as scm

C = np.array([-1, -0.999, -0.3, 0.5, 0.95, 1 - 1e-9, 1])


def scipy_gelu(x, gamma=1.0):
    return x * special.ndtr(gamma * x)


def in_place(x):
    x[x < 0] = 0
    return x


@pytest.mark.parametrize(
    ("function", "twin"),
    [
        (scipy_gelu, "gelu"),
        (lambda x: special.erf(x / np.sqrt(2)), "erf"),
        (lambda x: math.erf(x / math.sqrt(2)), "erf"),
        (lambda x: np.maximum(x, 0), "relu"),
        (lambda x: x if x > 0 else 0, "relu"),
        (in_place, "relu"),
        (
            CubicSpline([-1, 0, 1, 2], [-1, 0, 1, 8]),
            "hermite:coefficients=[0,3,0,2.449489742783178]",
        ),
    ],
)
def test_the_kernel_is_as_accurate_as_a_jax_function_s(function, twin):
    np.testing.assert_allclose(scm.kernel(function, C), scm.kernel(twin, C), rtol=1e-11, atol=1e-12)


def test_scipy_s_erf_has_the_known_transition():
    onset = scm.transition(scm.Committee(lambda x: special.erf(x / np.sqrt(2)), math.inf))
    assert onset.status == scm.Status.OK
    np.testing.assert_allclose(onset.alpha_c, 69.08748294256, rtol=1e-10, atol=0)


def test_a_scan_varies_its_parameters():
    ours, exact = (scm.scan(g, {"gamma": [0.5, 3]}, K=[2, 5]) for g in (scipy_gelu, "gelu"))
    np.testing.assert_allclose(ours.alpha_c, exact.alpha_c, rtol=1e-9, atol=0)


def test_a_store_knows_a_function_whose_parameters_were_swapped(tmp_path):
    order = [0, 1]

    def blend(x, a=1.0, b=1.0):
        return np.dot([a, b], np.array([x * x, np.tanh(x)])[order])

    grid = {"a": [0.5, 1], "b": [0.5, 1]}
    scm.scan(blend, grid, K=5, store=tmp_path / "s.zarr")
    scm.scan(blend, grid, K=5, store=tmp_path / "s.zarr")
    order.reverse()
    with pytest.raises(scm.InputError, match="overwrite"):
        scm.scan(blend, grid, K=5, store=tmp_path / "s.zarr")


def test_it_runs_under_jit_and_nested_vmap():
    x, gamma = np.linspace(-2, 2, 12).reshape(3, 4), np.array([0.5, 2.0])
    one = lambda gamma, x: scm.custom(scipy_gelu, gamma=gamma)(x)  # noqa: E731
    values = jax.jit(jax.vmap(jax.vmap(one, (None, 0)), (0, None)))(gamma, x)
    np.testing.assert_allclose(values, scipy_gelu(x, gamma[:, None, None]), rtol=1e-15, atol=0)


def test_a_changed_global_takes_effect_and_other_parameters_compile_nothing():
    gain = [2.0]

    def line(x, slope):
        return gain[0] * slope * np.asarray(x)

    g = scm.custom(line, slope=1)
    assert jax.tree.structure(g) == jax.tree.structure(scm.custom(line, slope=2))
    assert float(scm.kernel(g, 1)) == pytest.approx(4)
    gain[0] = 3.0
    assert float(scm.kernel(g, 1)) == pytest.approx(9)


def test_a_derivative_is_refused_in_one_sentence():
    sentence = r"^This needs the derivative of [^ ]+, which JAX cannot trace; .* formula\."
    with pytest.raises(scm.InputError, match=sentence):
        jax.grad(lambda gamma: scm.kernel(scm.custom(scipy_gelu, gamma=gamma), 0.5))(1.0)
    with pytest.raises(scm.InputError, match=sentence):
        jax.grad(scm.custom(np.tanh))(1.0)


def test_a_derivative_in_anything_else_is_given():
    ours, exact = (jax.grad(lambda c, g=g: scm.kernel(g, c))(0.5) for g in (scipy_gelu, "gelu"))
    np.testing.assert_allclose(ours, exact, rtol=1e-10, atol=0)


def test_a_function_may_overflow_beyond_the_reach_of_its_field():
    found = scm.kernel(lambda x: x / (1 + math.exp(-x)), 0.5, 2, 2)
    assert found == pytest.approx(float(scm.kernel("swish", 0.5, 2, 2)), rel=1e-10, abs=0)


def test_a_scan_needs_no_value_for_a_parameter_that_it_varies():
    found = scm.scan(lambda x, a: np.maximum(x, a * x), {"a": [0.0]}, K=[math.inf], progress=False)
    assert found.alpha_c.item() == pytest.approx(2 * math.pi, rel=1e-9, abs=0)
