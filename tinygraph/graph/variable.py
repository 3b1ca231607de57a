"""The one kind of node. A variable is a leaf, or the result of an op on other variables.

    x = T.vector("x")   # a leaf: op is None
    y = T.exp(x)        # op is exp, and inputs are (x,)

A variable's `type`, `op` and `inputs` never change. Variables compare by identity, so that they
can be keys in dictionaries; `T.eq` compares their values.

The node is the first screen of the class. The rest spells `x + y` and `x.sum()`, each by calling
a function of the same meaning.
"""

from __future__ import annotations

import copy
import importlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

from tinygraph.graph.origin import Origin, current_origin
from tinygraph.graph.storage import Storage


@cache
def _later(module: str) -> ModuleType:
    """A module of a later layer, imported when it is first used.

    `x + y` needs the op `add`, and that op needs `Variable`, so this file cannot import it at the
    top. This is the only import in tinygraph that points from an earlier layer to a later one.
    """
    return importlib.import_module(f"tinygraph.{module}")


class Variable:
    """A symbolic tensor: it has a dtype and a number of axes, and no value until a function runs.

    Make one with `T.matrix` and its kin, or by computing with other variables.

    >>> v, h = T.dvector("v"), T.dvector("h")
    >>> y = T.exp(v) - h
    >>> y
    exp(v) - h
    >>> y.op, y.inputs
    (sub, (exp(v), h))
    """

    __match_args__ = ("op", "inputs")
    __array_priority__ = 1000  # so that NumPy leaves `array + variable` to our __radd__

    def __init__(
        self,
        type: Any,
        op: Any = None,
        inputs: Sequence[Variable] = (),
        name: str | None = None,
        origin: Origin | None = None,
    ) -> None:
        self.type = type
        self.op = op
        self.inputs = tuple(inputs)
        self.name = name
        self.origin = origin or current_origin()

    @property
    def dtype(self) -> str:
        """The name of the elements' type, such as "float32"."""
        return self.type.dtype

    @property
    def broadcastable(self) -> tuple[bool, ...]:
        """For each axis, whether it is sure to have length 1. Only such an axis broadcasts."""
        return self.type.broadcastable

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.type.broadcastable)

    @cached_property
    def tag(self) -> SimpleNamespace:
        """A place for any notes of your own, and for `tag.test_value`."""
        return SimpleNamespace()

    @property
    def owner(self) -> Apply | None:
        """The op and its inputs as Theano groups them, or None for a leaf."""
        return None if self.op is None else Apply(self.op, list(self.inputs), [self])

    def with_inputs(self, inputs: Sequence[Variable]) -> Variable:
        """The same op on other inputs of the same types."""
        if tuple(inputs) == self.inputs:
            return self
        return Variable(self.type, self.op, inputs, self.name, self.origin)

    # Running, showing and copying

    def eval(self, inputs_to_values: Mapping[Variable, Any] | None = None) -> Any:
        """The value, given a value for each input that it depends on.

        >>> x = T.dvector("x")
        >>> (2 * x).eval({x: [1, 2]})
        array([2., 4.])
        """
        return _later("compile.function").evaluate(self, inputs_to_values)

    def __repr__(self) -> str:
        if self.name is not None:
            return str(self.name)
        if self.op is None:
            return f"<{self.type}>"
        return _later("printing.summary").text(self)

    def _repr_latex_(self) -> str | None:
        """What a notebook typesets."""
        return _later("printing.summary").latex(self)

    def _formula(self, depth: int = 3) -> str:
        """For an error message: the top of the formula, even if the variable has a name."""
        return _later("printing.formulas").brief(self, depth)

    def __reduce__(self) -> tuple[Any, ...]:
        return _later("graph.pickling").reduce_variable(self)

    def __copy__(self) -> Variable:
        return _later("graph.pickling").copy_variable(self)

    @staticmethod
    def _stack(items: Any) -> Variable:
        """For `as_variable`, which needs an op to convert a list that holds variables."""
        return _later("ops.shape").stack(items)

    @staticmethod
    def _sparse() -> ModuleType:
        """For `shared` and `dot`, which also take SciPy's sparse matrices."""
        return _later("sparse")

    # Operators

    def __add__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").add(self, other)

    def __radd__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").add(other, self)

    def __sub__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").sub(self, other)

    def __rsub__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").sub(other, self)

    def __mul__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").mul(self, other)

    def __rmul__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").mul(other, self)

    def __truediv__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").true_div(self, other)

    def __rtruediv__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").true_div(other, self)

    def __floordiv__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").floor_div(self, other)

    def __rfloordiv__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").floor_div(other, self)

    def __mod__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").mod(self, other)

    def __rmod__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").mod(other, self)

    def __pow__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").power(self, other)

    def __rpow__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").power(other, self)

    def __matmul__(self, other: TensorLike) -> Variable:
        return _later("tensor.products").dot(self, other)

    def __rmatmul__(self, other: TensorLike) -> Variable:
        return _later("tensor.products").dot(other, self)

    def __and__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").and_(self, other)

    def __rand__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").and_(other, self)

    def __or__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").or_(self, other)

    def __ror__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").or_(other, self)

    def __xor__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").xor(self, other)

    def __rxor__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").xor(other, self)

    def __divmod__(self, other: TensorLike) -> tuple[Variable, Variable]:
        return self // other, self % other

    def __lt__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").lt(self, other)

    def __le__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").le(self, other)

    def __gt__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").gt(self, other)

    def __ge__(self, other: TensorLike) -> Variable:
        return _later("ops.scalar").ge(self, other)

    def __neg__(self) -> Variable:
        return _later("ops.scalar").neg(self)

    def __abs__(self) -> Variable:
        return _later("ops.scalar").absolute(self)

    def __invert__(self) -> Variable:
        return _later("ops.scalar").invert(self)

    def __getitem__(self, key: Any) -> Variable:
        return _later("ops.index").getitem(self, key)

    def __bool__(self) -> bool:
        # `if x > 0:` cannot be decided before x has a value, so it must fail. But old code also
        # writes `if not W:` to mean `if W is None:`, so every other variable counts as true.
        scalar = _later("ops.scalar")
        if self.op in (scalar.lt, scalar.le, scalar.gt, scalar.ge):
            raise TypeError(
                f"the symbolic comparison {self} has no truth value yet; use T.switch or ifelse"
            )
        return True

    def __iter__(self) -> Iterator[Variable]:
        # This allows `rows, columns = x.shape`. Most other lengths are unknown until a call.
        try:
            length = _later("tensor.shapes").get_vector_length(self)
        except ValueError as error:
            raise TypeError(f"cannot iterate: {error}; index it, or use T.sum or scan") from None
        return iter([self[position] for position in range(length)])

    # Shapes and dtypes

    @property
    def shape(self) -> Variable:
        """The lengths of the axes, as a symbolic int64 vector."""
        return _later("ops.shape").shape(self)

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
        order = axes[0] if is_one_sequence else axes or None
        return _later("tensor.shapes").transpose(self, order)

    def dimshuffle(self, *pattern: int | str | Sequence[int | str]) -> Variable:
        """Reorder the axes. "x" adds an axis of length 1, and such an axis may be left out.

        >>> T.dvector("v").dimshuffle(0, "x").type
        TensorType(float64, col)
        """
        return _later("tensor.shapes").dimshuffle(self, *pattern)

    def reshape(self, shape: TensorLike, ndim: int | None = None) -> Variable:
        """The same elements in another shape, which is one tuple. See `T.reshape`."""
        shapes = _later("tensor.shapes")
        is_written_out = not isinstance(shape, Variable)
        if ndim is not None and is_written_out and len(shapes.sizes_of(shape)) != ndim:
            raise ValueError(
                f"reshape takes the shape as one tuple, and then ndim; got {shape!r} and {ndim}"
            )
        return shapes.reshape(self, shape, ndim)

    def flatten(self, ndim: int | None = None, outdim: int | None = None) -> Variable:
        """A vector of all the elements. With `ndim=2`, (n, a, b) -> (n, a * b)."""
        return _later("tensor.shapes").flatten(self, ndim, outdim)

    ravel = flatten

    def swapaxes(self, axis1: int, axis2: int) -> Variable:
        """Two axes exchanged."""
        return _later("tensor.shapes").swapaxes(self, axis1, axis2)

    def squeeze(self) -> Variable:
        """Without the broadcastable axes."""
        return _later("tensor.shapes").squeeze(self)

    def zeros_like(self, dtype: DTypeLike | None = None, opt: bool = False) -> Variable:
        """Zeros of this shape."""
        return _later("tensor.shapes").zeros_like(self, dtype, opt)

    def ones_like(self, dtype: DTypeLike | None = None, opt: bool = False) -> Variable:
        """Ones of this shape."""
        return _later("tensor.shapes").ones_like(self, dtype, opt)

    def fill(self, value: TensorLike) -> Variable:
        """`value`, repeated to this shape."""
        return _later("tensor.shapes").fill(self, value)

    def astype(self, dtype: DTypeLike) -> Variable:
        """The values converted to `dtype`, which may be "floatX"."""
        return _later("ops.scalar").cast(self, dtype)

    def copy(self, name: str | None = None) -> Variable:
        """A new node with the same value, which can have a name of its own."""
        duplicate = _later("ops.scalar").CASTS[self.dtype](self)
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
        return _later("tensor.reductions").sum(self, axis, dtype, keepdims, acc_dtype)

    def prod(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        keepdims: bool = False,
        acc_dtype: DTypeLike | None = None,
        no_zeros_in_input: bool = False,
    ) -> Variable:
        """The product over `axis`, or over all axes. See `T.prod`."""
        return _later("tensor.reductions").prod(self, axis, dtype, keepdims, acc_dtype)

    def mean(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        op: bool = False,
        keepdims: bool = False,
        acc_dtype: DTypeLike | None = None,
    ) -> Variable:
        """The mean over `axis`, or over all axes. See `T.mean`."""
        return _later("tensor.reductions").mean(self, axis, dtype, op, keepdims, acc_dtype)

    def var(
        self, axis: Axes = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False
    ) -> Variable:
        """The variance over `axis`, or over all axes. See `T.var`."""
        return _later("tensor.reductions").var(self, axis, ddof, keepdims, corrected)

    def std(
        self, axis: Axes = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False
    ) -> Variable:
        """The standard deviation over `axis`, or over all axes. See `T.std`."""
        return _later("tensor.reductions").std(self, axis, ddof, keepdims, corrected)

    def norm(self, L: float, axis: Axes = None, keepdims: bool = False) -> Variable:
        """`sum(abs(x) ** L) ** (1 / L)` over `axis`, or over all axes."""
        return _later("tensor.reductions").norm(self, L, axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Variable:
        """The largest element, along `axis` or in the whole tensor."""
        return _later("tensor.reductions").max(self, axis, keepdims)

    def min(self, axis: Axes = None, keepdims: bool = False) -> Variable:
        """The smallest element, along `axis` or in the whole tensor."""
        return _later("tensor.reductions").min(self, axis, keepdims)

    def argmax(self, axis: Axes = None, keepdims: bool = False) -> Variable:
        """The position of the first largest element, along `axis` or in the whole tensor."""
        return _later("tensor.reductions").argmax(self, axis, keepdims)

    def argmin(self, axis: Axes = None, keepdims: bool = False) -> Variable:
        """The position of the first smallest element, along `axis` or in the whole tensor."""
        return _later("tensor.reductions").argmin(self, axis, keepdims)

    def any(self, axis: Axes = None, keepdims: bool = False) -> Variable:
        """Whether any element is not zero, along `axis` or in the whole tensor."""
        return _later("tensor.reductions").any(self, axis, keepdims)

    def all(self, axis: Axes = None, keepdims: bool = False) -> Variable:
        """Whether no element is zero, along `axis` or in the whole tensor."""
        return _later("tensor.reductions").all(self, axis, keepdims)

    def ptp(self, axis: Axes = None) -> Variable:
        """The largest element minus the smallest, along `axis` or in the whole tensor."""
        return _later("tensor.reductions").ptp(self, axis)

    def trace(self) -> Variable:
        """The sum of a matrix's diagonal."""
        return self.diagonal().sum(axis=-1)

    # Running totals, products and selections

    def cumsum(self, axis: int | None = None) -> Variable:
        """The running sum along `axis`, or along the flattened tensor."""
        return _later("tensor.reductions").cumsum(self, axis)

    def cumprod(self, axis: int | None = None) -> Variable:
        """The running product along `axis`, or along the flattened tensor."""
        return _later("tensor.reductions").cumprod(self, axis)

    def dot(self, b: TensorLike) -> Variable:
        """The matrix product: (n, k) and (k, m) -> (n, m). See `T.dot`."""
        return _later("tensor.products").dot(self, b)

    def take(self, indices: TensorLike, axis: int | None = None, mode: str = "raise") -> Variable:
        """The elements at `indices` along `axis`. See `T.take`."""
        return _later("tensor.selections").take(self, indices, axis, mode)

    def sort(self, axis: int | None = -1, kind: str = "quicksort", order: None = None) -> Variable:
        """The elements in rising order along `axis`."""
        return _later("tensor.selections").sort(self, axis, kind, order)

    def argsort(
        self, axis: int | None = -1, kind: str = "quicksort", order: None = None
    ) -> Variable:
        """The positions that would sort the elements along `axis`."""
        return _later("tensor.selections").argsort(self, axis, kind, order)

    def nonzero(self, return_matrix: bool = False) -> Any:
        """Where the elements are not zero, as a vector for each axis. See `T.nonzero`."""
        return _later("tensor.selections").nonzero(self, return_matrix)

    def nonzero_values(self) -> Variable:
        """A vector of the elements that are not zero."""
        return _later("tensor.selections").nonzero_values(self)

    def repeat(self, repeats: TensorLike, axis: int | None = None) -> Variable:
        """Each element `repeats` times over. See `T.repeat`."""
        return _later("tensor.selections").repeat(self, repeats, axis)

    def diagonal(self, offset: TensorLike = 0, axis1: int = 0, axis2: int = 1) -> Variable:
        """The diagonal that lies `offset` places above the main one: (n, n) -> (n,)."""
        return _later("tensor.selections").diagonal(self, offset, axis1, axis2)

    # Functions of each element

    def clip(self, min: TensorLike, max: TensorLike) -> Variable:
        """Each element, moved into the range from `min` to `max`."""
        return _later("tensor.arithmetic").clip(self, min, max)

    def round(self, mode: str | None = None) -> Variable:
        """The nearest whole number. See `T.round` for halves."""
        return _later("tensor.arithmetic").round(self, mode)

    def floor(self) -> Variable:
        """The whole number at or below each element."""
        return _later("ops.scalar").floor(self)

    def ceil(self) -> Variable:
        """The whole number at or above each element."""
        return _later("ops.scalar").ceil(self)

    def trunc(self) -> Variable:
        """The whole part of each element."""
        return _later("ops.scalar").trunc(self)

    def sqrt(self) -> Variable:
        """The square root of each element."""
        return _later("ops.scalar").sqrt(self)

    def exp(self) -> Variable:
        """e to the power of each element."""
        return _later("ops.scalar").exp(self)

    def exp2(self) -> Variable:
        """2 to the power of each element."""
        return _later("ops.scalar").exp2(self)

    def expm1(self) -> Variable:
        """`exp(x) - 1`, accurate near 0."""
        return _later("ops.scalar").expm1(self)

    def log(self) -> Variable:
        """The natural logarithm of each element."""
        return _later("ops.scalar").log(self)

    def log2(self) -> Variable:
        """The base-2 logarithm of each element."""
        return _later("ops.scalar").log2(self)

    def log10(self) -> Variable:
        """The base-10 logarithm of each element."""
        return _later("ops.scalar").log10(self)

    def log1p(self) -> Variable:
        """`log(1 + x)`, accurate near 0."""
        return _later("ops.scalar").log1p(self)

    def sin(self) -> Variable:
        """The sine of each element."""
        return _later("ops.scalar").sin(self)

    def cos(self) -> Variable:
        """The cosine of each element."""
        return _later("ops.scalar").cos(self)

    def tan(self) -> Variable:
        """The tangent of each element."""
        return _later("ops.scalar").tan(self)

    def arcsin(self) -> Variable:
        """The inverse sine of each element."""
        return _later("ops.scalar").arcsin(self)

    def arccos(self) -> Variable:
        """The inverse cosine of each element."""
        return _later("ops.scalar").arccos(self)

    def arctan(self) -> Variable:
        """The inverse tangent of each element."""
        return _later("ops.scalar").arctan(self)

    def sinh(self) -> Variable:
        """The hyperbolic sine of each element."""
        return _later("ops.scalar").sinh(self)

    def cosh(self) -> Variable:
        """The hyperbolic cosine of each element."""
        return _later("ops.scalar").cosh(self)

    def tanh(self) -> Variable:
        """The hyperbolic tangent of each element."""
        return _later("ops.scalar").tanh(self)

    def arcsinh(self) -> Variable:
        """The inverse hyperbolic sine of each element."""
        return _later("ops.scalar").arcsinh(self)

    def arccosh(self) -> Variable:
        """The inverse hyperbolic cosine of each element."""
        return _later("ops.scalar").arccosh(self)

    def arctanh(self) -> Variable:
        """The inverse hyperbolic tangent of each element."""
        return _later("ops.scalar").arctanh(self)


TensorLike: TypeAlias = Variable | ArrayLike | Sequence["TensorLike"]
"""What converts to a variable: a variable, a number, an array, or a nested list of these."""

Axes: TypeAlias = int | Sequence[int] | None
"""One axis, several, or None for all. A negative number counts from the last axis."""


class Apply(NamedTuple):
    """An op with its inputs and outputs: Theano's view of a computed variable, `variable.owner`."""

    op: Any
    inputs: list[Variable]
    outputs: list[Variable]

    def __hash__(self) -> int:
        return hash(self.outputs[0])

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(str, self.inputs))})"


class Constant(Variable):
    """A leaf whose value, the array `data`, is fixed. `T.constant` makes one."""

    def __init__(self, type: Any, data: Any, name: str | None = None) -> None:
        super().__init__(type, name=name)
        self.data = data

    @property
    def value(self) -> Any:
        """Another name for `data`."""
        return self.data

    def __repr__(self) -> str:
        if self.name is not None:
            return str(self.name)
        if self.data.size > 6:
            return f"<constant {self.data.shape}>"
        return " ".join(str(self.data).split())  # on one line


class SharedVariable(Variable):
    """A leaf that keeps its value between calls, such as a weight. `tinygraph.shared` makes one.

    Functions read it without being passed it, and change it through their `updates`.
    """

    default_update: Variable  # present only once it is assigned, as in Theano

    def __init__(
        self,
        type: Any,
        value: Any,
        name: str | None = None,
        strict: bool = False,
        allow_downcast: bool | None = None,
        borrow: bool = False,
    ) -> None:
        super().__init__(type, name=name)
        self._conversion = strict, allow_downcast
        self._storage = Storage(self._accepted(value, borrow))

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """A copy of the value, or with `borrow` the value itself, which updates leave as it is."""
        return self._storage.get(borrow)

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        """Hold a copy of `new_value` from now on, or with `borrow` the array itself."""
        self._storage.set(self._accepted(new_value, borrow))

    def _accepted(self, new_value: Any, borrow: bool) -> Any:
        try:
            value = self.type.filter(new_value, *self._conversion)
        except TypeError as error:
            raise TypeError(f"bad value for the shared variable {self}: {error}") from None
        return value if borrow else copy.deepcopy(value)

    def __setstate__(self, labels: dict[str, Any]) -> None:
        """A pickle holds the plain value in place of the storage."""
        vars(self).update(labels)
        if "_storage" in labels:
            self._storage = Storage(self.type.filter(labels["_storage"]))
