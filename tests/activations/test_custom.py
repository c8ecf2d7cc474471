"""Users' own functions."""

import gc
import math
import pickle
import traceback
import weakref
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from activations.units import bump

import gelu_scm_jax as scm


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, width: x / width, "fails with TypeError.*'width'.$"),
        (lambda x: jnp.tanh(gain * x), "fails with NameError: name 'gain' is not defined.$"),
        (lambda x: x if x > 0 else jnp.slope * x, "fails with AttributeError.*'slope'"),
        (math.log, "math domain error|expected a positive"),
        (np.log, "returns NaN at x = -0.25"),
        (lambda x: x / np.linalg.norm(x), "not elementwise"),
        (lambda x: np.exp(1j * x), "complex"),
        (lambda x: str(np.asarray(x)), "one number for each x"),
        (jnp.sum, "not elementwise"),
        (lambda x: 1.0, "not elementwise"),
        (jax.nn.softmax, "not elementwise"),
        (jnp.cumsum, "not elementwise"),
        (lambda x: x[::-1], "not elementwise"),
        (lambda x: 1e-20 * x / jnp.abs(x).max(), "not elementwise"),
        (lambda x: jnp.exp(1j * x), "complex"),
        (jnp.sqrt, "returns NaN at x = -0.25"),
        (lambda x: 1 / x, "no finite variance.* x = 0"),
        ("relu", "must be a function"),
    ],
)
def test_an_unusable_function_is_refused_with_the_reason(function, message):
    with pytest.raises(scm.InputError, match=message):
        scm.custom(function)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"widht": 2}, "did you mean 'width'"),
        ({"width": np.nan}, "width must be a number"),
        ({"kinks": [np.nan]}, "kinks must be a number"),
        ({"kinks": lambda: 0, "width": 2}, r"kinks\(\*\*parameters\)"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(scm.InputError, match=message):
        scm.custom(bump, **settings)


def test_traced_kinks_need_a_function():
    with pytest.raises(scm.InputError, match="must be given as a function"):
        jax.eval_shape(lambda position: scm.custom(bump, kinks=[position]), 1.0)


def test_numbers_become_leaves_and_the_rest_is_passed_on():
    g = scm.custom(bump, width=2, flipped=True, shape="lorentz")
    assert jax.tree.leaves(g) == [2]
    assert float(g(2)) == -0.5


def test_a_parameter_left_at_its_default_can_be_set_later():
    assert float(scm.custom(bump).replace({"width": 2})(2)) == pytest.approx(math.exp(-1))


def test_a_function_written_for_flat_arrays_takes_any_shape():
    g = scm.custom(lambda x: (x[:, None] ** np.arange(2)).sum(axis=1))
    x = np.arange(4.0).reshape(2, 2)
    np.testing.assert_array_equal(g(x), 1 + x)
    assert g(3) == 4


def test_a_callable_object_need_not_be_hashable():
    @dataclass
    class Scaled:
        gain: float

        def __call__(self, x):
            return self.gain * x

    assert float(scm.kernel(Scaled(3), 1)) == pytest.approx(9)


def test_a_function_with_its_own_backward_rule_has_a_kernel():
    straight_through = jax.custom_vjp(lambda x: jnp.maximum(x, 0))
    straight_through.defvjp(lambda x: (jnp.maximum(x, 0), None), lambda _, back: (back,))
    assert float(scm.hermite_coefficients(straight_through, 2)[1]) == pytest.approx(0.25)


def test_compiled_code_is_reused_until_the_function_changes():
    gain = [2.0]
    g = scm.custom(lambda x: gain[0] * jax.nn.relu(x))
    call = jax.jit(lambda g: g(1.0))
    assert scm.activation(g) is g
    assert call(g) == 2
    gain[0] = 3.0
    assert call(scm.activation(g)) == 3


def test_a_function_may_close_over_traced_numbers_and_integers():
    def value(gain, index):
        g = scm.custom(lambda x, shift: gain * x + jnp.array([10.0, 20.0])[index] + shift, shift=1)
        return jax.jit(lambda g: g(np.array([2.0, 3.0])))(scm.activation(g)).sum()

    values, slopes = jax.vmap(jax.value_and_grad(value))(np.array([1.0, 2.0]), np.array([0, 1]))
    np.testing.assert_array_equal([values, slopes], [[27, 52], [5, 5]])


def test_an_error_in_the_function_comes_first_in_a_short_traceback():
    with pytest.raises(scm.InputError) as caught:
        scm.custom(lambda x: np.tanh(x) + undefined)
    text = "".join(traceback.format_exception(caught.value))
    assert "NameError" in text.partition("direct cause")[0]
    assert "site-packages" not in text


def test_parameters_are_copied_when_the_activation_is_made():
    w = np.array([0.1, 1.0])
    g = scm.custom(lambda x, w: jnp.maximum(w[0] * x, w[1] * x), w=w)
    replaced = g.replace({"w": w})
    w[0] = 0.3
    for each in (g, replaced):
        expected = scm.kernel(scm.leaky_relu(0.1), 0.5)
        np.testing.assert_allclose(scm.kernel(each, 0.5), expected, rtol=1e-10, atol=0)
    assert float(expected) == pytest.approx(0.296644, rel=0, abs=1e-6)


def test_a_mix_takes_specs_and_functions():
    assert scm.mix("relu", " ERF").spec == "mix(relu;erf):weight=0.5"
    assert float(scm.mix(np.tanh, "x^2", 0.25)(2.0)) == pytest.approx(0.75 * math.tanh(2) + 1)


@pytest.mark.parametrize(
    "spec", [jax.nn.relu, "jax.nn.relu", jax.nn.silu, jnp.tanh, np.tanh, "max(a*x,x):a=0.2"]
)
def test_a_model_pickles(spec):
    model = scm.Committee(scm.mix(spec, "erf"), 5)
    copy = pickle.loads(pickle.dumps(model))
    assert repr(copy) == repr(model)
    assert copy.g(-0.7) == model.g(-0.7)


def test_compiled_code_does_not_keep_every_lambda_alive():
    """A function that is gone has taken its programs with it."""
    programs = []
    for gain in range(12):
        scm.custom(function := lambda x, gain=gain: gain * x)
        programs.append(weakref.ref(function))
    gc.collect()
    assert programs[0]() is None
