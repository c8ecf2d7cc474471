"""Reading examples."""
