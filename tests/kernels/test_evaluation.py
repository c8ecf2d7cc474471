"""Derivatives of functions that autodiff alone cannot take."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gelu_scm_jax as scm
from gelu_scm_jax.kernels.evaluation import evaluate


@jax.custom_vjp
def with_backward_rule(x, gain):
    return x * jax.nn.sigmoid(gain * x)


with_backward_rule.defvjp(
    lambda x, gain: (with_backward_rule(x, gain), (x, gain)),
    lambda saved, back: jax.vjp(lambda x, gain: x * jax.nn.sigmoid(gain * x), *saved)[1](back),
)


def overflowing(x, gain):
    return x / (1 + jnp.exp(-gain * x))


def test_an_overflow_on_the_way_leaves_the_kernel_s_gradient_right():
    slope = jax.grad(lambda gain: scm.kernel(scm.custom(overflowing, gain=gain), 1.0))(60.0)
    np.testing.assert_allclose(slope, 3.0284e-7, rtol=0, atol=5e-12)


@pytest.mark.parametrize(("function", "gain"), [(overflowing, 60.0), (with_backward_rule, 2.0)])
def test_first_and_second_derivatives_are_those_of_a_careful_twin(function, gain):
    def derivatives(make):
        def at(point):
            return evaluate(make(point[0]), np.array([-13, -7, -0.02, 0.3, 13]) + point[1])

        return jax.jit(lambda p: (jax.jacfwd(at)(p), jax.hessian(at)(p)))(np.array([gain, 0.0]))

    ours, careful = (
        derivatives(lambda gain: scm.custom(function, gain=gain)),
        derivatives(scm.swish),
    )
    for found, expected in zip(ours, careful, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
