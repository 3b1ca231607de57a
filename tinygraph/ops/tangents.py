"""The two forward rules that many ops share. An op takes one by `tangent = linear`."""

from collections.abc import Sequence

from tinygraph.graph.op import Op
from tinygraph.graph.variable import Variable

Tangents = Sequence[Variable | None]  # one for each data input; None for zero


def linear(op: Op, y: Variable, tangents: Tangents) -> Variable:
    """f(a)' = f(a')"""
    data = [(tangent or x.zeros_like()).astype(y.dtype) for x, tangent in zip(y.inputs, tangents)]
    return op(*data, *y.inputs[len(data) :])


def product(op: Op, y: Variable, tangents: Tangents) -> list[Variable]:
    """(a b)' = a' b + a b'"""
    terms = []
    for position, tangent in enumerate(tangents):
        if tangent is not None:
            terms.append(op(*y.inputs[:position], tangent, *y.inputs[position + 1 :]))
    return terms
