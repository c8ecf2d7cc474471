"""Wrote the files beside it, with the package at commit af147c3: python make.py"""

import json
import math
from pathlib import Path

import numpy as np
import xarray as xr

import gelu_scm_jax as scm
from gelu_scm_jax import networks


def results():
    rng = np.random.default_rng(0)
    data = {
        f"{name}_{part}": rng.random((count, 4)) if name == "x" else rng.integers(2, size=count)
        for part, count in [("train", 60), ("test", 20)]
        for name in "xy"
    }
    short = {"chains": 2, "warmup": 10, "draws": 20}
    training = {"widths": [3], "dropout": 0, "rates": 1e-3, "epochs": 2, "seeds": 1}
    flat = networks.flat_minima("committee", activations="gelu", seeds=1, epochs=2)
    return {
        "learning_curve": scm.learning_curve(scm.Committee("erf", math.inf), [10, 65]),
        "mismatched_curve": scm.learning_curve(scm.Committee("gelu", 2, 1), [3]),
        "transition_scan": scm.scan("gelu", {"gamma": [2, 1]}, K=[1, 5, math.inf]),
        "state_scan": scm.scan("gelu", {"gamma": [2, 1]}, K=[5, math.inf], alpha=[4, 8]),
        "simulation": scm.simulate(scm.Committee("gelu", 2), [9], 10, key=0, **short).isel(
            draw=slice(2)
        ),
        "training": networks.train("mnist-classifier", data, activations="gelu", **training),
        "flat_minima": flat.isel(weight=slice(2)),
    }


if __name__ == "__main__":
    import shutil
    import tempfile

    here, contents = Path(__file__).parent, {}
    with tempfile.TemporaryDirectory() as folder:
        for kind, result in results().items():
            for suffix in (".nc", ".csv", ".zarr"):
                scm.save(result, Path(folder, kind + suffix))
            contents[kind] = xr.Dataset.to_dict(result)
        scm.scan(
            "gelu", {"gamma": [2, 1]}, K=[1, 5], alpha=[4, 8], store=Path(folder, "store.zarr")
        )
        Path(folder, "contents.json").write_text(json.dumps(contents, default=np.ndarray.tolist))
        # One archive, since the stores are hundreds of small files.
        shutil.make_archive(here / "files", "gztar", folder)
