import os
import subprocess
import sys
import tracemalloc
from functools import reduce

import numpy as np
import pytest

import gelu_scm_jax as scm
from gelu_scm_jax.cli.options import parse_grid
from gelu_scm_jax.support import machine

MODEL = scm.Committee("gelu", 5)


@pytest.mark.parametrize(
    "call",
    [
        lambda: scm.solve(MODEL, range(10**10)),
        lambda: scm.solve(MODEL, [range(10**6)] * 100),
        lambda: scm.stability(MODEL, np.broadcast_to(np.int8(1), 10**9)),
        lambda: scm.learning_curve(MODEL, range(10**30)),
        lambda: scm.scan("gelu", K=range(1, 10**10)),
        lambda: scm.kernel("gelu", range(10**10)),
        lambda: scm.activation("mix(" * 2000 + "relu" + ";erf)" * 2000),
        lambda: reduce(scm.mix, [scm.relu()] * 2000),
        lambda: scm.activation("x" * 10**6),
        lambda: scm.activation("x" * 10**4),
        lambda: scm.solve(MODEL, 1, "x" * 10**6),
        lambda: scm.solve(MODEL, ["x" * 10**5]),
    ],
)
def test_what_is_too_large_is_refused_briefly_before_it_is_built(call):
    tracemalloc.start()
    try:
        with pytest.raises(scm.InputError) as refusal:
            call()
        assert tracemalloc.get_traced_memory()[1] < 2 * 10**7
    finally:
        tracemalloc.stop()
    assert len(str(refusal.value)) < 500


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("4:memory:/a/b", "memory/a/memory.limit_in_bytes"),
    ],
)
def test_the_memory_is_that_of_the_tightest_control_group(tmp_path, monkeypatch, membership, file):
    (tmp_path / "cgroup").write_text(f"9:cpu:/elsewhere\n{membership}\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("123456\n")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "cgroup")
    assert machine.host_memory() == 123456


@pytest.mark.skipif(sys.platform != "linux", reason="sets ulimit -v")
def test_a_scan_that_ulimit_would_stop_is_refused(tmp_path):
    words = "scan gelu --vary gamma=1:2:1000 -K 2 --alpha 1:9:70000 --out a.nc"
    script = f'ulimit -v 6000000; exec "$0" -m gelu_scm_jax {words}'
    done = subprocess.run(["sh", "-c", script, sys.executable], cwd=tmp_path, capture_output=True)
    assert done.returncode == 2
    assert b"write it to a store" in done.stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.5:8:5:log", [0.5, 1, 2, 4, 8]),
        ("1e-7:1e3:11:log", [float(f"1e{n}") for n in range(-7, 4)]),
        ("-0.3:0.7:11", [n / 10 for n in range(-3, 8)]),
        ("0:1:4", np.linspace(0, 1, 4)),
        ("0:0:1", [0]),
    ],
)
def test_grids_hold_the_decimals_that_the_user_means(text, expected):
    assert parse_grid("gamma", text).tolist() == list(expected)


@pytest.mark.parametrize(
    ("words", "text"), [("curve --help", "alpha"), ("transition gelu -K 5", "K = inf")]
)
def test_output_survives_a_windows_code_page(words, text):
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output(
        [sys.executable, "-m", "gelu_scm_jax", *words.split()], env=environment
    )
    assert text in printed.decode("cp1252")
    assert b"\\u" not in printed
