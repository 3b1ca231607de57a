"""Theano's op that gives its input back. Programs derive from it, to change a gradient alone."""

from typing import Any

from tinygraph.compat.api.custom_ops import TheanoOp
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import Apply, Variable


class ViewOp(TheanoOp):
    """The identity. A subclass writes a `grad` of its own."""

    def make_node(self, *inputs: Any) -> Apply:
        (x,) = map(as_variable, inputs)
        return Apply(self, [x], [x.type()])

    def perform(self, node: Apply, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        output_storage[0][0] = inputs[0].copy()

    def grad(self, inputs: list[Variable], output_gradients: list[Variable]) -> list[Variable]:
        """The gradient passes unchanged."""
        return output_gradients


view_op = deep_copy_op = ViewOp()


class OpRemove:
    """A request to leave an identity out of compiled functions, which changes no value."""

    def __init__(self, op: TheanoOp) -> None:
        self.op = op


def register_canonicalize(rewrite: object, *tags: str, **options: Any) -> OpRemove:
    """Accepts an `OpRemove`. Any other rewrite would need Theano's optimiser."""
    if not isinstance(rewrite, OpRemove):
        raise NotImplementedError("tinygraph applies no rewrites that were written for Theano")
    return rewrite
