import json

import numpy as np
import pytest

import gelu_scm_jax as scm
from gelu_scm_jax.cli.models import _parts
from gelu_scm_jax.theory.attributes import model_from_attributes

T = [[0.5, -0.2], [-0.2, 2.0]]
FILES = {
    "T.csv": "0.5,-0.2\n-0.2,2\n",
    "T.TXT": "# saved by numpy\n5.0e-01 -2.0e-01\n-2.0e-01 2.0e+00\n",
    "excel.csv": "\ufefffirst;second\r\n0,5;-0,2\r\n-0,2;2\r\n",
    "column.csv": "u\n1\n-0.6\n",
    "ragged.csv": "1,0\n0\n",
    "teacher.toml": f'Activation = "ReLU"\noverlaps = {T}\nweights = [1, -0.6]\nbiases = 0.3\n',
    "teacher.json": json.dumps({"g": "relu", "T": T, "teacher_weights": [1, -0.6], "biases": 0.3}),
    "imports.json": '{"activation": "neighbor.f"}',
    "typo.json": '{"bias": 1}',
    "twice.json": '{"T": [1], "overlaps": [2]}',
    "list.json": "[1, 2]",
    "cut.json": '{"biases": [1,',
    "neighbor.py": "open('imported', 'w')",
}


@pytest.fixture(autouse=True)
def files(command, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-0.2;-0.2,2",
        " [[0.5, -0.2], [-0.2, 2]] ",
        "[.5 −0.2; −0.2 2E0]",
        "[[ 0.5 -0.2]\n [-0.2  2. ]]",
        "T.csv",
        "T.TXT",
        "excel.csv",
    ],
)
def test_overlaps_are_read_as_people_write_them(text):
    assert _parts(teacher_overlaps=text)["teacher"].overlaps.tolist() == T


def test_one_row_of_overlaps_is_a_graded_teacher():
    assert _parts(teacher_overlaps="0.5,2")["teacher"].overlaps.tolist() == [[0.5, 0], [0, 2]]


@pytest.mark.parametrize("name", ["teacher.toml", "teacher.json"])
def test_a_file_and_the_options_give_one_teacher(name):
    wanted = repr(scm.Teacher("relu", T, [1, -0.6], 0.3))
    assert repr(_parts(name)["teacher"]) == repr(_parts(teacher_file=name)["teacher"]) == wanted
    assert repr(_parts("relu", "T.csv", "column.csv", "0.3")["teacher"]) == wanted
    changed = _parts("erf", teacher_biases="1,2", teacher_file=name)["teacher"]
    assert repr(changed) == repr(scm.Teacher("erf", T, [1, -0.6], [1, 2]))


def test_search_learns_output_weights_and_saves_the_whole_model(command):
    code, out, err = command(
        "search gelu -K 2 --alpha 40 --teacher-weights 1,-0.6 --learn Output-Weights --starts 8 "
        "--json --out found.nc --plot found.png"
    )
    assert code == 0, err
    lowest = json.loads(out)["points"][0]
    # From tests/reference/general.json.
    assert lowest["free_energy"] == pytest.approx(3.8874451956, rel=0, abs=1e-9)
    assert sorted(np.sign(lowest["output_weights"])) == [-1, 1]
    model = scm.Committee(
        "gelu", 2, teacher=scm.Teacher(output_weights=[1, -0.6]), learn="output_weights"
    )
    assert repr(model_from_attributes(scm.load("found.nc").attrs)) == repr(model)


def test_a_curve_takes_free_norms(command):
    code, out, _ = command("curve gelu -K 3 --alpha 20 --prior-variance 1 --json")
    fields = json.loads(out)
    assert (code, fields["prior_variance"]) == (0, 1)
    assert fields["free_energy"][0][0] == pytest.approx(5.8377685543, rel=0, abs=1e-9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--teacher-overlaps 1,2;2,1", "positive definite"),
        ("--teacher-overlaps 1,0;0", "rows of one length"),
        ("--teacher-overlaps ragged.csv", "row 2 must hold 2"),
        ("--teacher-overlaps missing.csv", "No such file"),
        ("--teacher-weights 1,,2", "Cannot read --teacher-weights"),
        ("--teacher-weights 1,x", "real number"),
        ("--teacher-weights 1,2,3 -M 2", "for 3 units"),
        ("--teacher-weights 1,2,3 --teacher-biases 1,2", "each of 3 units"),
        ("--output-weights 1,2,3", "each of 2 units"),
        ("--learn bias", "did you mean 'biases'"),
        ("--prior-variance 0", "positive"),
        ("--teacher imports.json", "give any other with --teacher"),
        ("--teacher typo.json", "did you mean 'biases'"),
        ("--teacher twice.json", "overlaps twice"),
        ("--teacher list.json", "must name the teacher's parts"),
        ("--teacher cut.json", "Cannot read the teacher"),
        ("--teacher-file T.csv", ".json or .toml"),
    ],
)
def test_a_bad_model_is_refused_in_one_line(command, tmp_path, options, cause):
    code, out, err = command(f"search gelu -K 2 --alpha 5 {options}")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert not (tmp_path / "imported").exists()


def test_transition_names_the_call_that_takes_free_norms(command):
    code, _, err = command("transition gelu -K 3 --prior-variance 1")
    assert code == 2
    assert "free norms; use search" in err
