import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

import gelu_scm_jax as scm
from gelu_scm_jax.networks import box_widths, flat_minimum_search, output_hessian, regularizer
from gelu_scm_jax.networks.flatness.descent import limit_weights

# Three inputs, four hidden units and two outputs.
L = 24
EPSILON = 0.3


def model(w, x, xp=jnp, g=None):
    hidden = (g or xp.tanh)(x @ w[:12].reshape(3, 4) + w[12:16])
    return hidden @ w[16:].reshape(4, 2)


def drawn(seed):
    random = np.random.default_rng(seed)
    return random.normal(size=L), random.normal(size=3)


def differences(fn, w, step=1e-5):
    return np.stack([(fn(w + d) - fn(w - d)) / (2 * step) for d in step * np.eye(len(w))], axis=-1)


B = jax.jit(lambda w, x: regularizer(model, w, x, epsilon=EPSILON))
WIDTHS = jax.jit(lambda w, x: box_widths(model, w, x, epsilon=EPSILON))
GRADIENT = jax.jit(jax.grad(B))


@pytest.mark.parametrize("seed", range(5))
def test_both_identities_hold_with_several_outputs(seed):
    w, x = drawn(seed)
    widths, J = np.asarray(WIDTHS(w, x)), differences(lambda w: model(w, x, np), w)
    assert B(w, x) == pytest.approx(-np.log(widths).sum(), rel=1e-12)
    assert np.sum((np.abs(J) @ widths) ** 2) == pytest.approx(EPSILON, rel=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_the_gradient_of_b_matches_finite_differences(seed):
    w, x = drawn(seed)
    expected = differences(lambda w: float(B(w, x)), w, 1e-6)
    np.testing.assert_allclose(GRADIENT(w, x), expected, rtol=1e-5, atol=1e-6)


def test_a_linear_unit_has_widths_in_closed_form():
    def linear(params, x):
        return params["w"] @ x + params["b"]

    params, x = {"w": np.ones(2, np.float32), "b": 0.0}, np.array([2.0, -0.5])
    widths = jax.jit(lambda: box_widths(linear, params, x, epsilon=9.0))()
    np.testing.assert_allclose(widths["w"], [0.5, 2], rtol=1e-12, atol=0)
    assert widths["b"] == pytest.approx(1)


def test_dead_relu_units_in_float32_give_finite_values():
    def with_relu(w, x):
        return model(w, x, g=jax.nn.relu)

    w, x = map(np.float32, drawn(0))
    w[12:15], w[15] = -100, 100
    value, gradient = jax.jit(jax.value_and_grad(lambda w: regularizer(with_relu, w, x)))(w)
    widths = np.asarray(jax.jit(lambda w: box_widths(with_relu, w, x))(w))
    assert np.isfinite([value, *gradient, *widths]).all()
    assert widths[12] > 1e15 * widths[15]


def test_the_output_hessian_matches_finite_differences():
    w, x = drawn(1)
    expected = differences(lambda w: differences(lambda v: model(v, x, np), w, 1e-4), w, 1e-4)
    np.testing.assert_allclose(
        jax.jit(lambda: output_hessian(model, w, x))(), expected, rtol=0, atol=1e-6
    )


def test_a_batch_a_bad_tolerance_and_a_huge_hessian_are_refused():
    w, x = drawn(0)
    with pytest.raises(scm.InputError, match="vmap"):
        jax.eval_shape(lambda: regularizer(model, w, np.ones((5, 3))))
    with pytest.raises(scm.InputError, match="epsilon"):
        jax.eval_shape(lambda: box_widths(model, w, x, epsilon=0))
    with pytest.raises(scm.InputError, match="limit"):
        output_hessian(jnp.dot, np.ones(10**5), np.ones(10**5))


def test_the_search_follows_its_schedule_and_rescales_the_gradient():
    w, x = drawn(2)
    search = flat_minimum_search(model, lambda_step=0.1, steps_per_epoch=2, tolerated_error=0.05)
    optimizer = optax.chain(search, optax.sgd(1.0))
    update, state = jax.jit(optimizer.update), optimizer.init(w)
    gradient, strengths = np.linspace(-1, 1, L), []
    # It falls thrice, rises below the average, rises above it, falls, and rises within tolerance.
    for error in [4.0, 2.0, 1.0, 1.5, 9.0, 0.01, 0.02]:
        for spread in (0.5, 1.5):
            before = float(state[0].strength)
            step, state = update(gradient, state, w, value=error * spread, inputs=x[None])
        strengths.append(float(state[0].strength))
    np.testing.assert_allclose(
        strengths, [0.1, 0.2, 0.3, 0.2, 0.18, 0.28, 0.38], rtol=1e-12, atol=0
    )

    direction = GRADIENT(w, x) / np.linalg.norm(GRADIENT(w, x))
    np.testing.assert_allclose(
        -step, gradient + before * np.linalg.norm(gradient) * direction, rtol=1e-12, atol=0
    )


def test_weights_stop_at_their_limit():
    params, steps = {"w": np.array([29.0, -29.0, 1.0])}, {"w": np.array([5.0, -5.0, 5.0])}
    limited, _ = limit_weights(30.0).update(steps, optax.EmptyState(), params)
    assert ravel_pytree(optax.apply_updates(params, limited))[0].tolist() == [30, -30, 6]
