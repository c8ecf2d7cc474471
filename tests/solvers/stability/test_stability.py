"""The Hessian's blocks, against dense Hessians and the known counts."""

import itertools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

import gelu_scm_jax as scm
from gelu_scm_jax.solvers.stability import is_stable
from gelu_scm_jax.solvers.stability.api import spectrum
from gelu_scm_jax.solvers.stability.blocks import hessian_blocks
from gelu_scm_jax.theory.model import kernel_table

GELU = scm.Committee("gelu", 5)


def gelu_kernel(c):
    d = 4 - c**2
    return c / 4 + (c * np.arcsin(c / 2) + (c**2 + d) / (4 * np.sqrt(d))) / (2 * np.pi)


def dense_eigenvalues(K, alpha, R, S, C):
    """The gradient of βf from the closed-form kernel, differentiated by complex steps."""
    upper = np.triu_indices(K, 1)

    def slope(c):
        d = 4 - c**2
        return 1 / 4 + (np.arcsin(c / 2) + c / np.sqrt(d) + c / d**1.5) / (2 * np.pi)

    def gradient(x):
        R, Q = x[: K * K].reshape(K, K), np.zeros((K, K), complex)
        Q[upper] = x[K * K :]
        B = np.linalg.inv(Q + Q.T + np.eye(K) - R @ R.T)
        return np.append(B @ R - alpha * slope(R), (alpha * slope(Q) - B)[upper])

    assert slope(0.3) == pytest.approx(gelu_kernel(0.3 + 1e-30j).imag / 1e-30)
    x = np.append(np.where(np.eye(K), R, S), np.full(len(upper[0]), C))
    return np.linalg.eigvalsh([gradient(x + 1e-30j * e).imag / 1e-30 for e in np.eye(len(x))])


def random_points(rng, K, count):
    """Rows of α, R, S and C inside the domain. They need not be stationary."""
    delta, mean, C = rng.uniform([-0.6, -0.8, 0], [0.6, 0.8, 0.2], (count, 3)).T
    S = (mean - delta) / K
    return np.stack([rng.uniform(1, 12, count), delta + S, S, C], axis=1)


@pytest.mark.parametrize("K", range(1, 13))
def test_the_spectrum_is_that_of_the_dense_hessian(K):
    for point in random_points(np.random.default_rng(K), K, 3):
        values, multiplicities, _ = spectrum(hessian_blocks(kernel_table(GELU), K, *point))
        dense = dense_eigenvalues(K, *point)
        np.testing.assert_allclose(np.repeat(values, multiplicities), dense, 1e-9, 1e-10)


def test_the_quick_test_has_the_sign_of_the_dense_hessian_with_and_without_jit():
    rng = np.random.default_rng(0)
    points = np.array([(K, *point) for K in range(1, 7) for point in random_points(rng, K, 40)])
    dense = np.array([dense_eigenvalues(int(K), *point)[0] > 0 for K, *point in points])
    assert 0.2 < dense.mean() < 0.8
    for test in (is_stable, jax.jit(is_stable)):
        np.testing.assert_array_equal(test(kernel_table(GELU), *points.T), dense)


@pytest.mark.parametrize(
    ("K", "alpha", "branch", "count"),
    [
        (5, 8, "antispecialized", 6),
        (10, 6, "antispecialized", 36),
        (10, 15, "antispecialized", 0),
        (5, 8, "unspecialized", 16),
        (5, 8, " Specialized", 0),
        (10**6, 8, "unspecialized", (10**6 - 1) ** 2),
        (1, 8, "unspecialized", 0),
    ],
)
def test_the_known_counts_of_unstable_directions(K, alpha, branch, count):
    result = scm.stability(scm.Committee("gelu", K), alpha, branch)
    assert (result.unstable_modes, result.stable) == (count, count == 0)
    assert result.multiplicities[result.eigenvalues < 0].sum() == count
    assert result.multiplicities.sum() == K * K + K * (K - 1) // 2


def test_the_known_lowest_eigenvalue():
    result = scm.stability(scm.Committee("gelu", 10), 15, "antispecialized")
    assert result.lowest_eigenvalue == pytest.approx(0.07344166, abs=5e-9)


def test_small_eigenvalues_keep_their_digits_beside_ones_of_1e16():
    model = scm.Committee("gelu", 5e7)
    for branch in ("specialized", "unspecialized"):
        result = scm.stability(model, 10, branch)
        point = 5e7, 10.0, result.state.R, result.state.S, result.state.C
        exact = []
        with mpmath.workdps(60):
            for block in hessian_blocks(kernel_table(model), *point):
                weights = mpmath.diag([float(weight) for weight, _ in block.squares()])
                rows = mpmath.matrix([list(map(float, row)) for _, row in block.squares()])
                exact += map(float, mpmath.eigsy(rows.T * weights * rows, eigvals_only=True))
        assert result.eigenvalues[-1] > 1e16
        np.testing.assert_allclose(result.eigenvalues, sorted(exact), rtol=1e-10)


def test_the_softest_mode_at_large_k_is_that_of_the_wide_limit():
    result = scm.stability(scm.Committee("gelu", 10**6), 10, "specialized")
    # Rotations cost 1/(1 − Δ²) − 2αa₂, with Δ from states.csv and 2a₂ = 9/(16π).
    expected = 1 / (1 - 0.6883051808534**2) - 10 * 9 / (16 * np.pi)
    assert result.eigenvalues[result.sectors == "rotation"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("K", [1e6, 1e12, 1e30, np.inf])
def test_wide_committees_turn_unstable_where_the_wide_limit_does(K):
    model = scm.Committee("gelu", K)
    alpha = 16 * np.pi / 9 * np.array([1 - 1e-5, 1 + 1e-5, 2])
    for branch, expected in [("unspecialized", [1, 0, 0]), ("specialized", [0, 1, 1])]:
        state = scm.solve(model, alpha, branch)
        stable = is_stable(kernel_table(model), K, alpha, state.R, state.S, state.C)
        assert stable.tolist() == expected


@pytest.mark.parametrize("K", [1, 5])
def test_the_spectrum_survives_when_the_overlaps_round_to_one(K):
    alpha = np.array([1e8, 1e13, 1e16])
    result = scm.stability(
        scm.Committee("gelu", K), alpha, "specialized" if K > 1 else "unspecialized"
    )
    # 1 − R falls as 1/α. A single unit has only the stiff direction, of curvature 1/(1 − R)².
    scaled = result.lowest_eigenvalue / alpha ** (2 if K == 1 else 1)
    np.testing.assert_allclose(scaled, scaled[0], rtol=1e-6)


def test_a_barrier_is_unstable_at_infinite_width():
    table = kernel_table(scm.Committee("erf", np.inf))
    # The unspecialized, barrier and specialized states of states.csv.
    deltas = jnp.array([0.0, 0.4812277539741, 0.7157032128687, np.nan])
    assert is_stable(table, np.inf, 65.0, deltas, 0.0, 0.0).tolist() == [True, False, True, False]


def test_the_square_is_marginal_rather_than_unstable():
    table = kernel_table(scm.Committee(scm.custom(lambda x: x**2), 5))
    # k″ = 4, and the specialized state is 1 − R² = 1/(4α) with S = C = 0.
    for K, alpha in itertools.product([5.0, 1e6, np.inf], [2.0, 1e4]):
        assert is_stable(table, K, alpha, np.sqrt(1 - 1 / (4 * alpha)), 0.0, 0.0)


def test_an_absent_state_has_no_spectrum():
    result = scm.stability(GELU, [1, 8, 20], "antispecialized")
    assert result.status.tolist() == [scm.Status.ABSENT, scm.Status.OK, scm.Status.OK]
    np.testing.assert_array_equal(result.unstable_modes, [np.nan, 6, 6])
    assert np.isnan(result.eigenvalues[0]).all()
    assert not result.stable.any()
    assert "unstable_modes" in repr(result)


def test_the_search_agrees_from_the_same_state():
    result = scm.stability(GELU, 8, "antispecialized")
    saddle = scm.search(GELU, 8, start=result.state, saddles=True)[-1]
    assert saddle.lowest_eigenvalue == pytest.approx(result.lowest_eigenvalue, rel=1e-7)


def test_a_state_in_the_wrong_place_is_refused():
    absent = scm.solve(GELU, 1, "specialized")
    with pytest.raises(scm.InputError, match="absent"):
        scm.search(GELU, 1, start=absent)
    with pytest.raises(scm.InputError, match="must be a name"):
        scm.stability(GELU, 1, absent)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (scm.Committee("gelu", 4, 2), "use search"),
        (scm.Committee("gelu", 2.5), "whole number"),
        (scm.Committee("gelu", np.inf), "learning_curve"),
        (scm.Committee("gelu", 5, beta=1.0), "beta = 0"),
    ],
)
def test_bad_models_are_refused(model, cause):
    with pytest.raises(scm.InputError, match=cause):
        scm.stability(model, 8)
