"""Theano's paths to the parts of a graph."""

from tinygraph.compile.assemble import MissingInputError
from tinygraph.gof import fg, graph, op
from tinygraph.graph.variable import Apply, Constant, Variable
from tinygraph.ops.custom import Op

__all__ = ["Apply", "Constant", "MissingInputError", "Op", "Variable", "fg", "graph", "op"]
