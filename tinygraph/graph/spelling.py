"""How a variable spells `x + y` and `x.sum()`. Each method calls a function of the same meaning.

`x + y` needs the op `add`, and that op needs `Variable`. So the modules below cannot be imported
here at the top. Type checkers and editors follow the imports, and Python gets a stand-in for each,
which imports it when a method is first called.
"""

# Some methods declare that `self` is a Variable, which mypy would not let a base class say.
# mypy: disable-error-code="misc"

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import DTypeLike

from tinygraph.graph.later import LaterModule

if TYPE_CHECKING:
    import tinygraph.compile.function as compiling
    from tinygraph import sparse
    from tinygraph.compile import cloning
    from tinygraph.graph import pickling
    from tinygraph.graph.variable import Axes, TensorLike, Variable
    from tinygraph.ops import index as indexing
    from tinygraph.ops import scalar
    from tinygraph.ops import shape as shape_ops
    from tinygraph.printing import formulas, summary
    from tinygraph.tensor import (
        arithmetic,
        choosing,
        conditions,
        extra_ops,
        from_numpy,
        products,
        reductions,
        seldom,
        selections,
        shapes,
    )
else:
    compiling = LaterModule("tinygraph.compile.function")
    sparse = LaterModule("tinygraph.sparse")
    cloning = LaterModule("tinygraph.compile.cloning")
    pickling = LaterModule("tinygraph.graph.pickling")
    indexing = LaterModule("tinygraph.ops.index")
    scalar = LaterModule("tinygraph.ops.scalar")
    shape_ops = LaterModule("tinygraph.ops.shape")
    formulas = LaterModule("tinygraph.printing.formulas")
    summary = LaterModule("tinygraph.printing.summary")
    arithmetic = LaterModule("tinygraph.tensor.arithmetic")
    choosing = LaterModule("tinygraph.tensor.choosing")
    conditions = LaterModule("tinygraph.tensor.conditions")
    extra_ops = LaterModule("tinygraph.tensor.extra_ops")
    from_numpy = LaterModule("tinygraph.tensor.from_numpy")
    products = LaterModule("tinygraph.tensor.products")
    reductions = LaterModule("tinygraph.tensor.reductions")
    seldom = LaterModule("tinygraph.tensor.seldom")
    selections = LaterModule("tinygraph.tensor.selections")
    shapes = LaterModule("tinygraph.tensor.shapes")

Operator = TypeVar("Operator", bound=Callable[..., Any])


def _or_else(reflected: str) -> Callable[[Operator], Operator]:
    """For an operator: leave it to the other operand, if that is no tensor and has this method."""

    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def operator(self: Variable, other: object) -> Any:
            is_data = isinstance(other, int | float | str | list | tuple) or hasattr(other, "ndim")
            if not is_data and not isinstance(other, Spelling) and hasattr(other, reflected):
                return NotImplemented
            return method(self, other)

        return operator

    return decorate


class Spelling:
    """The operators and methods of `Variable`, which is the only class that derives from this."""

    __array_priority__ = 1000  # so that other libraries' arrays leave `array + variable` to us

    # Running, showing and copying

    def eval(self: Variable, inputs_to_values: Mapping[Variable, Any] | None = None) -> Any:
        """The value, given a value for each input that it depends on.

        >>> x = T.dvector("x")
        >>> (2 * x).eval({x: [1, 2]})
        array([2., 4.])
        """
        return compiling.evaluate(self, inputs_to_values)

    def __repr__(self: Variable) -> str:
        if self.name is not None:
            return str(self.name)
        if self.op is None:
            return f"<{self.type}>"
        return summary.text(self)

    def _repr_latex_(self: Variable) -> str | None:
        """What a notebook typesets."""
        return summary.latex(self)

    def _formula(self: Variable, depth: int = 3) -> str:
        """For an error message: the top of the formula, even if the variable has a name."""
        return formulas.brief(self, depth)

    def __reduce__(self: Variable) -> tuple[Any, ...]:
        return pickling.reduce_variable(self)

    def __copy__(self: Variable) -> Any:
        return pickling.copy_variable(self)

    def clone(self: Variable) -> Variable:
        """A new leaf of this type and name. That of a shared variable shares its value."""
        return cloning.leaf_like(self)

    def transfer(self: Variable, target: str) -> Variable:
        """This same variable, since a value lies wherever it is used."""
        return self

    def get_scalar_constant_value(self: Variable) -> Any:
        """Its one value, if that is fixed. See `T.get_scalar_constant_value`."""
        return seldom.get_scalar_constant_value(self)

    # Operators

    @_or_else("__radd__")
    def __add__(self, other: TensorLike) -> Variable:
        return scalar.add(self, other)

    def __radd__(self, other: TensorLike) -> Variable:
        return scalar.add(other, self)

    @_or_else("__rsub__")
    def __sub__(self, other: TensorLike) -> Variable:
        return scalar.sub(self, other)

    def __rsub__(self, other: TensorLike) -> Variable:
        return scalar.sub(other, self)

    @_or_else("__rmul__")
    def __mul__(self, other: TensorLike) -> Variable:
        return scalar.mul(self, other)

    def __rmul__(self, other: TensorLike) -> Variable:
        return scalar.mul(other, self)

    @_or_else("__rtruediv__")
    def __truediv__(self, other: TensorLike) -> Variable:
        return scalar.true_div(self, other)

    def __rtruediv__(self, other: TensorLike) -> Variable:
        return scalar.true_div(other, self)

    @_or_else("__rfloordiv__")
    def __floordiv__(self, other: TensorLike) -> Variable:
        return scalar.floor_div(self, other)

    def __rfloordiv__(self, other: TensorLike) -> Variable:
        return scalar.floor_div(other, self)

    @_or_else("__rmod__")
    def __mod__(self, other: TensorLike) -> Variable:
        return scalar.mod(self, other)

    def __rmod__(self, other: TensorLike) -> Variable:
        return scalar.mod(other, self)

    @_or_else("__rpow__")
    def __pow__(self, other: TensorLike) -> Variable:
        return scalar.power(self, other)

    def __rpow__(self, other: TensorLike) -> Variable:
        return scalar.power(other, self)

    @_or_else("__rmatmul__")
    def __matmul__(self, other: TensorLike) -> Variable:
        return products.matmul(self, other)

    def __rmatmul__(self, other: TensorLike) -> Variable:
        return products.matmul(other, self)

    @_or_else("__rand__")
    def __and__(self, other: TensorLike) -> Variable:
        return scalar.and_(self, other)

    def __rand__(self, other: TensorLike) -> Variable:
        return scalar.and_(other, self)

    @_or_else("__ror__")
    def __or__(self, other: TensorLike) -> Variable:
        return scalar.or_(self, other)

    def __ror__(self, other: TensorLike) -> Variable:
        return scalar.or_(other, self)

    @_or_else("__rxor__")
    def __xor__(self, other: TensorLike) -> Variable:
        return scalar.xor(self, other)

    def __rxor__(self, other: TensorLike) -> Variable:
        return scalar.xor(other, self)

    @_or_else("__rdivmod__")
    def __divmod__(self, other: TensorLike) -> tuple[Variable, Variable]:
        return self // other, self % other

    @_or_else("__gt__")
    def __lt__(self, other: TensorLike) -> Variable:
        return conditions.lt(self, other)

    @_or_else("__ge__")
    def __le__(self, other: TensorLike) -> Variable:
        return conditions.le(self, other)

    @_or_else("__lt__")
    def __gt__(self, other: TensorLike) -> Variable:
        return conditions.gt(self, other)

    @_or_else("__le__")
    def __ge__(self, other: TensorLike) -> Variable:
        return conditions.ge(self, other)

    def __neg__(self) -> Variable:
        return scalar.neg(self)

    def __abs__(self) -> Variable:
        return scalar.absolute(self)

    def __invert__(self) -> Variable:
        return scalar.invert(self)

    def __getitem__(self: Variable, key: Any) -> Variable:
        return indexing.getitem(self, key)

    def __bool__(self: Variable) -> bool:
        # `if x > 0:` cannot be decided before x has a value, so it must fail. But old code also
        # writes `if not W:` to mean `if W is None:`, so every other variable counts as true.
        is_int8 = self.op is scalar.CASTS["int8"]  # as a comparison is under the rules of 0.8
        comparison = self.inputs[0] if is_int8 else self
        if comparison.op in (scalar.lt, scalar.le, scalar.gt, scalar.ge):
            raise TypeError(
                f"the symbolic comparison {self} has no truth value yet; use T.switch or ifelse"
            )
        return True

    def __iter__(self) -> Iterator[Variable]:
        # This allows `rows, columns = x.shape`. Most other lengths are unknown until a call.
        try:
            length = shapes.get_vector_length(self)
        except ValueError as error:
            raise TypeError(f"cannot iterate: {error}; index it, or use T.sum or scan") from None
        return iter([self[position] for position in range(length)])

    # How NumPy asks what `np.dot(x, y)`, `array + x` and `np.asarray(x)` mean

    def __array_function__(self, function: Any, types: Any, arguments: Any, named: Any) -> Any:
        return from_numpy.call_function(function, arguments, named)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **named: Any) -> Any:
        return from_numpy.call_ufunc(ufunc, method, inputs, named)

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        return from_numpy.as_array(self)

    # Shapes and dtypes

    @property
    def shape(self) -> Variable:
        """The lengths of the axes, as a symbolic int64 vector."""
        return shape_ops.shape(self)

    @property
    def size(self) -> Variable:
        """The number of elements, as a symbolic scalar."""
        return self.shape.prod()

    @property
    def T(self) -> Variable:
        """The axes in reverse order: (rows, columns) -> (columns, rows)."""
        return self.transpose()

    def transpose(self, *axes: int | Sequence[int] | None) -> Variable:
        """The axes in the given order, or reversed. `(1, 0)` may be one argument or two."""
        is_one_sequence = len(axes) == 1 and not isinstance(axes[0], int)
        order: Any = axes[0] if is_one_sequence else axes or None
        return shapes.transpose(self, order)

    def dimshuffle(self: Variable, *pattern: int | str | Sequence[int | str]) -> Variable:
        """Reorder the axes. "x" adds an axis of length 1, and such an axis may be left out.

        >>> T.dvector("v").dimshuffle(0, "x").type
        TensorType(float64, col)
        """
        return shapes.dimshuffle(self, *pattern)

    def reshape(self, shape: TensorLike, ndim: int | None = None) -> Variable:
        """The same elements in another shape, which is one tuple. See `T.reshape`."""
        is_written_out = not isinstance(shape, Spelling)
        if ndim is not None and is_written_out and len(shapes.sizes_of(shape)) != ndim:
            raise ValueError(
                f"reshape takes the shape as one tuple, and then ndim; got {shape!r} and {ndim}"
            )
        return shapes.reshape(self, shape, ndim)

    def flatten(self, ndim: int | None = None, outdim: int | None = None) -> Variable:
        """A vector of all the elements. With `ndim=2`, (n, a, b) -> (n, a * b)."""
        return shapes.flatten(self, ndim, outdim)

    ravel = flatten

    def swapaxes(self, axis1: int, axis2: int) -> Variable:
        """Two axes exchanged."""
        return shapes.swapaxes(self, axis1, axis2)

    def squeeze(self: Variable) -> Variable:
        """Without the broadcastable axes."""
        return shapes.squeeze(self)

    def zeros_like(self, dtype: DTypeLike | None = None, opt: bool = False) -> Variable:
        """Zeros of this shape."""
        return shapes.zeros_like(self, dtype, opt)

    def ones_like(self, dtype: DTypeLike | None = None, opt: bool = False) -> Variable:
        """Ones of this shape."""
        return shapes.ones_like(self, dtype, opt)

    def fill(self, value: TensorLike) -> Variable:
        """`value`, repeated to this shape."""
        return shapes.fill(self, value)

    def astype(self, dtype: DTypeLike) -> Variable:
        """The values converted to `dtype`, which may be "floatX"."""
        return scalar.cast(self, dtype)

    def copy(self: Variable, name: str | None = None) -> Variable:
        """A new node with the same value, which can have a name of its own."""
        duplicate = scalar.CASTS[self.dtype](self)
        duplicate.name = name
        return duplicate

    # Reductions. Each removes the axes that it runs over, or with `keepdims` gives them length 1.

    def sum(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        keepdims: bool = False,
        acc_dtype: DTypeLike | None = None,
    ) -> Variable:
        """The sum over `axis`, or over all axes. See `T.sum`."""
        return reductions.sum(self, axis, dtype, keepdims, acc_dtype)

    def prod(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        keepdims: bool = False,
        acc_dtype: DTypeLike | None = None,
        no_zeros_in_input: bool = False,
    ) -> Variable:
        """The product over `axis`, or over all axes. See `T.prod`."""
        return reductions.prod(self, axis, dtype, keepdims, acc_dtype)

    def mean(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        op: bool = False,
        keepdims: bool = False,
        acc_dtype: DTypeLike | None = None,
    ) -> Variable:
        """The mean over `axis`, or over all axes. See `T.mean`."""
        return reductions.mean(self, axis, dtype, op, keepdims, acc_dtype)

    def var(
        self, axis: Axes = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False
    ) -> Variable:
        """The variance over `axis`, or over all axes. See `T.var`."""
        return reductions.var(self, axis, ddof, keepdims, corrected)

    def std(
        self, axis: Axes = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False
    ) -> Variable:
        """The standard deviation over `axis`, or over all axes. See `T.std`."""
        return reductions.std(self, axis, ddof, keepdims, corrected)

    def norm(self: Variable, L: float, axis: Axes = None, keepdims: bool = False) -> Variable:
        """`sum(abs(x) ** L) ** (1 / L)` over `axis`, or over all axes."""
        return reductions.norm(self, L, axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Variable:
        """The largest element, along `axis` or in the whole tensor."""
        return reductions.max(self, axis, keepdims)

    def min(self, axis: Axes = None, keepdims: bool = False) -> Variable:
        """The smallest element, along `axis` or in the whole tensor."""
        return reductions.min(self, axis, keepdims)

    def argmax(self, axis: Axes = None, keepdims: bool = False) -> Variable:
        """The position of the first largest element, along `axis` or in the whole tensor."""
        return reductions.argmax(self, axis, keepdims)

    def argmin(self, axis: Axes = None, keepdims: bool = False) -> Variable:
        """The position of the first smallest element, along `axis` or in the whole tensor."""
        return reductions.argmin(self, axis, keepdims)

    def any(self, axis: Axes = None, keepdims: bool = False) -> Variable:
        """Whether any element is not zero, along `axis` or in the whole tensor."""
        return conditions.any(self, axis, keepdims)

    def all(self, axis: Axes = None, keepdims: bool = False) -> Variable:
        """Whether no element is zero, along `axis` or in the whole tensor."""
        return conditions.all(self, axis, keepdims)

    def ptp(self, axis: Axes = None) -> Variable:
        """The largest element minus the smallest, along `axis` or in the whole tensor."""
        return reductions.ptp(self, axis)

    def trace(self) -> Variable:
        """The sum of a matrix's diagonal."""
        return self.diagonal().sum(axis=-1)

    # Running totals, products and selections

    def cumsum(self, axis: int | None = None) -> Variable:
        """The running sum along `axis`, or along the flattened tensor."""
        return reductions.cumsum(self, axis)

    def cumprod(self, axis: int | None = None) -> Variable:
        """The running product along `axis`, or along the flattened tensor."""
        return reductions.cumprod(self, axis)

    def dot(self, b: TensorLike) -> Variable:
        """The matrix product: (n, k) and (k, m) -> (n, m). See `T.dot`."""
        return products.dot(self, b)

    def take(self, indices: TensorLike, axis: int | None = None, mode: str = "raise") -> Variable:
        """The elements at `indices` along `axis`. See `T.take`."""
        return selections.take(self, indices, axis, mode)

    def choose(self, choices: TensorLike, out: None = None, mode: str = "raise") -> Variable:
        """For each element, that of the choice which it numbers. See `T.choose`."""
        return choosing.choose(self, choices, out, mode)

    def compress(self, condition: TensorLike, axis: int | None = None) -> Variable:
        """The slices along `axis` for which `condition` is not zero."""
        return extra_ops.compress(condition, self, axis)

    def sort(self, axis: int | None = -1, kind: str = "quicksort", order: None = None) -> Variable:
        """The elements in rising order along `axis`."""
        return selections.sort(self, axis, kind, order)

    def argsort(
        self, axis: int | None = -1, kind: str = "quicksort", order: None = None
    ) -> Variable:
        """The positions that would sort the elements along `axis`."""
        return selections.argsort(self, axis, kind, order)

    def nonzero(self, return_matrix: bool = False) -> Any:
        """Where the elements are not zero, as a vector for each axis. See `T.nonzero`."""
        return selections.nonzero(self, return_matrix)

    def nonzero_values(self) -> Variable:
        """A vector of the elements that are not zero."""
        return selections.nonzero_values(self)

    def repeat(self, repeats: TensorLike, axis: int | None = None) -> Variable:
        """Each element `repeats` times over. See `T.repeat`."""
        return selections.repeat(self, repeats, axis)

    def diagonal(self, offset: TensorLike = 0, axis1: int = 0, axis2: int = 1) -> Variable:
        """The diagonal that lies `offset` places above the main one: (n, n) -> (n,)."""
        return selections.diagonal(self, offset, axis1, axis2)

    # Functions of each element

    def clip(self, min: TensorLike, max: TensorLike) -> Variable:
        """Each element, moved into the range from `min` to `max`."""
        return arithmetic.clip(self, min, max)

    def round(self, mode: str | None = None) -> Variable:
        """The nearest whole number. See `T.round` for halves."""
        return arithmetic.round(self, mode)

    def floor(self) -> Variable:
        """The whole number at or below each element."""
        return scalar.floor(self)

    def ceil(self) -> Variable:
        """The whole number at or above each element."""
        return scalar.ceil(self)

    def trunc(self) -> Variable:
        """The whole part of each element."""
        return scalar.trunc(self)

    def conj(self) -> Variable:
        """The same values, since every dtype is real."""
        return seldom.conj(self)

    conjugate = conj
    real = property(conj)

    @property
    def imag(self) -> Variable:
        """Zeros, since every dtype is real."""
        return seldom.imag(self)

    def deg2rad(self) -> Variable:
        """Degrees as radians."""
        return seldom.deg2rad(self)

    def rad2deg(self) -> Variable:
        """Radians as degrees."""
        return seldom.rad2deg(self)

    def sqrt(self) -> Variable:
        """The square root of each element."""
        return scalar.sqrt(self)

    def exp(self) -> Variable:
        """e to the power of each element."""
        return scalar.exp(self)

    def exp2(self) -> Variable:
        """2 to the power of each element."""
        return scalar.exp2(self)

    def expm1(self) -> Variable:
        """`exp(x) - 1`, accurate near 0."""
        return scalar.expm1(self)

    def log(self) -> Variable:
        """The natural logarithm of each element."""
        return scalar.log(self)

    def log2(self) -> Variable:
        """The base-2 logarithm of each element."""
        return scalar.log2(self)

    def log10(self) -> Variable:
        """The base-10 logarithm of each element."""
        return scalar.log10(self)

    def log1p(self) -> Variable:
        """`log(1 + x)`, accurate near 0."""
        return scalar.log1p(self)

    def sin(self) -> Variable:
        """The sine of each element."""
        return scalar.sin(self)

    def cos(self) -> Variable:
        """The cosine of each element."""
        return scalar.cos(self)

    def tan(self) -> Variable:
        """The tangent of each element."""
        return scalar.tan(self)

    def arcsin(self) -> Variable:
        """The inverse sine of each element."""
        return scalar.arcsin(self)

    def arccos(self) -> Variable:
        """The inverse cosine of each element."""
        return scalar.arccos(self)

    def arctan(self) -> Variable:
        """The inverse tangent of each element."""
        return scalar.arctan(self)

    def sinh(self) -> Variable:
        """The hyperbolic sine of each element."""
        return scalar.sinh(self)

    def cosh(self) -> Variable:
        """The hyperbolic cosine of each element."""
        return scalar.cosh(self)

    def tanh(self) -> Variable:
        """The hyperbolic tangent of each element."""
        return scalar.tanh(self)

    def arcsinh(self) -> Variable:
        """The inverse hyperbolic sine of each element."""
        return scalar.arcsinh(self)

    def arccosh(self) -> Variable:
        """The inverse hyperbolic cosine of each element."""
        return scalar.arccosh(self)

    def arctanh(self) -> Variable:
        """The inverse hyperbolic tangent of each element."""
        return scalar.arctanh(self)
