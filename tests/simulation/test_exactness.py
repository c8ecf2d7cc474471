"""The sampler against integrals that are small enough to do directly."""

import numpy as np
import pytest
from scipy.special import erf

import gelu_scm_jax as scm
from gelu_scm_jax.simulation import chains


def relu_kernel(c):
    return c / 4 + (np.sqrt(1 - c**2) + c * np.arcsin(c)) / (2 * np.pi)


def erf_kernel(c):
    return 2 / np.pi * np.arcsin(c / 2)


@pytest.mark.parametrize(
    ("g", "kernel", "alpha"),
    [("relu", relu_kernel, 0.0), ("relu", relu_kernel, 2.0), ("erf", erf_kernel, 8.0)],
)
def test_one_unit_has_the_distribution_of_the_one_dimensional_integral(g, kernel, alpha):
    N = 5
    result = scm.simulate(scm.Committee(g, 1), alpha, N, key=1, chains=32, draws=1000)
    R = np.linspace(-1, 1, 20001)
    eps_g = kernel(1.0) - kernel(R)
    density = (1 - R**2) ** ((N - 3) / 2) * np.exp(-alpha * N * eps_g)
    density /= density.sum()

    assert abs(result.R - density @ R) < 4.5 * result.R_error < 0.02
    assert abs(result.eps_g - density @ eps_g) < 4.5 * result.eps_g_error
    samples = result.R_series.sel(draw=slice(0, None)).values.ravel()
    levels = np.linspace(0.02, 0.98, 25)
    below = (samples[:, None] < np.interp(levels, density.cumsum(), R)).mean(axis=0)
    np.testing.assert_allclose(below, levels, rtol=0, atol=0.018)


@pytest.mark.parametrize("inputs", ["gaussian", "binary"])
def test_two_units_on_circles_follow_the_gibbs_weight_of_their_examples(inputs, monkeypatch):
    drawn, draw = [], chains.draw_training_tasks
    monkeypatch.setattr(
        chains, "draw_training_tasks", lambda *given: drawn.append(draw(*given)) or drawn[-1]
    )
    beta, model = 2.0, scm.Committee("erf", K=2, M=1, beta=2.0, noise_variance=0.3)
    result = scm.simulate(model, 6, 2, key=2, inputs=inputs, datasets=2, chains=16, draws=1000)
    assert result.examples == 12

    angle = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    direction = np.stack([np.cos(angle), np.sin(angle)], axis=1)
    for index in range(2):
        points, labels = np.array(drawn[0].inputs[index]), np.array(drawn[0].labels[index])
        assert (np.abs(points) == 1).all() == (inputs == "binary")
        unit = erf(direction @ points / np.sqrt(2))
        squared = ((unit[:, None] + unit[None]) / 2 - labels) ** 2 / 2
        weight = np.exp(-beta * squared.sum(axis=-1))
        R = direction @ np.array(drawn[0].teacher[index, 0]) / np.sqrt(2)
        exact = {
            "eps_t": squared.mean(axis=-1),
            "R": np.maximum.outer(R, R),
            "S": np.minimum.outer(R, R),
            "C": direction @ direction.T,
        }
        for name, values in exact.items():
            means = result[f"{name}_series"][index].sel(draw=slice(0, None)).mean("draw").values
            error = means.std(ddof=1) / np.sqrt(means.size)
            assert abs(means.mean() - np.average(values, weights=weight)) < 5.5 * error < 0.06
