"""Stationary points of a Landscape: the traced core behind solve and transition."""
