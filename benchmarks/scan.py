"""A million equilibrium states beside SciPy and the floor, then scaling and memory.

python benchmarks/scan.py [speed] [teacher] [scaling] [store] [memory]      (by default all)
"""

import itertools
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import baselines
import jax
import numpy as np

import gelu_scm_jax as scm
from gelu_scm_jax.cli.output import print_table
from gelu_scm_jax.support.machine import usable_cores

GAMMAS = np.geomspace(0.1, 10, 100)
WIDTHS = [2, 3, 4, 5, 10, 30, 100, 10**4, 10**6, math.inf]
ALPHAS = np.linspace(1, 40, 1000)


def bare_gelu(x: jax.Array, gamma: float) -> jax.Array:
    return x * (1 + jax.lax.erf(gamma * x / math.sqrt(2))) / 2


def timed(function: Callable[[], Any], repeats: int = 5) -> tuple[Any, float, float]:
    """The result, the median seconds after the first call, and what the first took beyond."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return result, float(np.median(times[1:])), max(times[0] - float(np.median(times[1:])), 0.0)


def states(
    g: Any, gammas: Any = GAMMAS, widths: Any = WIDTHS, varied: str = "gamma", **options: Any
) -> Any:
    result = scm.scan(g, {varied: gammas}, K=widths, alpha=ALPHAS, progress=False, **options)
    assert not any(result.attrs["status_counts"][1:]), result.attrs["status_counts"]
    return result


def overlaps(result: Any) -> np.ndarray:
    return np.stack([np.asarray(result[name]) for name in "RSC"], axis=-1)


def speed() -> None:
    closed, _, compiling = timed(lambda: states(scm.gelu()), 2)
    bare, _, custom_compiling = timed(lambda: states(scm.custom(bare_gelu, gamma=1.0)), 2)
    exact, points = overlaps(closed), closed.status.size

    curves = list(itertools.product(range(5, 100, 10), range(10)))
    alpha_c = closed.alpha_c.values
    # In turns, so that a change in the machine's speed meets all three alike.
    found, turns = [], []
    for some in np.array_split(curves, 10):
        marks = [time.perf_counter()]
        found += [
            baselines.expert(float(GAMMAS[i]), WIDTHS[j], ALPHAS, alpha_c[i, j]) for i, j in some
        ]
        for g in (scm.gelu(), scm.custom(bare_gelu, gamma=1.0)):
            marks.append(time.perf_counter())
            states(g)
        turns.append(
            np.diff([*marks, time.perf_counter()]) / [len(some) * len(ALPHAS), points, points]
        )
    expert, ours, custom = np.median(turns, axis=0)
    expert_error = max(
        np.abs(x - exact[curve]).max() for x, curve in zip(found, curves, strict=True)
    )
    assert expert_error < 1e-9, expert_error

    # Minimizing βf itself stops working at large K, where its terms cancel.
    cases = list(itertools.product(range(9, 100, 15), range(5), range(100, 1000, 300)))
    found, generic, _ = timed(
        lambda: [baselines.generic(GAMMAS[i], WIDTHS[j], ALPHAS[n]) for i, j, n in cases], 1
    )
    generic /= len(cases)
    errors = [np.abs(x - exact[case]).max() for x, case in zip(found, cases, strict=True)]
    generic_error = f"{max(errors):.2g}, median {np.median(errors):.2g}"

    grid = np.meshgrid(GAMMAS, np.minimum(WIDTHS, 1e7), ALPHAS, indexing="ij")
    arguments = jax.device_put([tuple(exact.reshape(-1, 3).T), *(axis.ravel() for axis in grid)])
    _, floor, floor_compiling = timed(lambda: jax.block_until_ready(baselines.floor(*arguments)))
    floor /= points

    rows = [
        ["scan, closed form", ours, compiling, "", ""],
        [
            "scan, custom",
            custom,
            custom_compiling,
            np.abs(overlaps(bare) - exact).max(),
            f"{custom / ours:.2f} × closed form",
        ],
        ["expert SciPy", expert, "", expert_error, f"{expert / ours:.0f} × closed form"],
        ["generic SciPy", generic, "", generic_error, f"{generic / custom:.0f} × custom"],
        ["floor", floor, floor_compiling, "", f"closed form takes {ours / floor:.1f} ×"],
    ]
    header = ["method", "µs per point", "compile, s", "largest difference in R, S, C", "ratio"]
    print_table(header, [[name, 1e6 * cost, *rest] for name, cost, *rest in rows], digits=3)


def teacher() -> None:
    """The same grid over the teacher's γ, beside the twin whose activation is of the same kind."""
    custom, other = scm.custom(bare_gelu, gamma=1.0), {"varied": "teacher.gamma", "learn": "offset"}
    scans: dict[str, tuple[Callable[[], Any], str]] = {
        "gamma": (lambda: states("gelu"), "gamma"),
        "teacher.gamma": (lambda: states("gelu", teacher="gelu", **other), "gamma"),
        "teacher.gamma, ReLU student": (lambda: states("relu", teacher="gelu", **other), "gamma"),
        "teacher.gamma, ELU student": (lambda: states("elu", teacher="gelu", **other), "gamma"),
        "custom gamma": (lambda: states(custom), "custom gamma"),
        "custom teacher.gamma": (lambda: states(custom, teacher=custom, **other), "custom gamma"),
    }
    # In turns, so that a change in the machine's speed meets all scans alike. The first compiles.
    turns = [[timed(run, 1)[1] for run, _ in scans.values()] for _ in range(3)]
    points = len(GAMMAS) * len(WIDTHS) * len(ALPHAS)
    costs = dict(zip(scans, 1e6 * np.median(turns, axis=0) / points, strict=True))
    rows = [[name, costs[name], costs[name] / costs[twin]] for name, (_, twin) in scans.items()]
    print_table(["varied", "µs per point", "ratio to the twin"], rows, digits=3)


def scaling() -> None:
    grids = {
        "10⁶ points": (GAMMAS, WIDTHS),
        "10⁷ points": (np.geomspace(0.1, 10, 1000), WIDTHS),
        "10⁶ points, K = 2": (GAMMAS, [2] * 10),
        "10⁶ points, K = 10⁶": (GAMMAS, [10**6] * 10),
    }
    states(scm.gelu(), *grids["10⁷ points"])
    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: events.append(event)
    )
    # In turns, so that a change in the machine's speed meets all grids alike.
    costs = np.empty((5, len(grids)))
    for turn, (column, grid) in itertools.product(range(5), enumerate(grids.values())):
        start = time.perf_counter()
        points = states(scm.gelu(), *grid).status.size
        costs[turn, column] = 1e6 * (time.perf_counter() - start) / points
    rows = list(zip(grids, np.median(costs, axis=0), strict=True))
    print_table(["grid", "µs per point", "ratio"], [[*row, row[1] / rows[0][1]] for row in rows], 3)
    print(f"Compilations for these grids: {sum('backend_compile' in event for event in events)}")


def store() -> None:
    with tempfile.TemporaryDirectory() as folder:
        stored = timed(lambda: states(scm.gelu(), store=f"{folder}/scan.zarr", overwrite=True))[1]
    kept = timed(lambda: states(scm.gelu()))[1]
    rows = [["in memory", kept, 1], ["to a store", stored, stored / kept]]
    print_table(["10⁶ points", "s", "ratio"], rows, digits=3)


def _store(count: int) -> None:
    """Runs in a process of its own, and prints that process's peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        states(scm.gelu(), np.geomspace(0.1, 10, count), store=f"{folder}/scan.zarr")
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def memory() -> None:
    environment = {**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    # A child inherits its parent's peak, so a small shell stands between the two.
    shell = ["sh", "-c", '"$@"; exit', "sh", sys.executable, __file__, "--store"]
    peaks = [int(subprocess.check_output([*shell, str(n)], env=environment)) for n in (100, 1000)]
    rows = [
        [name, peak / 1024, peak / peaks[0]]
        for name, peak in zip(["10⁶", "10⁷"], peaks, strict=True)
    ]
    print_table(["points written to a store", "peak memory, MiB", "ratio"], rows, digits=4)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--store"]:
        _store(int(sys.argv[2]))
        sys.exit()
    parts = {part.__name__: part for part in (speed, teacher, scaling, store, memory)}
    print(f"jax {jax.__version__}, {jax.devices()[0].device_kind}, {usable_cores()} cores")
    for name in sys.argv[1:] or parts:
        print()
        parts[name]()
