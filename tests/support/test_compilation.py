"""Programs on disk. A new Program object stands for a new process."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from gelu_scm_jax.support import cache, compilation
from gelu_scm_jax.support.compilation import Program

X = np.arange(3.0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    by_jax = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", None)
    compilation_cache.reset_cache()
    yield tmp_path / "cache"
    jax.config.update("jax_compilation_cache_dir", by_jax)
    compilation_cache.reset_cache()


@pytest.fixture
def traces():
    """Calls a new program for 2x, and returns how often that had to be traced."""

    def call(x=X):
        traced = []
        result = Program(lambda x: traced.append(x) or {"twice": 2 * x}, name="twice")(x)
        np.testing.assert_array_equal(result["twice"], 2 * x)
        return len(traced)

    return call


def test_a_named_program_is_found_without_tracing(traces):
    assert [traces(), traces(X + 1), traces(np.ones(4)), traces(X.astype("f4"))] == [1, 0, 1, 1]


def test_other_code_versions_processors_or_settings_compile_anew(traces, monkeypatch):
    traces()
    for owner, name, value in [
        (compilation, "_SOURCE", "edited"),
        (compilation.jaxlib, "__version__", "0.0"),
        (compilation, "processor", lambda: "another"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, value)
            assert traces() == 1
    with jax.numpy_rank_promotion("warn"):
        assert traces() == 1
    assert traces() == 0


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-99] + bytes(99), lambda b: b"text"],
    ids=["empty", "cut", "overwritten", "foreign"],
)
def test_a_damaged_entry_heals_in_silence(traces, folder, damage, recwarn):
    traces()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [traces(), traces()] == [1, 0]
    assert not recwarn


def test_an_entry_under_another_name_is_not_used(traces, folder):
    traces()
    (entry,) = folder.iterdir()
    Program(lambda x: {"twice": 3 * x}, name="thrice")(X)
    (other,) = set(folder.iterdir()) - {entry}
    other.replace(entry)
    assert traces() == 1


@pytest.mark.parametrize("setting", ["off", " OFF ", "0"])
def test_the_cache_can_be_turned_off(traces, tmp_path, monkeypatch, setting):
    monkeypatch.setenv(cache.VARIABLE, setting)
    monkeypatch.chdir(tmp_path)
    assert [traces(), traces()] == [1, 1]
    assert not any(tmp_path.iterdir())


def test_a_cache_that_cannot_be_written_only_costs_time(traces, folder):
    folder.write_text("a file where the folder should be")
    assert [traces(), traces()] == [1, 1]


def test_the_entries_used_longest_ago_go_first_and_nothing_else(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 3500)
    folder.mkdir()
    (folder / "notes.txt").write_bytes(bytes(9000))
    for key in "abc":
        cache.write(key, bytes(1000))
    for entry in folder.iterdir():
        os.utime(entry, (0, 0))
    assert cache.read("a") == cache.read("c") == bytes(1000)
    cache.write("d", bytes(1000))
    assert [cache.read(key) is not None for key in "abcd"] == [True, False, True, True]
    assert (folder / "notes.txt").exists()


@pytest.mark.parametrize(
    "read",
    [
        lambda table, i: jnp.asarray(table)[i],
        lambda table, i: jax.jit(lambda j: jnp.asarray(table)[j])(i),
        lambda table, i: jax.lax.cond(i > 0, lambda: jnp.asarray(table)[i], lambda: 0.0),
    ],
    ids=["directly", "inside jit", "inside cond"],
)
def test_users_code_is_told_apart_by_all_that_it_reads(folder, read):
    for last in (1.0, 2.0, 1.0):
        table = np.append(np.zeros(10**5), last)
        assert Program(lambda x, table=table: read(table, x))(10**5) == last
    assert len(list(folder.iterdir())) == 2


def test_a_program_that_calls_back_into_python_is_not_kept(folder):
    for function in (np.sin, np.cos):
        program = Program(lambda x, f=function: jax.pure_callback(f, x, x))
        np.testing.assert_allclose(program(X), function(X), rtol=1e-6, atol=0)
    assert not folder.exists()


def test_programs_that_use_different_arguments_are_told_apart():
    assert [Program(f)(1.0, 2.0) for f in (lambda a, _: 3 * a, lambda _, b: 3 * b)] == [3, 6]


def test_nothing_is_stored_that_jax_may_have_taken_from_its_own_cache(traces, folder, tmp_path):
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "by-jax"))
    assert [traces(), traces()] == [1, 1]
    assert not folder.exists()


GRADIENT = """
import jax
before, compiled = dict(jax.config.values), []
import gelu_scm_jax as scm
from gelu_scm_jax.solvers.symmetric import nodes
nodes.implicit = lambda *arguments, real=nodes.implicit: compiled.append(1) or real(*arguments)
print(jax.grad(lambda gamma: scm.transition(scm.Committee(scm.gelu(gamma), 5)).alpha_c)(1.0))
print(bool(compiled), *(name for name in before if jax.config.values[name] != before[name]))
"""


def test_a_second_process_finds_the_gradient_and_no_setting_changes():
    first, second = (
        subprocess.check_output([sys.executable, "-c", GRADIENT], text=True).split() for _ in "12"
    )
    assert float(first[0]) == pytest.approx(-1.9729045542, rel=0, abs=1e-10)
    assert first[1:] == ["True", "jax_enable_x64"]
    assert second == [first[0], "False", "jax_enable_x64"]
