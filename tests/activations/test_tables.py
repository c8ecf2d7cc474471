import gzip
import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from quadrature import reference_kernel
from scipy.interpolate import CubicSpline

import gelu_scm_jax as scm
from gelu_scm_jax.activations.specs import builtin_activation

C = np.array([-1, -1 + 1e-9, -0.999, -0.95, 0, 0.5, 0.95, 0.9999, 1 - 1e-7, 1 - 1e-9, 1])


def silu(x):
    return x / (1 + np.exp(-x))


@pytest.mark.parametrize("kind", ["linear", " Cubic"])
def test_a_table_interpolates_in_any_order_and_goes_on_straight(kind):
    x = np.array([0.5, -2, 3, 0, 1.5])
    g, knots = scm.tabulated(x.tolist(), silu(x), kind), np.sort(x)
    spline, inside = CubicSpline(knots, silu(knots)), np.linspace(-2, 3, 31)
    expected = np.interp(inside, knots, silu(knots)) if kind == "linear" else spline(inside)
    slope = (silu(3) - silu(1.5)) / 1.5 if kind == "linear" else spline(3, 1)
    np.testing.assert_allclose(g(inside), expected, rtol=0, atol=1e-14)
    np.testing.assert_allclose(g([4, 10]), silu(3) + slope * np.array([1, 7]), rtol=1e-14, atol=0)


@pytest.mark.parametrize("count", [11, 10_001])
def test_a_table_of_a_relu_has_its_kernel_up_to_the_ends(count):
    x = np.linspace(-5, 5, count)
    g = scm.tabulated(x, np.maximum(x, 0), "linear")
    np.testing.assert_allclose(scm.kernel(g, C), scm.kernel("relu", C), rtol=0, atol=1e-13)


@pytest.mark.parametrize("kind", ["linear", "cubic"])
def test_a_noisy_table_agrees_with_plain_quadrature(kind):
    random = np.random.default_rng(3)
    x = np.linspace(-4, 4, 60) + random.uniform(-0.04, 0.04, 60)
    g = scm.tabulated(x, silu(x) + 0.02 * random.normal(size=60), kind)
    c = [-0.97, 0.6, 0.97, 1]
    expected = [reference_kernel(g.formula.fn, x, each) for each in c]
    np.testing.assert_allclose(scm.kernel(g, c), expected, rtol=0, atol=1e-11)


def test_a_fine_table_has_the_transition_of_its_function():
    x = np.linspace(-12, 12, 10_000)
    ours, exact = (
        scm.transition(scm.Committee(g, 5)) for g in (scm.tabulated(x, silu(x)), "swish")
    )
    assert (ours.status, ours.order) == (scm.Status.OK, exact.order)
    np.testing.assert_allclose(ours.alpha_c, exact.alpha_c, rtol=1e-9, atol=0)


def test_a_user_s_own_interpolation_needs_no_declared_kinks():
    x = np.linspace(-5, 5, 101)
    onset = scm.transition(scm.Committee(lambda z: jnp.interp(z, x, silu(x)), math.inf))
    assert onset.status == scm.Status.OK
    np.testing.assert_allclose(onset.alpha_d, 8.131191, rtol=0, atol=1e-6)
    x = np.linspace(-5, 5, 1000)
    flat = scm.tabulated([-6, *x, 6], silu(np.array([-5, *x, 5])), "linear")
    own = scm.kernel(lambda z: jnp.interp(z, x, silu(x)), C)
    np.testing.assert_allclose(own, scm.kernel(flat, C), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda z: silu(np.float32(z)), "float32 precision"),
        (lambda z: np.interp(z, np.arange(-99, 99) / 20, np.arange(198) % 2) + (z > 2), "x = 2"),
    ],
)
def test_noise_and_a_step_among_many_kinks_are_named(function, message):
    with pytest.raises(scm.InputError, match=message):
        scm.transition(scm.Committee(function, math.inf))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([0, 1, 1, 2], [0, 1, 2, 3], "x = 1 is repeated"),
        ([0, 1, 2, 3], [0, np.nan, 2, 3], "y of a table must be a number"),
        ([0, 1, 2], [0, 1, 2], "at least 4 points"),
        ([0, 1, 2, 3], [0, 1, 2], "one length"),
        (np.arange(30_000), np.arange(30_000), "20,000 points"),
    ],
)
def test_bad_points_are_refused(x, y, message):
    with pytest.raises(scm.InputError, match=message):
        scm.tabulated(x, y)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "-1,0\n0.5,0.25\n2,4"),
        (
            "my table.CSV",
            "\ufeffRun 3;;\r\n;;\r\nx;g(x);\r\n2;4;\r\n-1;0;\r\n0,5;2,5E-01;\r\n;;\r\n",
        ),
        ("a.csv.gz", '"x","y"\n"−1","0"\n"0,5","0,25"\n"2","4"\n'),
        ("a.tsv", "Y\tX\n0\t-1\n0.25\t0.5\n4\t2\n"),
        ("a.txt", "# x y\n -1.0e+00   0\n 5e-1\t 0.25 # twice\n+2 4.\n"),
    ],
)
def test_a_file_is_read_as_people_save_it(tmp_path, name, text):
    data = text.encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    g = scm.activation(f"{tmp_path / name} : Kind=linear")
    np.testing.assert_array_equal(scm.activation(g.spec)([-1, 0.5, 2]), [0, 0.25, 4])
    with pytest.raises(scm.InputError):
        builtin_activation(g.spec)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n0,#N/A\n1,1\n2,2", "row 2 must hold two finite numbers"),
        ("0,0\n1,\n2,2", "row 2"),
        ("0,0,0\n1,1,1", "row 1"),
        ("1;1,500\n2;2,250", "comma in 1,500"),
        ("x,y\n", "no rows of two numbers"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_place(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(scm.InputError, match=message):
        scm.activation(tmp_path / "a.csv")


def test_the_command_line_reads_a_table(command):
    assert "No such file" in command("transition relu.csv -K inf")[2]
    np.savetxt("relu.csv", [[-1, 0], [0, 0], [1, 1]], delimiter=",")
    fields = json.loads(command("transition relu.csv:kind=linear -K inf --json")[1])
    assert fields["alpha_d"] == pytest.approx(2 * math.pi, rel=1e-10, abs=0)


@pytest.mark.parametrize("first", ["n/a,-0.2", "#DIV/0!,-0.2", "(2.5),(0.2)", "2.5-,0.2-"])
def test_a_bad_first_row_does_not_pass_for_a_header(tmp_path, first):
    path = tmp_path / "table.csv"
    path.write_text(f"x,y\n{first}\n0,0\n1,1\n2,3\n3,4\n")
    with pytest.raises(scm.InputError, match="row 2 must hold two finite numbers"):
        scm.activation(str(path))


def test_numbered_columns_are_not_taken_for_a_point(tmp_path):
    (path := tmp_path / "pandas.csv").write_text("0,1\n-1.0,0.0\n0.5,0.5\n1.0,1.0\n2.0,2.0\n")
    with pytest.raises(scm.InputError, match="unclear whether row 1 is a header"):
        scm.activation(str(path))


def test_dashes_comments_and_swapped_columns_are_understood(tmp_path):
    (path := tmp_path / "pasted.csv").write_text(
        "g(x),x\n4,\u20132\n1,-1\n1,1\n4,2\n#end\n", "utf-8"
    )
    assert scm.activation(str(path))(-1.5) == pytest.approx(2.25, rel=1e-14, abs=0)


def test_a_masked_point_is_refused():
    with pytest.raises(scm.InputError, match="must be a number"):
        scm.tabulated(range(5), np.ma.masked_equal([0, 1, -999, 3, 4], -999))


@pytest.mark.parametrize("count", [11, 101])
def test_points_on_a_line_never_specialize(count):
    x = np.linspace(-5, 5, count)
    onset = scm.transition(scm.Committee(scm.tabulated(x, 0.3 * x + 1), 5))
    assert (onset.order, onset.status) == (scm.Order.NONE, scm.Status.OK)


def test_many_undeclared_kinks_under_a_trace_give_no_number():
    x = np.linspace(-5, 5, 101)
    g = scm.custom(lambda z, a: a * jnp.interp(z, x, x / (1 + np.exp(-x))), a=1.0)
    assert np.isnan(jax.jit(scm.kernel)(g, 0.5))
