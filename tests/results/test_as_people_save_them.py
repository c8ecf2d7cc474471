import gzip
import math

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gelu_scm_jax as scm
from gelu_scm_jax.plots.results import figure_of


@pytest.fixture(scope="module")
def curve():
    return scm.learning_curve(scm.Committee("erf", math.inf), [65, 10, 80.5])


@pytest.fixture(scope="module")
def states():
    return scm.scan("gelu", {"gamma": [1, 2, 3]}, K=[2, 5], alpha=[4, 8, 12])


@pytest.fixture
def path(curve, tmp_path):
    scm.save(curve, tmp_path / "a.csv")
    return tmp_path / "a.csv"


def whole_numbers_as_floats(table):
    return table.astype({"n_transitions": float, "row_number": float, "stable": float})


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (None, {}),
        (None, {"index": True, "na_rep": "NA"}),
        (None, {"sep": ";", "decimal": ","}),
        (None, {"sep": "\t", "encoding": "utf-8-sig", "lineterminator": "\r\n"}),
        (None, {"quoting": 1, "decimal": ","}),
        (lambda table: table.rename(columns=str.upper), {}),
        (lambda table: table.sort_values("eps_g"), {}),
        (lambda table: table.iloc[::-1, ::-1], {}),
        (whole_numbers_as_floats, {}),
    ],
)
def test_a_csv_that_went_through_pandas_is_the_same_dataset(curve, path, change, options):
    table = pd.read_csv(path, float_precision="round_trip")
    (change or pd.DataFrame)(table).to_csv(path, **{"index": False, **options})
    xr.testing.assert_equal(found := scm.load(path), curve)
    assert all(found[name].dtype == curve[name].dtype for name in curve)


def test_fewer_digits_and_gzip(curve, path):
    pd.read_csv(path).to_csv(path, float_format="%.6g", index=False)
    (zipped := path.with_suffix(".csv.gz")).write_bytes(gzip.compress(path.read_bytes()))
    xr.testing.assert_allclose(scm.load(zipped), curve, rtol=5e-6, atol=0)


@pytest.mark.parametrize(
    ("column", "text", "cause"),
    [
        ("eps_g", "1,234", "decimal mark.*'1,234' in row 4, column eps_g"),
        ("eps_g", "#VALUE!", "'#VALUE!' in row 4, column eps_g is not a number"),
        ("status", "1.5", "'1.5' in row 4, column status is not a whole number"),
        ("stable", "", "row 4, column stable is not true or false"),
        ("alpha_c", "70", "alpha_c was edited"),
    ],
)
def test_a_cell_that_cannot_be_read_is_named(path, column, text, cause):
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    table.loc[2, column] = text
    table.to_csv(path, index=False)
    with pytest.raises(scm.InputError, match=cause):
        scm.load(path)


def test_no_cut_of_a_csv_changes_a_number(states, tmp_path):
    scm.save(result := states[["eps_g"]], path := tmp_path / "a.csv")
    text = path.read_text()
    for length in [*range(0, len(text) - 40, 37), *range(len(text) - 40, len(text) - 2)]:
        path.write_text(text[:length])
        with pytest.raises(scm.InputError):
            scm.load(path)
    path.write_text(text[:-2])
    xr.testing.assert_equal(scm.load(path), result)


CHANGES = {
    "joined": lambda r: xr.concat([r, r], pd.Index(["a", "b$b"], name="g")),
    "masked": lambda r: r.where(r.delta > 0.1),
    "masked and dropped": lambda r: r.where(r.delta > 0.1, drop=True),
    "transposed": lambda r: r.transpose(),
    "selected": lambda r: r.isel({dim: 0 for dim in r.dims if dim == "K"}),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ["curve", "states"])
def test_what_xarray_made_saves_loads_and_plots(request, tmp_path, kind, change):
    result = CHANGES[change](request.getfixturevalue(kind))
    for suffix in (".nc", ".csv", ".zarr"):
        scm.save(result, tmp_path / f"a::b{suffix}")
        found = scm.load(tmp_path / f"a::b{suffix}")
        assert set(found.variables) == set(result.variables)
        for name, variable in result.variables.items():
            assert found[name].dims == variable.dims
            np.testing.assert_array_equal(found[name], variable.values.astype(found[name].dtype))
    for drawn in (result, found):
        (figure := figure_of(drawn)).draw_without_rendering()
        assert figure.axes[0].lines


def test_a_transposed_result_is_drawn_as_it_was(curve, states):
    def lines(result):
        return [line.get_xydata() for ax in figure_of(result).axes for line in ax.lines]

    for result in (curve, states, states.isel(alpha=[0])):
        np.testing.assert_equal(lines(result.transpose()), lines(result))


@pytest.mark.parametrize("suffix", [".nc", ".csv", ".zarr"])
def test_codes_and_their_meanings_have_one_type(states, tmp_path, suffix):
    scm.save(states, tmp_path / f"a{suffix}")
    for status in (states.status, scm.load(tmp_path / f"a{suffix}").status):
        assert status.attrs["flag_values"].dtype == status.dtype == np.int8


def test_a_search_is_saved_and_redrawn(command, tmp_path):
    points = scm.search(scm.Committee("gelu", 4, 2), 30, starts=4, keep_path=True)
    for suffix in (".nc", ".csv", ".zarr"):
        scm.save(points, f"a{suffix}")
        found = scm.load(f"a{suffix}")
        np.testing.assert_array_equal(found.Q, [point.Q for point in points])
        np.testing.assert_array_equal(found.path_eps_g[0], points[0].path.eps_g)
        assert (found.attrs["alpha"], found.attrs["M"]) == (30, "2")
    assert command("search gelu -K 4 -M 2 --alpha 30 --starts 4 --out b.csv")[0] == 0
    assert scm.load("b.csv").free_energy[0] == pytest.approx(4.98538971607, rel=0, abs=1e-8)
    assert command("plot b.csv")[0] == 0
    assert (tmp_path / "b.png").exists()


def test_no_picture_gives_the_first_ones_name_to_a_joined_result(curve):
    relu = scm.learning_curve(scm.Committee("relu", 2), curve.alpha.values)
    joined = xr.concat([curve, relu], pd.Index(["erf", "relu"], name="g"))
    assert figure_of(joined.sel(g="relu")).get_suptitle() == "g = relu"
    noisy, clean = (scm.scan("relu", K=[2, 3], noise_variance=noise) for noise in (0.5, 0))
    for scans in (
        xr.concat([noisy, clean], pd.Index([0.5, 0], name="noise_variance")),
        xr.concat([clean, scm.scan("erf", K=[5, 8])], "K"),
    ):
        assert figure_of(scans).get_suptitle() == ""


def test_labels_stay_as_they_were_and_a_stack_is_saved_flat(states, tmp_path):
    result = xr.concat([states] * 3, pd.Index(["0.50", "None", " b"], name="g"))
    scm.save(result, path := tmp_path / "a.csv")
    pd.read_csv(path).to_csv(path, index=False)
    assert scm.load(path).g.values.tolist() == ["0.50", "None", " b"]
    scm.save(stacked := states.stack(p=["gamma", "K"]), path, overwrite=True)
    xr.testing.assert_equal(scm.load(path), stacked.reset_index("p"))


def test_a_comma_that_may_separate_thousands_or_a_second_column_is_refused(states, tmp_path):
    scm.save(
        states[["order"]].assign_coords(gamma=[1, 2, 1234], K=[2, 5]), path := tmp_path / "a.csv"
    )
    text = path.read_text()
    path.write_text(text.replace("\n1234,", '\n"1,234",'))
    with pytest.raises(scm.InputError, match="separates thousands"):
        scm.load(path)
    path.write_text("".join(f"order,{line}\n" for line in text.splitlines()))
    with pytest.raises(scm.InputError, match="two columns order"):
        scm.load(path)
