"""The base class of users' own ops, which are written in Theano's manner."""

from functools import partial
from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import unpack
from tinygraph.graph.variable import Apply, Variable
from tinygraph.ops.external import External


class Op:
    """A user's op in Theano's manner: `make_node` (or `itypes` and `otypes`), `perform`, and optionally `grad`."""

    itypes: Any
    otypes: Any

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [as_variable(x) for x in inputs], [kind() for kind in self.otypes])

    def perform(self, node: Apply, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        raise NotImplementedError(
            f"{type(self).__name__} needs a perform method; tinygraph does not run c_code"
        )

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        node = self.make_node(*inputs, **options)
        op = External(
            type(self).__name__,
            tuple(x.type for x in node.outputs),
            partial(_perform, node),
            partial(_grad, self) if hasattr(self, "grad") else None,
        )
        results = unpack(op(*node.inputs))
        return results[0] if len(results) == 1 else results


class DisconnectedType:
    """`DisconnectedType()()`, as a gradient, says that there is none."""

    def __call__(self) -> None:
        return None


def _perform(node: Apply, *values: Any) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(values), storage)
    return [cell[0] for cell in storage]


def _grad(op: Any, gradients: list[Variable], results: list[Variable], *inputs: Variable) -> Any:
    return op.grad(list(inputs), gradients)
