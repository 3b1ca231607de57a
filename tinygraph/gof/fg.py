"""Theano's path to `MissingInputError`."""

from tinygraph.compile.assemble import MissingInputError

__all__ = ["MissingInputError"]
