"""The training loop, and the experiments of the GELU paper."""
