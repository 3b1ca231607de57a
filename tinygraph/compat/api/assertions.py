"""The two ops that programs took from Theano's module of optimisations."""

from collections.abc import Callable

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.checks import require
from tinygraph.ops.scalar import cast
from tinygraph.ops.shape import stack

__all__ = ["Assert", "MakeVector", "assert_", "assert_op", "make_vector"]


class Assert:
    """`Assert(message)(x, *conditions)` is x, and raises AssertionError unless all of them hold."""

    def __init__(self, msg: str = "an assertion failed") -> None:
        self.msg = msg

    def __call__(self, value: TensorLike, *conditions: TensorLike) -> Variable:
        checked = as_variable(value)
        for condition in conditions:
            checked = require(checked, condition, self.msg, AssertionError)
        return checked


def MakeVector(dtype: str = "int64") -> Callable[..., Variable]:
    """`MakeVector(dtype)(a, b)` is the vector of these scalars."""

    def vector_of(*scalars: TensorLike) -> Variable:
        """The scalars as one vector."""
        return cast(stack(list(scalars)) if scalars else [], dtype)

    return vector_of


assert_ = assert_op = Assert()
make_vector = MakeVector()
