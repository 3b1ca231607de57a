"""Activation functions beyond those of the scalar table. All but the softmax keep the shape."""

from typing import Any

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import Op
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops import nnet
from tinygraph.ops.elemwise import floating
from tinygraph.ops.scalar import cast, expm1, gt, lt, minimum, number, sgn, switch
from tinygraph.ops.shape import shape_padleft

__all__ = [
    "elu", "hard_sigmoid", "logsoftmax", "relu", "selu", "softmax", "softsign", "ultra_fast_sigmoid",
]  # fmt: skip


def _floats(x: TensorLike) -> Variable:
    x = as_variable(x)
    return cast(x, floating(x.dtype)[1])


def _on_rows(op: Op, x: TensorLike) -> Variable:
    x = _floats(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"{op} takes a matrix or a vector, but {x} has {x.ndim} dimensions")
    return op(shape_padleft(x, 2 - x.ndim))


def softmax(c: TensorLike) -> Variable:
    """exp(c) / sum(exp(c)) along each row. A vector is taken as a matrix of one row."""
    return _on_rows(nnet.softmax, c)


def logsoftmax(c: TensorLike) -> Variable:
    """log(softmax(c)), which is finite even where the softmax rounds to 0."""
    return _on_rows(nnet.logsoftmax, c)


def relu(x: TensorLike, alpha: TensorLike = 0) -> Any:
    """x above 0 and alpha x below. The slope at 0 is the mean of the two.

    As in Theano, an array gives an array, unless `alpha` is given.
    """
    if _is_zero(alpha) and not isinstance(x, Variable | list | tuple):
        return _rectified(x)
    return _relu(x, alpha)


def _is_zero(alpha: Any) -> bool:
    return not isinstance(alpha, Variable) and as_variable(alpha).ndim == 0 and alpha == 0


def _rectified(x: Any) -> Any:
    return 0.5 * (x + abs(x))


@composed(1, "relu")
def _relu(x: TensorLike, alpha: TensorLike = 0) -> Variable:
    x = as_variable(x)
    if _is_zero(alpha):
        return _rectified(x)
    alpha = as_variable(alpha)
    return 0.5 * (1 + alpha) * x + 0.5 * (1 - alpha) * abs(x)


@composed(1)
def elu(x: TensorLike, alpha: TensorLike = 1) -> Variable:
    """x above 0, and alpha (exp(x) - 1) below."""
    x = as_variable(x)
    below = expm1(minimum(x, 0))  # the minimum keeps the unused side finite
    return switch(gt(x, 0), x, as_variable(alpha) * below)


@composed(1)
def selu(x: TensorLike) -> Variable:
    """`elu`, scaled so that a layer keeps a mean of 0 and a variance of 1."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@composed(1)
def hard_sigmoid(x: TensorLike) -> Variable:
    """0.2 x + 0.5, held between 0 and 1."""
    x = _floats(x)
    return (x * number(0.2, x) + number(0.5, x)).clip(0, 1)


def ultra_fast_sigmoid(x: TensorLike) -> Variable:
    """Theano's approximation of the sigmoid in three pieces. Here it is no faster."""
    x = _floats(x)
    half = abs(x) / 2
    middle = number(0.935409070603099, x) + number(0.0458812946797165, x) * (half - number(1.7, x))
    outer = switch(lt(half, 3), middle, number(0.99505475368673, x))
    near_zero = 0.75 * x / (1 + half)
    return (switch(lt(half, 1.7), near_zero, sgn(x) * outer) + 1) / 2


@composed(1)
def softsign(x: TensorLike) -> Variable:
    """x / (1 + |x|)"""
    x = _floats(x)
    return x / (1 + abs(x))
