"""Turning a graph into a better one with the same value."""
