"""Strings that name an activation."""

import jax
import numpy as np
import pytest
from activations import units
from hypothesis import given, settings
from hypothesis import strategies as st

import gelu_scm_jax as scm
from gelu_scm_jax.activations import BUILTINS

X = np.linspace(-3, 3, 8)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
ACTIVATIONS = st.recursive(
    st.sampled_from(list(BUILTINS)).map(scm.activation) | st.builds(scm.gelu, NUMBERS, NUMBERS),
    lambda parts: st.builds(scm.mix, parts, parts, NUMBERS),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(ACTIVATIONS)
def test_a_spec_rebuilds_its_activation_to_the_last_bit(g):
    assert jax.tree.flatten(scm.activation(g.spec)) == jax.tree.flatten(g)


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("GELU", "gelu:gamma=1,mu=0"),
        (" gelu : Mu = -.5 , gamma=1e1, ", "gelu:gamma=10,mu=-0.5"),
        ("Leaky-ReLU:slope=0.2", "leaky_relu:slope=0.2"),
        ("relu:", "relu"),
        ("Mix( swish ; erf ):g1.gamma=2", "mix(swish:gamma=2;erf):weight=0.5"),
        ("activations.units.ready_made:mu=1", "gelu:gamma=3,mu=1"),
        ("gelu_scm_jax.swish:gamma=2", "swish:gamma=2"),
    ],
)
def test_specs_as_users_type_them(text, spec):
    assert scm.activation(text).spec == spec


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("jax.nn.mish", X * np.tanh(np.log1p(np.exp(X)))),
        ("jax.nn.Mish", X * np.tanh(np.log1p(np.exp(X)))),
        ("jax.numpy.abs", np.abs(X)),
        ("jax.nn.elu:alpha=2", np.where(X > 0, X, 2 * np.expm1(X))),
        ("activations.units.bump:Width=2", np.exp(-(X**2) / 4)),
        ("activations.units.bump:flipped=True,shape=lorentz", -1 / (1 + X**2)),
        ("activations.units.forwarding:width=2", np.exp(-(X**2) / 4)),
        ("activations.units.polynomial:weights=[1, 0, -2.5]", X**2 - 2.5),
        ("mix(jax.numpy.abs;activations.units.bump:width=2):weight=1", np.exp(-(X**2) / 4)),
    ],
)
def test_dotted_paths_work_and_round_trip(spec, expected):
    g = scm.activation(spec)
    np.testing.assert_allclose(g(X), expected, rtol=1e-14)
    assert scm.activation(g.spec).spec == g.spec
    np.testing.assert_array_equal(scm.activation(g.spec)(X), g(X))


def test_a_custom_function_gets_the_spec_that_imports_it():
    assert scm.custom(units.bump, width=2).spec == "activations.units.bump:width=2"


def test_jaxs_gelu_is_the_tanh_approximation_unless_told_otherwise():
    np.testing.assert_allclose(
        scm.activation("jax.nn.gelu")(X), scm.gelu_tanh()(X), rtol=1e-12, atol=0
    )
    np.testing.assert_allclose(
        scm.activation("jax.nn.gelu:approximate=false")(X), scm.gelu()(X), rtol=1e-12, atol=0
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("gleu", "did you mean 'gelu'"),
        ("", "choose from gelu"),
        ("gelu:gama=1", "did you mean 'gamma'"),
        ("relu:gamma=1", "there are none"),
        ("gelu:1", "write name=value"),
        ("gelu:gamma=", "write name=value"),
        ("gelu:gamma=one", "gamma must be a real number"),
        ("gelu:gamma=nan", "gamma must be a number"),
        ("gelu:gamma=inf", "gamma must be finite"),
        ("gelu:gamma=1,Gamma=2", "twice"),
        ("gelu(gamma=1.5)", "as gelu:gamma=1"),
        ("gelu gamma=1.5", "write it like gelu:gamma=1"),
        ("mix", r"mix\(gelu;erf\)"),
        ("mix(gelu,erf)", r"mix\(gelu;erf\)"),
        ("mix(gelu;erf", r"mix\(gelu;erf\)"),
        ("no_such_module.unit", "Cannot import .*No module named"),
        ("jax.nn.mishh", "did you mean 'mish'"),
        ("jax.nn", "is a module, not a function"),
        ("activations.units.constant", "is a float, not a function"),
        ("activations.units.bump:widht=2", "did you mean 'width'"),
        ("activations.units.bump:width=wide", "width must be a number"),
        ("activations.units.polynomial", "needs a value for weights"),
        ("numpy.cumsum", "not elementwise"),
    ],
)
def test_a_bad_spec_gets_one_sentence(spec, message):
    with pytest.raises(scm.InputError, match=message) as caught:
        scm.activation(spec)
    assert "\n" not in str(caught.value)
