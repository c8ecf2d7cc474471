"""Numerical methods with no physics in them, for NumPy and JAX arrays alike."""
