"""Prints the core dependencies, pinned to the lowest versions that pyproject.toml admits."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
print(*(line.replace(">=", "==") for line in project["project"]["dependencies"]), sep="\n")
