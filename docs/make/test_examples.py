"""Runs each page's Python blocks in order, and each notebook, in an empty folder: make examples."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def quick_compilation(tmp_path_factory, monkeypatch):
    """The examples are small, so they wait for the compiler, and they share what it makes."""
    for variable in ("GELU_SCM_CACHE", "JAX_COMPILATION_CACHE_DIR"):
        monkeypatch.setenv(variable, str(tmp_path_factory.getbasetemp().parent / variable))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_page(page, tmp_path):
    (script := tmp_path / "example.py").write_text("\n".join(BLOCK.findall(page.read_text())))
    environment = {**os.environ, "MPLBACKEND": "Agg"}
    assert (
        subprocess.run(
            [sys.executable, script], cwd=tmp_path, env=environment, check=False
        ).returncode
        == 0
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebook(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert path.stat().st_size < 10**6
    assert any(cell.get("outputs") for cell in notebook.cells)
    assert not re.search(r"site-packages|/(tmp|home|Users)/", path.read_text())
    nbclient.execute(notebook, cwd=tmp_path, timeout=900)
