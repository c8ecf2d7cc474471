import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gelu_scm_jax  # noqa: F401 (turns on float64)
from gelu_scm_jax.numerics import taylor
from gelu_scm_jax.numerics.implicit import implicit
from gelu_scm_jax.numerics.newton import newton
from gelu_scm_jax.numerics.piecewise import interpolate
from gelu_scm_jax.numerics.roots import bracketed_root, sign_changes

both = pytest.mark.parametrize("xp", [np, jnp], ids=["numpy", "jax"])


def formula(x, y, z):
    cubic = taylor.polynomial([0.3, -1.0, 2.0, 0.5], x * z)
    return taylor.log_abs(x - 3 * y * y) * taylor.sqrt(2 + z) - cubic / (1 - y) + 4 / -x


@both
def test_taylor_numbers_have_the_derivatives_that_jax_finds(xp):
    points = np.random.default_rng(0).uniform(0.1, 0.9, (20, 3))
    found = formula(*taylor.variables(*xp.asarray(points.T)))
    gradient, hessian = (
        jax.vmap(d(lambda p: formula(*p)))(points) for d in (jax.grad, jax.hessian)
    )
    bends = [[found.bend(i, j) for j in range(3)] for i in range(3)]
    np.testing.assert_allclose([found.slope(i) for i in range(3)], gradient.T, rtol=1e-12, atol=0)
    np.testing.assert_allclose(bends, hessian.T, rtol=1e-11, atol=0)
    first = formula(*taylor.variables(*xp.asarray(points.T), second=False))
    np.testing.assert_array_equal(first.slope(1), found.slope(1))


def test_the_implicit_rule_holds_to_third_order():
    def equations(unknowns, a):
        x, y = unknowns
        return [x * y - a**3, y - x**2]

    def solved(a):
        known = jax.lax.stop_gradient(a)
        return implicit(equations, [known, known**2], a)[1] ** 2

    slope = jax.grad(solved)
    found = [f(1.5) for f in (slope, jax.jacfwd(slope), jax.grad(jax.grad(slope)))]
    np.testing.assert_allclose(found, [4 * 1.5**3, 12 * 1.5**2, 24 * 1.5], rtol=1e-14, atol=0)


@both
def test_newton_retreats_into_the_domain_and_converges_quadratically(xp):
    def linearize(x):
        step = -x * xp.log(x)
        return lambda share: (x + share * step, x + share * step > 0)

    def errors(start, steps):
        start = xp.asarray(start)
        return newton(xp, linearize, lambda x: x != 7, start, most_steps=steps, shortest=1e-4) - 1

    np.testing.assert_allclose(errors([50.0, 0.01, 7.0], 30), [0, 0, 6], rtol=0, atol=1e-15)
    np.testing.assert_allclose(errors([1.001], 1), -0.5e-6, rtol=1e-3, atol=0)


@both
def test_roots_keep_their_digits_beside_a_double_root(xp):
    offset = xp.asarray([1.0, 1e-6, 1e-14])
    low, high, active = xp.ones(3), xp.full(3, 3.0), offset > 0
    root = bracketed_root(lambda x: (x - 1) * (x - 1) * x - offset, low, high, high, True, active)
    np.testing.assert_allclose((root - 1) ** 2 * root, offset, rtol=1e-8, atol=0)
    index, found = sign_changes(xp.asarray([True, False, False, True]), 3)
    assert (index[:2].tolist(), found.tolist()) == ([0, 2], [True, True, False])


@both
def test_each_function_of_a_batch_gets_the_panels_that_it_needs(xp):
    def sample(x, sharpness):
        return xp.tanh(sharpness * (x - 0.3))[None], xp.full((1, *x.shape[1:]), 1e-13)

    def tabulate(sharpness):
        return interpolate(sample, sharpness, np.linspace(0, 1, 3), (1, 32, *sharpness.shape))

    sharpness, x = xp.asarray([0.5, 30.0, 1e9]), np.linspace(0, 1, 501)[:, None] * np.ones(3)
    table = tabulate(sharpness)
    assert table.used.tolist() == [tabulate(each).used for each in sharpness]
    assert (table.used[0], table.used[2]) == (2, 32)
    assert (table.excess.max(axis=0) > 1).tolist() == [False, False, True]
    expected = np.tanh(np.asarray(sharpness) * (x - 0.3))
    np.testing.assert_allclose(table(0, x)[:, :2], expected[:, :2], rtol=0, atol=1e-13)
