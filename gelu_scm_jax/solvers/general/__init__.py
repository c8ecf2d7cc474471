"""Solvers for the full overlap matrices, with no symmetry assumed."""
