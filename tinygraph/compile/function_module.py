"""Theano's path to the class of compiled functions."""

from tinygraph.compile.assemble import UnusedInputError
from tinygraph.compile.function import Function

__all__ = ["Function", "UnusedInputError"]
