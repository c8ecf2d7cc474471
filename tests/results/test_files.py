import math
import signal
import subprocess
import sys
import time

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gelu_scm_jax as scm
from gelu_scm_jax.results.store import Store
from gelu_scm_jax.scans import workers

GRID = {
    "parameters": {"gamma": np.linspace(0.5, 3, 70)},
    "K": [1, 2, 5, math.inf],
    "alpha": np.linspace(0, 20, 9),
}


@pytest.fixture(scope="module")
def in_memory():
    return scm.scan("gelu", **GRID)


def assert_same(actual, expected):
    xr.testing.assert_equal(actual, expected)
    assert {name: actual[name].dtype for name in actual} == {
        name: expected[name].dtype for name in expected
    }
    for key, value in expected.attrs.items():
        assert np.array_equal(actual.attrs[key], value)


@pytest.mark.parametrize("suffix", [".nc", ".csv", ".zarr", ".CSV"])
def test_results_come_back_whole(in_memory, tmp_path, suffix):
    curve = scm.learning_curve(scm.Committee("erf", math.inf), [10, 65])
    for index, result in enumerate([in_memory, scm.scan("relu", K=[2, "inf"]), curve]):
        scm.save(result, path := tmp_path / f"{index}{suffix}")
        assert_same(scm.load(path), result)
        with pytest.raises(scm.InputError, match="exists"):
            scm.save(result, path)
    scm.save(in_memory, path, overwrite=True)
    assert_same(scm.load(path), in_memory)


def test_a_csv_is_a_plain_table_that_survives_a_spreadsheet(tmp_path):
    result = scm.scan("erf", K=[2, 5, math.inf])
    scm.save(result, path := tmp_path / "a.csv")
    assert pd.read_csv(path).order.tolist() == ["continuous", "discontinuous", "discontinuous"]
    path.write_text("\ufeff" + path.read_text().replace("\n", "\r\n").replace("False", "FALSE"))
    assert_same(scm.load(path), result)
    path.write_text("\n".join(path.read_text().splitlines()[:-1]))
    with pytest.raises(scm.InputError, match="2 rows"):
        scm.load(path)


def test_results_that_were_reloaded_masked_or_picked_save_again(tmp_path):
    curve = scm.learning_curve(scm.Committee("erf", 5), [10, 50])
    scm.save(curve, tmp_path / "curve.zarr")
    masked = curve[["eps_g", "status"]].where(curve.status == 0)
    for index, result in enumerate(
        [scm.load(tmp_path / "curve.zarr"), masked, curve.sel(branch="barrier", alpha=50)]
    ):
        scm.save(result, tmp_path / f"{index}.csv")
        assert_same(scm.load(tmp_path / f"{index}.csv"), result)
    for arguments in [(curve.eps_g, "a.nc"), ("a.nc", curve), (curve, None)]:
        with pytest.raises(scm.InputError):
            scm.save(*arguments)


def test_a_store_notices_a_change_that_its_first_point_hides(tmp_path):
    def run(frequency, **options):
        g = scm.custom(lambda x, size: jnp.tanh(x) + size * jnp.cos(frequency * x), size=0.0)
        return scm.scan(g, {"size": [0, 0.5]}, K=5, store=tmp_path / "scan.zarr", **options)

    first = run(3)
    with pytest.raises(scm.InputError, match="other than this scan"):
        run(1)
    assert run(1, overwrite=True).alpha_c[1] != first.alpha_c[1]


def test_foreign_damaged_and_future_files_are_refused(in_memory, tmp_path):
    (tmp_path / "damaged.nc").write_text("not HDF5")
    xr.Dataset({"x": 1}).to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    scm.save(in_memory.assign_attrs(format_version=99), tmp_path / "future.nc")
    for name, cause in [
        ("damaged", "Cannot read"),
        ("foreign", "not a result"),
        ("future", "upgrade"),
        ("missing", "exist"),
    ]:
        with pytest.raises(scm.InputError, match=cause):
            scm.load(tmp_path / f"{name}.nc")


def test_an_interrupted_store_resumes_without_repeating_blocks(in_memory, tmp_path, monkeypatch):
    store, compute, computed = tmp_path / "scan.zarr", workers.compute_block, []

    def counted(grid):
        computed.append(grid)
        return compute(grid)

    def interrupted(self, block, values, write=Store.write):
        write(self, block, values)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "write", interrupted)
        scm.scan("gelu", **GRID, store=store)
    with pytest.raises(scm.InputError, match="unfinished"):
        scm.load(store)
    monkeypatch.setattr(workers, "compute_block", counted)
    assert_same(scm.scan("gelu", **GRID, store=store), in_memory)
    blocks = math.ceil(70 / scm.load(store).status.encoding["chunks"][0])
    assert len(computed) == blocks - 1
    assert_same(scm.scan("gelu", **GRID, store=store), in_memory)
    assert len(computed) == blocks - 1


def test_a_killed_command_resumes_to_the_same_numbers(tmp_path):
    store = tmp_path / "scan.zarr"
    words = f"-m gelu_scm_jax scan gelu --vary gamma=0.5:3:1500 -K 2,5 --alpha 0:20:9 --out {store}"
    with subprocess.Popen([sys.executable, *words.split()]) as process:
        while process.poll() is None and not any((store / "status" / "c").rglob("0")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    with pytest.raises(scm.InputError, match="unfinished"):
        scm.load(store)
    grid = {
        "parameters": {"gamma": np.linspace(0.5, 3, 1500)},
        "K": [2, 5],
        "alpha": np.linspace(0, 20, 9),
    }
    assert_same(scm.scan("gelu", **grid, store=store), scm.scan("gelu", **grid))


def test_the_store_of_another_scan_is_refused_and_kept(tmp_path):
    store = tmp_path / "scan.zarr"
    first = scm.scan(scm.custom(lambda x: jnp.tanh(x)), K=[2, 5], store=store).load()
    others = [
        (lambda x: jnp.sin(x), {}),
        (lambda x: jnp.tanh(x), {"K": [2, 6]}),
        (lambda x: jnp.tanh(x), {"alpha": 3}),
    ]
    others.append((lambda x: jnp.tanh(x), {"noise_variance": 0.1}))
    for function, changes in others:
        with pytest.raises(scm.InputError, match="other than this scan"):
            scm.scan(scm.custom(function), **{"K": [2, 5], **changes}, store=store)
    assert_same(scm.load(store), first)
    assert scm.scan("relu", K=3, store=store, overwrite=True).attrs["activation"] == "relu"
    (tmp_path / "mine.zarr").mkdir()
    (tmp_path / "mine.zarr" / "notes.txt").touch()
    with pytest.raises(scm.InputError, match="no Zarr store"):
        scm.scan("relu", K=3, store=tmp_path / "mine.zarr", overwrite=True)
