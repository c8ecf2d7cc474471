"""Flat minimum search, and what it does to the Hessian."""
