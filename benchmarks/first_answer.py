"""Whole processes, from their start to a first answer, in multiples of `import jax`.

python benchmarks/first_answer.py [part of a job's name ...]      (by default all)
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from gelu_scm_jax.cli.output import print_table
from gelu_scm_jax.support.cache import VARIABLE

ROUNDS = 5
GRID = "scm.scan('gelu', {'gamma': np.geomspace(0.1, 10, 100)}, progress=False, "
JOBS = {
    "transition, GELU": "float(scm.transition(scm.Committee(scm.gelu(), 5)).alpha_c)",
    "transition, a table of 10⁴ points": (
        "x = np.linspace(-8, 8, 10**4)\n"
        "float(scm.transition(scm.Committee(scm.tabulated(x, x / (1 + np.exp(-x))), 5)).alpha_c)"
    ),
    "learning_curve, mish, 150 α": (
        "scm.learning_curve(scm.Committee(jax.nn.mish, 5), np.linspace(1, 30, 150))"
    ),
    "scan, 300 transitions": GRID + "K=[2, 5, np.inf])",
    "grad of α_c in γ": (
        "float(jax.grad(lambda x: scm.transition(scm.Committee(scm.gelu(x), 5)).alpha_c)(1.0))"
    ),
    "scan, 10⁶ states": (
        GRID + "K=[2, 3, 4, 5, 10, 30, 100, 1e4, 1e6, np.inf], alpha=np.linspace(1, 40, 1000))"
    ),
    "gelu-scm figures": "from gelu_scm_jax.cli import main; main(['figures'])",
}
# Some versions of ml_dtypes take longer to import than the rest of jax, which would flatter every
# ratio. Each process times that import, and it is taken off both clocks.
PRELUDE = """
import time, numpy as np
start = time.perf_counter()
import ml_dtypes
print(time.perf_counter() - start, flush=True)
import jax
"""


def seconds(code: str, folder: str) -> float:
    environment = {**os.environ, VARIABLE: folder, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    start = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-c", PRELUDE + code], env=environment, cwd=folder, stderr=subprocess.PIPE
    )
    return time.perf_counter() - start - float(printed.split()[0])


def one_round(job: str) -> list[float]:
    """The unit is timed beside each run, so that a change in the machine's speed meets both."""
    code = f"import gelu_scm_jax as scm\n{job}"
    with tempfile.TemporaryDirectory() as folder:
        before, empty, between, again, after = (seconds(c, folder) for c in ("", code) * 2 + ("",))
    unit = float(np.median([before, between, after]))
    return [unit, empty, again, empty / unit, again / unit]


if __name__ == "__main__":
    names = [name for name in JOBS if any(part in name for part in sys.argv[1:] or [""])]
    rows = [[n, *np.median([one_round(JOBS[n]) for _ in range(ROUNDS)], axis=0)] for n in names]
    header = ["job", "import jax, s", "empty cache, s", "again, s", "empty cache", "again"]
    print_table(header, rows, digits=3)
