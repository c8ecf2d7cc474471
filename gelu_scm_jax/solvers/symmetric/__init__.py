"""The fast path: states and transitions of the site-symmetric ansatz."""
