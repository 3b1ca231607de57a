"""Products of vectors and matrices. tensor/products.py builds the higher ranks from these."""

from dataclasses import dataclass

from tinygraph.graph.op import ArrayLibrary, Shape, ShapedOp, Value
from tinygraph.graph.types import TensorType, upcast
from tinygraph.graph.variable import Variable
from tinygraph.ops import tangents
from tinygraph.ops.broadcast import DimShuffle

transposed = DimShuffle((1, 0))


def multiplied(xp: ArrayLibrary, a: Value, b: Value) -> Value:
    """The product of two arrays with one or two axes."""
    if a.size == 1 or b.size == 1:  # there NumPy's `dot` takes 0 times NaN for 0
        return a @ b
    return xp.dot(a, b)


@dataclass(frozen=True)
class Dot(ShapedOp):
    """The product of two vectors or matrices: (n, k) and (k, m) -> (n, m)."""

    fresh = True

    def infer_type(self, a: Variable, b: Variable) -> TensorType:
        return TensorType(upcast(a.dtype, b.dtype), a.broadcastable[:-1] + b.broadcastable[1:])

    def perform(self, xp: ArrayLibrary, a: Value, b: Value) -> Value:
        self.infer_shape(a, b)
        return multiplied(xp, a, b)

    def grad(self, g: Variable, y: Variable, a: Variable, b: Variable) -> list[Variable]:
        match a.ndim, b.ndim:
            case 1, 1:
                return [g * b, g * a]
            case 2, 1:
                return [outer(g, b), dot(transposed(a), g)]
            case 1, 2:
                return [dot(b, g), outer(a, g)]
        return [dot(g, transposed(b)), dot(transposed(a), g)]

    tangent = tangents.product

    def infer_shape(self, a: Value, b: Value) -> Shape:
        if a.shape[-1] != b.shape[0]:
            raise ValueError(
                f"shapes {a.shape} and {b.shape} are not aligned for dot: "
                f"{a.shape[-1]} != {b.shape[0]}"
            )
        return a.shape[:-1] + b.shape[1:]

    def __str__(self) -> str:
        return "dot"


dot = Dot()


def outer(a: Variable, b: Variable) -> Variable:
    """A column times a row: (n,) and (m,) -> (n, m)."""
    return dot(DimShuffle((0, "x"))(a), DimShuffle(("x", 0))(b))


@dataclass(frozen=True)
class BatchedDot(ShapedOp):
    """The products of two stacks of matrices, pair by pair."""

    fresh = True

    def infer_type(self, a: Variable, b: Variable) -> TensorType:
        pattern = a.broadcastable[0] or b.broadcastable[0], a.broadcastable[1], b.broadcastable[2]
        return TensorType(upcast(a.dtype, b.dtype), pattern)

    def perform(self, xp: ArrayLibrary, a: Value, b: Value) -> Value:
        self.infer_shape(a, b)
        return xp.matmul(a, b)

    def grad(self, g: Variable, y: Variable, a: Variable, b: Variable) -> list[Variable]:
        each_transposed = DimShuffle((0, 2, 1))
        return [self(g, each_transposed(b)), self(each_transposed(a), g)]

    tangent = tangents.product

    def infer_shape(self, a: Value, b: Value) -> Shape:
        if a.shape[0] != b.shape[0] or a.shape[2] != b.shape[1]:
            raise ValueError(f"shapes {a.shape} and {b.shape} are not aligned for batched_dot")
        return (*a.shape[:2], b.shape[2])
