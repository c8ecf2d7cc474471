"""Modes in which users check their own JAX code."""

import math
from contextlib import ExitStack

import jax
import numpy as np
import pytest

import gelu_scm_jax as scm


@pytest.fixture(autouse=True)
def strict():
    with ExitStack() as modes:
        for mode in (
            jax.numpy_rank_promotion("raise"),
            jax.numpy_dtype_promotion("strict"),
            jax.debug_nans(True),
            jax.debug_infs(True),
            jax.check_tracer_leaks(True),
        ):
            modes.enter_context(mode)
        yield


@pytest.mark.parametrize("spec", ["gelu", "x*normal_cdf(x)"])
def test_a_transition(spec):
    onset = scm.transition(scm.Committee(spec, math.inf))
    np.testing.assert_allclose(onset.alpha_c, 16 * math.pi / 9, rtol=1e-10, atol=0)


def test_a_gradient():
    slope = jax.grad(lambda gamma: scm.transition(scm.Committee(scm.gelu(gamma), 5)).alpha_c)(1.0)
    np.testing.assert_allclose(slope, -1.9729045542, rtol=1e-9, atol=0)


def test_a_curve_with_absent_states_and_a_search():
    model = scm.Committee("gelu", 2)
    curve = scm.learning_curve(model, [1, 20])
    best = curve.eps_g.sel(branch="specialized")
    assert np.isnan(best[0])
    np.testing.assert_allclose(scm.search(model, 20, starts=4)[0].eps_g, best[1], rtol=1e-8, atol=0)
