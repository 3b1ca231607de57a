"""Theano's path to `In` and `Out`."""

from tinygraph.compile.arguments import In, Out

__all__ = ["In", "Out"]
