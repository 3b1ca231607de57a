"""What every operation provides: its result's type, its value and its gradient.

A new op writes `infer_type`, `perform` and `grad`. `Dot` in ops/linalg.py is a short example. With
`infer_shape` too, as a `ShapedOp`, it can be planned together with the ops around it.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, is_dataclass
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np

from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import TupleType
from tinygraph.graph.variable import Variable
from tinygraph.pickles import Picklable

Shape = tuple[int, ...]
Value: TypeAlias = np.ndarray  # on a GPU it is CuPy's array, which has the same methods


class ArrayLibrary(Protocol):
    """NumPy's functions, on the host or on a GPU."""

    def __getattr__(self, name: str) -> Any: ...


class NullTypeGradError(TypeError):
    """A gradient would have to pass through an op that has none."""


class Op(Picklable):
    """One kind of operation. Calling it on variables makes a node.

    Subclasses are frozen dataclasses, so that equal ops on the same inputs can be merged. They name
    their inputs one by one in each method, which a type checker accepts because of `**unused`.
    """

    # How many of the first inputs are data (None: all). The rest are sizes and indices, which get
    # no gradient.
    data_inputs: ClassVar[int | None] = None
    # Whether the result is always a new array. If not, it may share memory with the data inputs.
    fresh: ClassVar[bool] = False
    # Whether it has no effect but its result, so that it may be run early, or once for many calls.
    pure: ClassVar[bool] = True

    def __call__(self, *arguments: Any) -> Variable:
        inputs = [as_variable(argument) for argument in arguments]
        node = Variable(self.infer_type(*inputs), self, inputs)
        if config.compute_test_value != "off":
            from tinygraph.graph.test_values import attach_test_value

            attach_test_value(node)
        return node

    def infer_type(self, *inputs: Any, **unused: Any) -> Any:
        """The result's type. Raises if the inputs' types do not suit."""
        raise NotImplementedError(f"{type(self).__name__} needs a method infer_type")

    def check(self, node: Variable, *shapes: Any, **unused: Any) -> None:
        """Raise if inputs of these shapes are wrong in a way that `perform` would not notice."""

    def perform(self, xp: ArrayLibrary, *values: Any, **unused: Any) -> Any:
        """The result, from the inputs' values, which it must not change."""
        raise NotImplementedError(f"{type(self).__name__} needs a method perform")

    def grad(self, g: Any, y: Variable, *inputs: Any, **unused: Any) -> Sequence[Any]:
        """A gradient for each data input, given the gradient `g` of the result `y`.

        None stands for zero. A gradient may keep the shape to which its input was broadcast, since
        the backward sweep sums it back.
        """
        raise NullTypeGradError(
            f"{self} has no gradient, yet the cost depends on its input ({y.origin}); "
            "to treat the result as fixed, name it in consider_constant"
        )

    def wanted_grads(self, g: Any, y: Variable, wanted: Sequence[bool]) -> Sequence[Any]:
        """As `grad`, for an op that saves work by knowing which data inputs need a gradient."""
        gradients = self.grad(g, y, *y.inputs)
        if isinstance(gradients, Variable) or len(gradients) < len(wanted):
            expected = f"a list with a gradient for each of {len(wanted)} inputs"
            raise TypeError(f"{self}.grad must return {expected}")
        return gradients

    def tangent(self, y: Variable, tangents: Sequence[Any]) -> Any:
        """The forward rule: how fast `y` moves, given how fast each data input does (None: still).

        A list stands for the sum of its terms. Without this rule, the sweep derives one from `grad`.
        """
        return NotImplemented

    def sizing_inputs(self, inputs: Sequence[Variable]) -> Sequence[Variable] | None:
        """The inputs whose values `infer_shape` reads. None if only `perform` finds the shape."""
        return None

    def infer_shape(self, *values: Any, **unused: Any) -> Any:
        """The result's shape. Raises as `perform` would. Only sizing inputs hold real numbers."""
        raise NotImplementedError(f"{type(self).__name__} needs a method infer_shape")

    def row_behind(self, position: int) -> Variable | None:
        """For a loop: the inner node of which this result is a stack, so that rules can see it."""
        return None

    def stack_of(self, row: Variable, *inputs: Variable) -> Variable:
        """For a loop on `inputs`: the stack of another inner node."""
        raise NotImplementedError

    def __str__(self) -> str:
        settings = ", ".join(map(str, astuple(self))) if is_dataclass(self) else ""
        return type(self).__name__ + (f"{{{settings}}}" if settings else "")


class ShapedOp(Op):
    """An op whose result's shape follows from its data's shapes and its other inputs' values."""

    def sizing_inputs(self, inputs: Sequence[Variable]) -> Sequence[Variable] | None:
        return () if self.data_inputs is None else inputs[self.data_inputs :]


class LazyOp(Op):
    """An op whose first input decides which of the others are computed, as in `ifelse`."""

    def lazy_inputs(self, node: Variable) -> dict[int, bool]:
        """For the position of each input that may be skipped, the truth under which it is needed."""
        raise NotImplementedError

    def choice(self) -> Op:
        """The op that takes (condition, a, b), and computes only one of a and b."""
        raise NotImplementedError


@dataclass(frozen=True)
class Pick(ShapedOp):
    """One result of an op that has several."""

    position: int

    def infer_type(self, results: Variable) -> Any:
        assert isinstance(results.type, TupleType)
        return results.type.items[self.position]

    def perform(self, xp: ArrayLibrary, results: tuple) -> Any:
        return results[self.position]

    def grad(self, g: Variable, y: Variable, results: Variable) -> list:
        return [{self.position: g}]

    def tangent(self, y: Variable, tangents: Sequence[Any]) -> Variable | None:
        return tangents[0].get(self.position)

    def infer_shape(self, results: tuple) -> Shape | None:
        return getattr(results[self.position], "shape", None)


def unpack(results: Variable) -> list[Variable]:
    """A variable for each result of an op that has several."""
    assert isinstance(results.type, TupleType)
    return [Pick(position)(results) for position in range(len(results.type.items))]
