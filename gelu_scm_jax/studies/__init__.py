"""The GELU study: what to compute, check and draw."""
