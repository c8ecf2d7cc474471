import re

import jax
import numpy as np
import pytest
from scipy.special import ndtr

import gelu_scm_jax as scm
from gelu_scm_jax.networks.models.dense import Network, unit_length_layers
from gelu_scm_jax.networks.training.arguments import named_networks, seed_list
from gelu_scm_jax.networks.training.loop import shuffled_epoch

X = np.linspace(-3, 3, 13, dtype=np.float32)
DRAWS = 40_000


def mean_and_variance(network):
    """Of a hidden layer's outputs at X, seen through two identity layers."""
    layers = [(np.eye(len(X), dtype=np.float32), np.zeros_like(X))] * 2
    outputs = jax.jit(network)(layers, np.tile(X, (DRAWS, 1)), jax.random.key(0))
    return np.mean(np.float64(outputs), axis=0), np.var(np.float64(outputs), axis=0)


def test_the_mean_of_the_gate_is_gelu():
    gate = named_networks("gate")["gate"]
    mean, variance = mean_and_variance(gate)
    expected = X**2 * ndtr(X) * ndtr(-X)
    assert np.all(np.abs(mean - X * ndtr(X)) <= 4 * np.sqrt(expected / DRAWS))
    np.testing.assert_allclose(variance, expected, rtol=0, atol=0.01)
    np.testing.assert_allclose(gate.units(X), X * ndtr(X), rtol=0, atol=1e-6)


def test_dropout_keeps_the_mean():
    mean, variance = mean_and_variance(Network(scm.tanh(), dropout=0.2))
    np.testing.assert_allclose(mean, np.tanh(X), rtol=0, atol=0.01)
    np.testing.assert_allclose(variance, np.tanh(X) ** 2 * 0.2 / 0.8, rtol=0, atol=0.01)


@pytest.mark.parametrize(("name", "error"), [("gelu_tanh", "4.7e-04"), ("gelu_sigmoid", "2.0e-02")])
def test_the_approximations_have_their_stated_errors(name, error):
    x = np.linspace(-8, 8, 16_001)
    assert f"{np.abs(scm.activation(name)(x) - x * ndtr(x)).max():.1e}" == error


def test_weights_start_at_unit_length():
    for weights, biases in unit_length_layers(np.random.default_rng(0), (7, 5, 3)):
        np.testing.assert_allclose((weights**2).sum(axis=0), np.ones(len(biases)), rtol=1e-6)
        assert not biases.any()


def test_a_float64_parameter_leaves_the_network_in_float32():
    network = Network(scm.gelu(gamma=jax.numpy.float64(2)), dropout=0.5)
    layers = unit_length_layers(np.random.default_rng(0), (13, 5, 3))
    gradient = jax.grad(lambda layers: network(layers, X, jax.random.key(0)).sum())
    assert not re.search(r"f64\[\d", str(jax.make_jaxpr(gradient)(layers)))


def test_an_epoch_takes_no_example_twice():
    rows = shuffled_epoch(np.random.default_rng(0), 103, 10).rows
    assert rows.shape == (10, 10)
    assert len(np.unique(rows)) == 100


@pytest.mark.parametrize(
    ("given", "names"),
    [
        (" GELU, relu ,Gate,", ["gelu", "relu", "gate"]),
        ("gelu:gamma=2, mu=1,elu", ["gelu:gamma=2,mu=1", "elu"]),
        (
            ["gelu:gamma=2,mu=1", "relu,swish:gamma=3"],
            ["gelu:gamma=2,mu=1", "relu", "swish:gamma=3"],
        ),
        (scm.erf(), ["erf"]),
    ],
)
def test_activations_are_listed_as_users_type_them(given, names):
    assert list(named_networks(given)) == names


def test_two_lambdas_are_two_activations_but_a_repeat_is_refused():
    assert len(named_networks([lambda x: x, lambda x: 2 * x])) == 2
    with pytest.raises(scm.InputError, match="twice"):
        named_networks("gelu,gelu:gamma=1")


@pytest.mark.parametrize(
    ("given", "seeds"),
    [(2, (0, 1)), ("2", (0, 1)), (np.int64(2), (0, 1)), ([2], (2,)), (range(3, 5), (3, 4))],
)
def test_a_number_counts_seeds_and_a_list_names_them(given, seeds):
    assert seed_list(given) == seeds
