"""What `kernel` accepts, refuses and remembers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import status_of

import gelu_scm_jax as scm
from gelu_scm_jax.kernels import tabulate


def test_arguments_as_users_type_them():
    expected = scm.kernel(scm.relu(), np.array([0.0, 1.0]))
    for g in ("relu", " ReLU ", scm.relu, jax.nn.relu, "jax.nn.relu"):
        np.testing.assert_allclose(scm.kernel(g, [0, 1]), expected, atol=1e-14, rtol=0)
    np.testing.assert_allclose(
        scm.kernel("relu", (0, 1), 1, 1, method=" Closed-Form"), expected, rtol=1e-12, atol=0
    )


@pytest.mark.parametrize("spec", ["relu", "elu"])
def test_arguments_broadcast(spec):
    for function in (scm.kernel, scm.kernel_error):
        assert function(spec, np.zeros((2, 1)), [1, 2, 1]).shape == (2, 3)
        assert function(spec, []).shape == function(spec, 0, []).shape == (0,)
    assert np.isfinite(scm.kernel(spec, np.sqrt(2) * np.sqrt(3), 2, 3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("relu", 1.1), "cannot exceed"),
        (("elu", 1.5, 1, 2), "cannot exceed"),
        (("relu", np.nan), "c must be a number"),
        (("relu", 0, -2), "q1 is a variance, so it must be 0 or more, not -2"),
        (("relu", 0, 1, -1), "q2 is a variance"),
        (("relu", 0, np.inf), "q1 must be finite"),
        (("relu", "high"), "c must be a real number"),
        (("relu", [0, 0], [1, 1, 1]), "must broadcast"),
        ((scm.gelu([1, 2]), 0), "gamma must be a single number"),
        ((scm.mix(scm.gelu([1, 2]), scm.erf()), 0), "gamma must be a single number"),
        ((3, 0), "must be a function of x"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(scm.InputError, match=message):
        scm.kernel(*arguments)


def test_bad_methods_and_counts_are_refused():
    with pytest.raises(scm.InputError, match="did you mean 'gauss_hermite'"):
        scm.kernel("relu", 0, method="gauss_hermit")
    with pytest.raises(scm.InputError, match="no closed-form kernel"):
        scm.kernel("elu", 0, method="closed_form")
    for count in (0, 2.5, 321):
        with pytest.raises(scm.InputError, match="count must be"):
            scm.hermite_coefficients("relu", count)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (jnp.sign, "jumps at x = 0; use a steep sigmoid"),
        (lambda x: x > 0.37, "jumps at x = 0.37"),
        (lambda x: x + 0.01 * (x > -1.2), "jumps at x = -1.2"),
        (lambda x: jnp.exp(x**2 / 4), "no finite variance"),
        (lambda x: 1 / (x - 0.123), "no finite variance.* 0.123"),
        (lambda x: jnp.sqrt(jnp.abs(x - 0.1) - 0.01), "returns NaN near x = 0.(09|1)"),
    ],
)
def test_functions_without_a_usable_kernel_are_refused(function, message):
    for method in ("auto", "gauss_hermite"):
        with pytest.raises(scm.InputError, match=message):
            scm.kernel(function, 0.5, method=method)


def test_a_variance_can_be_too_large_for_a_growing_function():
    g = scm.custom(lambda x: jnp.exp(x**2 / 20))
    assert float(scm.kernel(g, 0, 2, 1)) == pytest.approx((0.8 * 0.9) ** -0.5, rel=1e-12)
    with pytest.raises(scm.InputError, match="no finite variance"):
        scm.kernel(g, 0, 6, 1)


def test_an_overflow_is_not_silent():
    with pytest.warns(scm.ResultWarning, match="overflowed"):
        scm.kernel(scm.gelu(1e200), 0.5)
    assert status_of(tabulate(scm.gelu(1e200))) == scm.Status.INVALID


def test_single_precision_is_refused():
    with jax.enable_x64(False):
        for call in (scm.kernel, scm.kernel_error, scm.hermite_coefficients):
            with pytest.raises(scm.InputError, match="needs float64"):
                call("elu", 1)


def test_an_activation_is_integrated_once_even_from_inside_a_trace():
    tables = []
    jax.eval_shape(lambda: tables.append(tabulate(scm.swish(1.25))))
    assert tables[0] is tabulate(scm.swish(1.25))
    assert tables[0] is not tabulate(scm.swish(1.5))
    assert np.isfinite(tables[0].a0)


@pytest.mark.parametrize(
    "read",
    [
        lambda box: box[0],
        lambda box: jnp.asarray(box)[0],
        lambda box: jax.jit(lambda i: jnp.asarray(box)[i])(0),
    ],
    ids=["number", "array", "array inside jit"],
)
def test_a_value_that_changes_between_calls_never_meets_a_stale_table(read):
    box = np.ones(2000)

    def scaled(x):
        return read(box.copy()) * x**2

    g = scm.custom(scaled)
    blend = scm.mix(g, g)
    for gain in (1.0, 1 + 1e-9, 1.0):
        box[0] = gain
        for form in (g, blend, scaled):
            assert float(scm.kernel(form, 1.0)) == pytest.approx(3 * gain**2, rel=1e-12)
        assert float(tabulate(g).a0) == pytest.approx(gain**2, rel=1e-12)
