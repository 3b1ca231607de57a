"""Theano's path to the helpers of `scan`."""

from tinygraph.compile.twins import clone
from tinygraph.loops import until

__all__ = ["clone", "until"]
