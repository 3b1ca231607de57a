"""Graphs and derivations as modules that need only NumPy."""
