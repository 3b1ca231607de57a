"""Activation functions beyond those of the scalar table."""

from typing import Any

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import Op
from tinygraph.graph.variable import Variable
from tinygraph.ops import nnet
from tinygraph.ops.elemwise import floating
from tinygraph.ops.scalar import cast, expm1, minimum, number, switch
from tinygraph.ops.shape import shape_padleft


def _floats(x: Any) -> Variable:
    x = as_variable(x)
    return cast(x, floating(x.dtype)[1])


def _on_rows(op: Op, x: Any) -> Variable:
    x = _floats(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"{op} takes a matrix or a vector, but {x} has {x.ndim} dimensions")
    return op(shape_padleft(x, 2 - x.ndim))


def softmax(c: Any) -> Variable:
    """Along each row. A vector is taken as a matrix of one row."""
    return _on_rows(nnet.softmax, c)


def logsoftmax(c: Any) -> Variable:
    return _on_rows(nnet.logsoftmax, c)


@composed(1)
def relu(x: Any, alpha: Any = 0) -> Variable:
    """x above 0 and alpha x below. Written with abs, so the slope at 0 is the mean of the two."""
    x = as_variable(x)
    if not isinstance(alpha, Variable) and as_variable(alpha).ndim == 0 and alpha == 0:
        return 0.5 * (x + abs(x))
    alpha = as_variable(alpha)
    return 0.5 * (1 + alpha) * x + 0.5 * (1 - alpha) * abs(x)


@composed(1)
def elu(x: Any, alpha: Any = 1) -> Variable:
    x = as_variable(x)
    return switch(
        x > 0, x, alpha * expm1(minimum(x, 0))
    )  # minimum keeps the unused side, and its gradient, finite


@composed(1)
def selu(x: Any) -> Variable:
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@composed(1)
def hard_sigmoid(x: Any) -> Variable:
    x = _floats(x)
    return (x * number(0.2, x) + number(0.5, x)).clip(0, 1)


@composed(1)
def softsign(x: Any) -> Variable:
    x = _floats(x)
    return x / (1 + abs(x))
