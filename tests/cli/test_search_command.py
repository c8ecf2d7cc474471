"""gelu-scm search."""

import json

import numpy as np
import pytest

import gelu_scm_jax as scm


@pytest.fixture
def search(command):
    return lambda options: command(f"search {options}")


def test_json_holds_the_reference_minimum_and_the_plot_is_drawn(search, tmp_path):
    code, out, _ = search("GELU -K 4 -M 2 --alpha 30 --starts 5 --json --plot state.png")
    (point,) = json.loads(out)["points"]
    assert (code, point["status"], point["n_starts"]) == (0, "ok", 5)
    assert point["eps_g"] == pytest.approx(0.01264589162, rel=1e-6)
    value = scm.full_free_energy(scm.Committee("gelu", 4, 2), 30, point["R"], point["Q"])
    np.testing.assert_allclose([value, point["free_energy"]], 4.98538971607, rtol=0, atol=1e-8)
    assert (tmp_path / "state.png").read_bytes().startswith(b"\x89PNG")


def test_the_table_runs_from_the_minimum_to_the_unspecialized_saddle(search):
    code, out, _ = search("gelu -K 5 --alpha 8 --starts 2 --saddles")
    rows = [line.replace("|", "").split() for line in out.splitlines() if line.startswith("|")]
    assert code == 0
    assert rows[2][:3] == ["4.646902506", "0.06448998822", "0"]
    assert rows[-1][:3] == ["4.808629312", "0.08835099867", "16"]
    assert "0.6558   0.0826" in out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("gelu -K inf --alpha 3", "K must be finite"),
        ("gelu -K 100 --alpha 3", "at most 3,500"),
        ("gelu -K 2,3 --alpha 3", "single number"),
        ("gelu -K 4 -M 0 --alpha 3", "M must be at least 1"),
        ("gelu -K 4 --alpha 3 --plot missing/state.png", "Cannot write"),
    ],
)
def test_bad_input_exits_with_one_line(search, options, cause):
    code, out, err = search(options)
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert cause in err
