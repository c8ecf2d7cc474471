"""Teachers, students and models: their checks, and their way through JAX and through files."""

import dataclasses
import math
import pickle

import jax
import numpy as np
import pytest
import xarray as xr

import gelu_scm_jax as scm
from gelu_scm_jax.results.provenance import attributes
from gelu_scm_jax.theory.attributes import model_attributes, model_from_attributes
from gelu_scm_jax.theory.scope import fits_ansatz, is_plain

T = [[0.5, 0.2], [0.2, 1 / 3]]
WHOLE = scm.Committee(
    scm.gelu(math.pi),
    3,
    noise_variance=0.1,
    teacher=scm.Teacher("swish", T, [1 / 7, -0.6], 0.1),
    output_weights=[0.1, 0.2, 1 / 3],
    learn=("offset", "biases"),
    prior_variance=2 / 3,
)


def assert_same(model, other):
    (leaves, structure), (others, other_structure) = map(jax.tree.flatten, (model, other))
    assert structure == other_structure
    assert all(map(np.array_equal, leaves, others))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: scm.Teacher(overlaps=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: scm.Teacher(overlaps=np.full((3, 3), 0.1)), "positive definite"),
        (lambda: scm.Teacher(overlaps=[[1, 0.2], [0, 1]]), "symmetric"),
        (lambda: scm.Teacher(overlaps=[1, 2]), "square matrix"),
        (lambda: scm.Teacher(overlaps=T, biases=[1, 2, 3]), "each of 2 units"),
        (lambda: scm.Teacher(output_weights=[1, 2], biases=[1]), "each of 2 units"),
        (lambda: scm.Teacher(output_weights=[[1, 2]]), "shape"),
        (lambda: scm.Teacher(biases=[]), "shape"),
        (lambda: scm.Teacher(biases=[1, np.nan]), "a number"),
        (lambda: scm.Committee("gelu", 2, 3, teacher=scm.Teacher(overlaps=T)), "not M = 3"),
        (lambda: scm.Committee("gelu", 3, output_weights=[1, 2]), "each of 3 units"),
        (lambda: scm.Committee("gelu", 3, learn="bias"), "did you mean 'biases'"),
        (lambda: scm.Committee("gelu", 3, learn=True), "learn must list"),
        (lambda: scm.Committee("gelu", 3, prior_variance=0), "positive"),
        (lambda: scm.Committee("gelu", 3, prior_variance=math.inf), "finite"),
        (lambda: scm.Student(np.zeros((2, 3)), np.eye(3)), "K × K"),
        (lambda: scm.Student(np.zeros((2, 3)), [[1, 2], [2, 1]]), "semidefinite"),
        (lambda: scm.Student(np.zeros((2, 3)), np.eye(2), biases=[1, 2, 3]), "each of 2 units"),
        (lambda: scm.Student(np.zeros((2, 3)), np.eye(2), offset=[1, 2]), "single number"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(scm.InputError, match=message):
        make()


@pytest.mark.parametrize(
    "names", ["Offset, OUTPUT_WEIGHTS", "output weights offset", ["offset", "Output-Weights"] * 2]
)
def test_learn_is_read_as_people_write_it(names):
    assert scm.Committee("gelu", 2, learn=names).learn == ("output_weights", "offset")


def test_arrays_are_copied_and_fix_the_width():
    overlaps = np.array(T)
    model = scm.Committee("gelu", 5, teacher=scm.Teacher(overlaps=overlaps))
    overlaps[0, 0] = -1
    assert (model.M, model.teacher.overlaps.tolist()) == (2, T)


def test_models_survive_jax_pickle_and_replace():
    for same in (jax.jit(lambda m: m)(WHOLE), pickle.loads(pickle.dumps(WHOLE))):
        assert_same(same, WHOLE)
    assert_same(dataclasses.replace(WHOLE), WHOLE)
    assert dataclasses.replace(WHOLE, teacher="relu").teacher.g.spec == "relu"
    slope = jax.grad(lambda m: m.prior_variance * m.teacher.overlaps[0, 1])(WHOLE)
    assert (slope.prior_variance, slope.teacher.overlaps[0, 1]) == (0.2, 2 / 3)


def test_repr_shows_what_was_given():
    assert repr(scm.Committee("relu", 2)) == "Committee('relu', K=2)"
    model = scm.Committee("relu", 3, teacher=scm.Teacher("erf", biases=[1, 2]), learn="offset")
    assert repr(model) == (
        "Committee('relu', K=3, M=2, teacher=Teacher(g='erf', biases=[1, 2]), learn=('offset',))"
    )


@pytest.mark.parametrize("suffix", [".nc", ".zarr", ".csv"])
def test_saved_results_carry_the_whole_model(tmp_path, suffix):
    single = scm.Committee("relu", 1, teacher=scm.Teacher(None, [[0.1]], [0.3]), learn="biases")
    for index, model in enumerate((WHOLE, single, scm.Committee("erf", math.inf, beta=2))):
        saved = attributes("search", **model_attributes(model))
        scm.save(
            xr.Dataset({"x": ("a", [1.0])}, attrs=saved), path := tmp_path / f"{index}{suffix}"
        )
        assert_same(model_from_attributes(scm.load(path).attrs), model)


def test_a_saved_teacher_is_never_imported():
    saved = model_attributes(WHOLE) | {"teacher_activation": "jax.nn.relu"}
    with pytest.raises(scm.InputError, match="not built in"):
        model_from_attributes(saved)


def test_defaults_that_are_spelled_out_are_still_plain():
    teacher = scm.Teacher("gelu", np.eye(3), [3**-0.5] * 3, 0)
    assert is_plain(scm.Committee("gelu", 2, teacher=teacher, output_weights=3**0.5 / 2))
    other = scm.Committee("gelu", 3, teacher="gelu:gamma=2", learn="offset")
    assert fits_ansatz(other)
    assert not is_plain(other)
    assert not fits_ansatz(dataclasses.replace(other, M=2))


@pytest.mark.parametrize(
    "part",
    [
        {"teacher": scm.Teacher(overlaps=T)},
        {"teacher": scm.Teacher(output_weights=1)},
        {"teacher": scm.Teacher(biases=[0, 1])},
        {"output_weights": 1},
        {"learn": "output_weights"},
        {"learn": "biases"},
        {"prior_variance": 1},
    ],
)
def test_the_ansatz_refuses_what_it_does_not_cover(part):
    model = scm.Committee("gelu", 2, **part)
    for call in (scm.solve, scm.stability, scm.alpha_of_delta, scm.free_energy_profile):
        with pytest.raises(scm.InputError, match="use search"):
            call(model, 0.5)
    for call in (scm.transition, lambda m: scm.generalization_error(m, 0.1, 0.1, 0.1)):
        with pytest.raises(scm.InputError, match="use search"):
            call(model)
