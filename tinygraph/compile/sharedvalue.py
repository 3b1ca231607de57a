"""Theano's path to shared variables."""

from tinygraph.graph.leaves import shared
from tinygraph.graph.variable import SharedVariable

__all__ = ["SharedVariable", "shared"]
