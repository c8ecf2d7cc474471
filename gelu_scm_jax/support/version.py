"""The version of the package, and of the layout of its saved results."""

__version__ = "0.1.0"
FORMAT_VERSION = 2
