"""The search beside a loop of SciPy's L-BFGS-B, with free norms, and its memory at K = M = 32.

python benchmarks/search.py [--starts 256] [--repeats 3] [--skip-memory | --only-norms]
"""

import argparse
import json
import os
import platform
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

# The process that measures memory has to share a GPU with this one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Threads only slow L-BFGS-B's small matrices down, which would flatter the search.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import jax
import numpy as np
from scipy.optimize import minimize

import gelu_scm_jax as scm
from gelu_scm_jax.solvers.general.catalog import Catalog
from gelu_scm_jax.solvers.general.inputs import checked_surface, generator
from gelu_scm_jax.solvers.general.polish import polish
from gelu_scm_jax.solvers.general.starts import random_starts
from gelu_scm_jax.solvers.general.surface import (
    GRADIENT_TOLERANCE,
    Evaluation,
    Surface,
    evaluate,
    free_objective,
)

ALPHA, WIDTH, LARGE_WIDTH, SEED = 12.0, 8, 32, 0


def timed(run: Callable[[], Any], repeats: int = 1) -> tuple[Any, float, float]:
    """The result, and the median wall and CPU seconds."""
    seconds = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        result = run()
        seconds.append((time.perf_counter() - wall, time.process_time() - cpu))
    return result, *np.median(seconds, axis=0)


def scipy_loop(surface: Surface, function: Callable[..., Any], starts: Any) -> list[Evaluation]:
    def value_and_grad(free: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = function(free)
        return float(value), np.asarray(gradient)

    options = {"ftol": 0.0, "gtol": GRADIENT_TOLERANCE, "maxiter": 4000}
    ends = [
        minimize(value_and_grad, x, jac=True, method="L-BFGS-B", options=options) for x in starts
    ]
    return [evaluate(surface, surface.to_vector(end.x)) for end in ends]


def polish_and_merge(surface: Surface, ends: list[Evaluation]) -> tuple[Catalog, list[Evaluation]]:
    """L-BFGS-B stops where rounding hides the decrease of βf, so it gets the search's polish."""
    catalog = Catalog(surface, generator(SEED))
    points = [point for end in ends if (point := polish(surface, end, downhill=True))]
    for point in points:
        catalog.entry(point)
    return catalog, points


def compare(count: int, repeats: int) -> None:
    model = scm.Committee(scm.gelu(), WIDTH)
    surface = checked_surface(model, "search").at(ALPHA)
    search = partial(scm.search, model, ALPHA, SEED, starts=count, progress=False)
    _, first, _ = timed(search)
    minima, wall, cpu = timed(search, repeats)

    starts = random_starts(generator(SEED), count, surface)
    objective = partial(free_objective, problem=surface.problem, alpha=ALPHA, layout=surface.layout)
    function = jax.jit(jax.value_and_grad(lambda free: objective(free)[0]))
    _, compiling, _ = timed(lambda: jax.block_until_ready(function(starts[0])))
    ends, loop_wall, loop_cpu = timed(lambda: scipy_loop(surface, function, starts), repeats)
    (catalog, points), *after = timed(lambda: polish_and_merge(surface, ends), repeats)

    def row(name: str, compiling: float, wall: float, cpu: float, found: list[Any]) -> None:
        gradient = max(p.gradient_norm if found is minima else p.steepness for p in found)
        print(f"| {name} | {compiling:.1f} | {wall:.2f} | {cpu:.2f} | {gradient:.1e} |")

    print(f"GELU, K = M = {WIDTH}, alpha = {ALPHA:g}, {count} starts, median of {repeats}\n")
    print("| Method | Compile (s) | Wall (s) | CPU (s) | Largest gradient |\n|---|---|---|---|---|")
    row("search", first - wall, wall, cpu, minima)
    row("L-BFGS-B", compiling, loop_wall, loop_cpu, ends)
    row("L-BFGS-B and polish", compiling, loop_wall + after[0], loop_cpu + after[1], points)
    print(
        f"\nThe search is {(loop_wall + after[0]) / wall:.1f} times as fast to the same accuracy, "
        f"and {loop_wall / wall:.1f} times as fast as L-BFGS-B alone."
    )
    print(
        f"Lowest free energy: {minima[0].free_energy:.12f} of {len(minima)} minima, and with SciPy "
        f"{catalog.by_free_energy()[0].point.value:.12f} of {len(catalog.entries)}."
    )


def free_norms(count: int, repeats: int) -> None:
    """The repeats take turns, so that a change in the machine's load meets all models alike."""
    written_out = scm.custom(lambda x: x * jax.scipy.special.ndtr(x))
    cases = {
        "GELU, unit norms": (scm.Committee("gelu", WIDTH), 1),
        "GELU, free norms": (scm.Committee("gelu", WIDTH, prior_variance=1.0), 3),
        "custom GELU, free norms": (scm.Committee(written_out, WIDTH, prior_variance=1.0), 10),
    }
    searches = [
        partial(scm.search, model, ALPHA, SEED, starts=count, progress=False)
        for model, _ in cases.values()
    ]
    firsts = [timed(search) for search in searches]
    seconds = np.median([[timed(s)[1:] for s in searches] for _ in range(repeats)], axis=0)
    print(f"\nK = M = {WIDTH}, alpha = {ALPHA:g}, {count} starts, median of {repeats}\n")
    print("| Model | First call (s) | Wall (s) | CPU (s) | Wall ratio | CPU ratio | Target | βf |")
    print("|---" * 8 + "|")
    for name, (minima, first, _), own in zip(cases, firsts, seconds, strict=True):
        times = " | ".join(f"{value:.2f}" for value in (first, *own, *own / seconds[0]))
        print(f"| {name} | {times} | {cases[name][1]} | {minima[0].free_energy:.10f} |")


def large_search() -> None:
    model = scm.Committee(scm.gelu(), LARGE_WIDTH)
    minima, wall, _ = timed(lambda: scm.search(model, ALPHA, SEED, progress=False))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    report = {
        "seconds_with_compilation": round(wall, 1),
        "peak_host_GiB": round(peak / 2 ** (30 if sys.platform == "darwin" else 20), 2),
        "minima": len(minima),
        "starts_converged": sum(point.n_starts for point in minima),
        "lowest_free_energy": minima[0].free_energy,
    }
    if statistics := jax.devices()[0].memory_stats():
        report["peak_device_GiB"] = round(statistics["peak_bytes_in_use"] / 2**30, 2)
    print(f"\nK = M = {LARGE_WIDTH}, 64 starts: {json.dumps(report)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--starts", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--skip-memory", action="store_true", help="leave out K = M = 32")
    parser.add_argument("--only-memory", action="store_true", help="run K = M = 32 alone")
    parser.add_argument("--only-norms", action="store_true", help="time free norms alone")
    arguments = parser.parse_args()
    if arguments.only_memory:
        large_search()
        return
    device = jax.devices()[0].device_kind
    print(f"{device}, {os.cpu_count()} cores, {platform.machine()}, jax {jax.__version__}")
    if not arguments.only_norms:
        compare(arguments.starts, arguments.repeats)
    free_norms(arguments.starts, arguments.repeats)
    if not (arguments.skip_memory or arguments.only_norms):
        # A process of its own, so that the peak is this search's alone.
        sys.stdout.flush()
        subprocess.run([sys.executable, __file__, "--only-memory"], check=True)


if __name__ == "__main__":
    main()
