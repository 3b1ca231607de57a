"""Users' own elementwise ops, written for one number at a time.

    class Bump(UnaryScalarOp):
        def impl(self, x):
            return 1 / (1 + x * x)

    bump = T.Elemwise(Bump(upgrade_to_float, name="bump"))

Theano kept scalars apart from tensors. Here a scalar is a tensor with no axes, so the ops of this
module are those of `T`, and a user's op takes tensors as it is.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinygraph.compile.assemble import retyped
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import DTYPES, TensorType, upcast
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.elemwise import floating
from tinygraph.ops.external import elementwise_host_call
from tinygraph.pickles import Picklable

as_scalar = identity = as_variable
ScalarVariable = Variable


def Scalar(dtype: str) -> TensorType:
    """The type of one number."""
    return TensorType(dtype, ())


get_scalar_type = Scalar
all_types = tuple(map(Scalar, DTYPES))
bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16, float32, float64 = (
    all_types
)
int_types = int8, int16, int32, int64
uint_types = uint8, uint16, uint32, uint64
integer_types = int_types + uint_types
discrete_types = (bool, *integer_types)
float_types = continuous_types = float16, float32, float64
complex_types = ()

# A rule for dtypes takes the operands' types, and gives those of the results.
Types = Sequence[TensorType]


def upcast_out(*types: TensorType) -> Types:
    """The narrowest type that holds all the operands."""
    return [Scalar(upcast(*[kind.dtype for kind in types]))]


def upgrade_to_float(*types: TensorType) -> Types:
    """The narrowest float that holds all the operands."""
    return [Scalar(floating(*[kind.dtype for kind in types])[1])]


def same_out(kind: TensorType) -> Types:
    """The operand's own type."""
    return [kind]


def specific_out(*results: TensorType) -> Callable[..., Types]:
    """These types, whatever the operands are."""
    return partial(_fixed, results)


def transfer_type(*positions: int) -> Callable[..., Types]:
    """For each result, the type of the operand at this position."""
    return partial(_picked, positions)


def _fixed(results: Types, *types: TensorType) -> Types:
    return results


def _picked(positions: Sequence[int], *types: TensorType) -> Types:
    return [types[position] for position in positions]


upcast_out_no_complex = upcast_out_nobool = upcast_out
upgrade_to_float_no_complex = upgrade_to_float
same_out_nocomplex = same_out_float_only = same_out_nobool = same_out
int_out = int_out_nocomplex = specific_out(int64)
float_out = float_out_nocomplex = upgrade_to_float64 = specific_out(float64)


class ScalarOp(Picklable):
    """Write `impl` for one number of each operand, and `grad` or `L_op` with variables.

    Python calls `impl` for each element, which is slow. `c_code` is not used.
    """

    nin = -1  # any number of operands
    nout = 1

    def __init__(self, output_types_preference: Any = None, name: str | None = None) -> None:
        self.name = name
        if output_types_preference is not None:
            self.output_types_preference = output_types_preference

    def output_types(self, types: Types) -> Types:
        """The results' types, for operands of these."""
        return self.output_types_preference(*types)

    def impl(self, *numbers: Any, **unused: Any) -> Any:
        """The result for one element."""
        raise NotImplementedError(f"{self} needs an impl method; tinygraph does not run c_code")

    def __call__(self, *operands: TensorLike) -> Any:
        inputs = [as_variable(x) for x in operands]
        if self.nin not in (-1, len(inputs)):
            raise TypeError(f"{self} takes {self.nin} operands, not {len(inputs)}")
        dtypes = [kind.dtype for kind in self.output_types([Scalar(x.dtype) for x in inputs])]
        gradient = self._gradient if hasattr(self, "grad") or hasattr(self, "L_op") else None
        compute = partial(self._each_element, dtypes)
        results = elementwise_host_call(str(self), compute, inputs, dtypes, gradient)
        return results[0] if len(results) == 1 else results

    def _each_element(self, dtypes: list[str], *values: np.ndarray) -> Any:
        shape = np.broadcast_shapes(*[value.shape for value in values])
        columns = [np.broadcast_to(value, shape).flat for value in values]
        table = np.array(list(map(self.impl, *columns)), object).reshape(*shape, len(dtypes))
        results = [table[..., position].astype(dtype) for position, dtype in enumerate(dtypes)]
        return results[0] if len(results) == 1 else results

    def _gradient(
        self: Any, gradients: list[Variable], results: list[Variable], *inputs: Variable
    ) -> Any:
        if hasattr(self, "L_op"):
            return self.L_op(list(inputs), results, gradients)
        return self.grad(list(inputs), gradients)

    def __str__(self) -> str:
        return getattr(self, "name", None) or type(self).__name__


class UnaryScalarOp(ScalarOp):
    """An op of one operand."""

    nin = 1


class BinaryScalarOp(ScalarOp):
    """An op of two operands."""

    nin = 2


class Composite(Picklable):
    """`Composite([x, y], [x * y + 1])` is that formula, as a function of any tensors."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)

    def __call__(self, *operands: TensorLike) -> Any:
        results = retyped(
            self.outputs, dict(zip(self.inputs, map(as_variable, operands), strict=True))
        )
        return results[0] if len(results) == 1 else results
