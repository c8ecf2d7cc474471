"""`simulate`, its command and its plot, as users call them."""

import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gelu_scm_jax as scm
from gelu_scm_jax.cli import main
from gelu_scm_jax.plots.simulation import plot_simulation
from gelu_scm_jax.plots.style import new_figure
from gelu_scm_jax.results.files import load
from gelu_scm_jax.simulation import run
from gelu_scm_jax.simulation.tasks import input_type

MODEL = scm.Committee("relu", 1)
SMALL = {"N": 5, "chains": 32, "warmup": 25, "draws": 43}
COMMAND = "simulate ReLU -K 1 -N 5 --chains 32 --warmup 25 --draws 43 --seed 7 --alpha 1,3".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def result():
    return scm.simulate(MODEL, [1, 3], key=jax.random.key(7), **SMALL)


def run_command(arguments):
    with pytest.raises(SystemExit) as stop:
        main([*COMMAND, *map(str, arguments)])
    return stop.value.code


def test_the_means_are_those_of_the_time_series_after_the_warmup(result):
    assert result.R_series.dims == ("alpha", "dataset", "chain", "draw")
    assert list(result.draw.values) == list(range(-25, 43))
    measured = result.R_series.sel(draw=slice(0, None))
    np.testing.assert_allclose(
        result.R, measured.mean(["dataset", "chain", "draw"]), rtol=1e-12, atol=0
    )
    np.testing.assert_array_equal(result.R_matrix[..., 0, 0], result.R_series[..., -1])


def test_every_spelling_of_a_call_gives_the_same_result(result):
    for key in (jax.random.PRNGKey(7), 7):
        again = scm.simulate(MODEL, jnp.array([1, 3]), key=key, start=" Random ", **SMALL)
        xr.testing.assert_identical(again, result)
    xr.testing.assert_identical(scm.simulate(MODEL, 1, key=7, **SMALL), result.isel(alpha=0))
    assert result.R[0] != scm.simulate(MODEL, 1, key=8, **SMALL).R


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": "gelu"}, "must be a Committee"),
        ({"model": scm.Committee("gelu", math.inf)}, "finite K"),
        ({"model": scm.Committee("gelu", 2.5)}, "K must be a whole number"),
        ({"model": scm.Committee("gelu", 2, M=8), "N": 8}, "N must exceed"),
        ({"model": scm.Committee("gelu", 2, beta=1), "alpha": 0}, "at least one"),
        ({"model": scm.Committee("gelu", 2, beta=1e-9)}, "GiB"),
        ({"N": 10**12}, "GiB"),
        ({"draws": 10**13}, "GiB"),
        ({"alpha": -1}, "alpha must be at least 0"),
        ({"alpha": []}, "flat list"),
        ({"start": "specialised"}, "did you mean 'specialized'"),
        ({"inputs": "uniform"}, "gaussian, binary"),
        ({"chains": 0}, "chains must be at least 1"),
        ({"key": None}, "one PRNG key"),
        ({"key": np.zeros((3, 2), np.uint32)}, "one PRNG key"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, cause):
    with pytest.raises(scm.InputError, match=cause):
        scm.simulate(**{"model": MODEL, "alpha": 1, "key": 0, **change})


def test_single_precision_is_used_only_where_it_is_enough():
    assert input_type(scm.Committee("gelu", 2, beta=1), 10**4) is np.float32
    assert input_type(scm.Committee("gelu", 2, beta=1e4), 10**4) is np.float64
    overflows = scm.custom(lambda x: jnp.log(1 + jnp.exp(20 * x)) / 20)
    assert input_type(scm.Committee(overflows, 2, beta=1), 10**4) is np.float64
    for teacher in (overflows, scm.Teacher(output_weights=30.0), scm.Teacher(biases=30.0)):
        assert input_type(scm.Committee("gelu", 2, beta=1, teacher=teacher), 10**4) is np.float64


def test_the_command_prints_and_saves_what_simulate_returns(result, tmp_path, capsys):
    assert run_command(["--json", "--out", tmp_path / "run.nc"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["R"] == list(result.R.values)
    assert (printed["K"], printed["N"], printed["status"]) == (1, 5, ["ok", "ok"])
    xr.testing.assert_equal(load(tmp_path / "run.nc"), result)

    assert run_command(["--out", tmp_path / "run.csv", "--plot", tmp_path / "run.png"]) == 0
    assert f"{result.R[0]:.5g} ±" in capsys.readouterr().out
    xr.testing.assert_equal(load(tmp_path / "run.csv").eps_g_error, result.eps_g_error)
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")

    assert run_command(["--out", tmp_path / "run.nc"]) == 2
    assert "--overwrite" in capsys.readouterr().err


def test_the_plot_puts_the_points_on_the_theory_and_leaves_unmixed_ones_hollow(result):
    doubtful = result.assign(status=("alpha", [scm.Status.OK, scm.Status.INACCURATE]))
    ax = plot_simulation(doubtful, "r", ax=new_figure()[1][0], label="$ run")
    ax.figure.draw_without_rendering()
    solid, hollow = (container.lines[0] for container in ax.containers)
    assert solid.get_xydata().tolist() == [[1, result.R[0]]]
    assert hollow.get_markerfacecolor() == "white"
    alpha, R = max((line.get_xydata() for line in ax.lines), key=len).T
    # For one ReLU unit, α = R / ((1 − R²) k′(R)).
    np.testing.assert_allclose(
        alpha, R / (1 - R**2) / (1 / 4 + np.arcsin(R) / (2 * np.pi)), rtol=1e-12, atol=0
    )


def test_the_plot_asks_for_a_model_that_it_cannot_import(result):
    anonymous = result.assign_attrs(activation="__main__.<lambda>")
    with pytest.raises(scm.InputError, match="pass model="):
        plot_simulation(anonymous)
    assert len(plot_simulation(anonymous, ax=new_figure()[1][0], theory=False).containers) == 1


def test_an_interrupted_command_goes_on_to_the_same_numbers(command, tmp_path, monkeypatch):
    words = "simulate gelu -K 2 -N 10 --alpha 3,6,9 --chains 2 --warmup 10 --draws 20 --out"
    assert command(f"{words} whole.nc")[0] == 0
    sampled, real = [], run.run_chains

    def interrupted_once(*arguments):
        sampled.append(arguments[3])
        if len(sampled) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(run, "run_chains", interrupted_once)
    code, _, message = command(f"{words} resumed.nc")
    assert (code, "repeat the command" in message) == (130, True)
    assert command(f"{words} resumed.nc")[0] == 0
    assert sampled == [3, 6, 9, 9]
    assert load("resumed.nc").equals(load("whole.nc"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed.nc", "whole.nc"]


def test_a_simulation_picked_from_a_join_gets_neither_the_first_ones_theory_nor_its_size():
    attributes = {"kind": "simulation", "activation": "erf", "K": "2", "M": "2", "N": 10, "beta": 0}
    values = {name: ("alpha", [0.0]) for name in ("eps_g", "eps_g_error", "status")}
    first = xr.Dataset(values, {"alpha": [9.0], "chain": [0, 1]}, attributes)
    picked = xr.concat([first, first], pd.Index([10, 50], name="N")).sel(N=50)
    ax = plot_simulation(picked.where(picked.chain == 0), ax=new_figure()[1][0])
    assert ax.get_legend_handles_labels()[1] == ["$N$ = $50$"]
