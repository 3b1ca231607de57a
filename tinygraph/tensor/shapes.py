"""Laying a tensor out anew, and making tensors of a given shape.

A shape may be a tuple of numbers and symbolic scalars, or a symbolic vector such as `x.shape`.
"""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from tinygraph.configuration import config
from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.types import is_float, upcast
from tinygraph.graph.variable import Constant, TensorLike, Variable
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.checks import require
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, build_key
from tinygraph.ops.integers import ARange
from tinygraph.ops.markers import Marker
from tinygraph.ops.scalar import cast, eq
from tinygraph.ops.shape import (
    Alloc,
    Join,
    Rebroadcast,
    Reshape,
    ShapeOf,
    concatenate,
    lengths,
    normal_axis,
    patternbroadcast,
    stack,
)


def as_tensor_variable(x: TensorLike, name: str | None = None, ndim: int | None = None) -> Variable:
    """`x` itself if it is a variable, or else a new variable with that value and `name`.

    To reach `ndim` axes, broadcastable ones are added or dropped on the left.
    """
    variable = as_variable(x)
    if name is not None and variable is not x:
        variable.name = name
    if ndim is None or ndim == variable.ndim:
        return variable
    last_axes = range(variable.ndim - ndim, variable.ndim)
    return dimshuffle(variable, [axis if axis >= 0 else "x" for axis in last_axes])


def get_vector_length(v: TensorLike) -> int:
    """The length of a vector, if the graph alone tells it. If not, this raises ValueError.

    >>> T.get_vector_length(T.tensor4().shape[1:])
    3
    """
    v = as_variable(v)
    if v.ndim == 1:
        v = _source_of_length(v)
    if isinstance(v, Constant) and v.ndim:
        return len(v.data)
    if v.ndim == 1:
        if v.broadcastable[0]:
            return 1
        if isinstance(v.op, ShapeOf):
            return v.inputs[0].ndim
        if isinstance(v.op, Join):
            return sum(get_vector_length(part) for part in v.inputs)
        if isinstance(v.op, Index) and v.op.is_basic and v.inputs[0].ndim == 1:
            whole, *bounds = v.inputs
            fixed_bounds = [bound.data for bound in bounds if isinstance(bound, Constant)]
            if len(fixed_bounds) == len(bounds):
                the_slice = build_key(v.op.form, fixed_bounds, ())[0]
                return len(range(get_vector_length(whole))[the_slice])
    raise ValueError(f"the length of {v} is not known until the function runs")


def _source_of_length(v: Variable) -> Variable:
    """An earlier vector of the same length: `x.shape * 2` is as long as `x.shape`."""
    while isinstance(v.op, Elemwise | Rebroadcast | Marker) and not v.broadcastable[0]:
        vectors = [x for x in v.inputs if x.ndim]
        not_broadcast = [x for x in vectors if not x.broadcastable[0]]
        v = (not_broadcast or vectors)[0]
    return v


def sizes_of(shape: TensorLike, ndim: int | None = None) -> list[Variable]:
    """A shape as a list of scalars. It may be a sequence, a symbolic vector or a single length."""
    if isinstance(shape, list | tuple):
        return [as_variable(size) for size in shape]
    shape = as_variable(shape)
    if isinstance(shape, Constant):
        return [constant(size) for size in shape.data.ravel()]
    if shape.ndim == 0:
        return [shape]
    try:
        count = get_vector_length(shape)
    except ValueError:
        if ndim is None:
            raise
        count = ndim
        shape = require(shape, eq(shape.shape[0], ndim), f"expected a vector of {ndim} lengths")
    if ndim is not None and ndim != count:
        raise ValueError(f"expected a vector of {ndim} lengths, but {shape} has {count}")
    return [shape[axis] for axis in range(count)]


def reshape(x: TensorLike, newshape: TensorLike, ndim: int | None = None) -> Variable:
    """The same elements in another shape. One length may be -1, for whatever is left over.

    `ndim` is needed only if `newshape` is a symbolic vector whose length the graph does not tell.

    >>> T.reshape(T.arange(4), (2, -1)).eval().tolist()
    [[0, 1], [2, 3]]
    """
    return Reshape()(x, *sizes_of(newshape, ndim))


@composed(1)
def flatten(x: TensorLike, ndim: int | None = None, outdim: int | None = None) -> Variable:
    """A vector of all the elements. With `ndim=2`, (n, a, b) -> (n, a * b), and so on.

    `outdim` is an older name for `ndim`.
    """
    x = as_variable(x)
    ndim = ndim or outdim or 1
    if not 1 <= ndim <= max(x.ndim, 1):
        raise ValueError(f"cannot flatten the {x.ndim} dimensions of {x} to {ndim}")
    if ndim == x.ndim:
        return x
    sizes = lengths(x)
    # A length of -1 has no meaning beside a length of 0, so we multiply the last length out.
    last_size: Variable = constant(1, dtype="int64")
    for axis in range(ndim - 1, x.ndim):
        if not x.broadcastable[axis]:
            last_size = last_size * sizes[axis]
    return Reshape()(x, *sizes[: ndim - 1], last_size)


def dimshuffle(x: Variable, *pattern: Any) -> Variable:
    """As `Variable.dimshuffle`. The pattern is one list, or the arguments themselves."""
    is_one_list = len(pattern) == 1 and isinstance(pattern[0], list | tuple)
    order = pattern[0] if is_one_list else pattern
    return DimShuffle(tuple(axis if axis == "x" else int(axis) for axis in order))(x)


def transpose(x: TensorLike, axes: Sequence[int] | None = None) -> Variable:
    """The axes in the order `axes`, or reversed: (rows, columns) -> (columns, rows)."""
    x = as_variable(x)
    order = reversed(range(x.ndim)) if axes is None else axes
    return dimshuffle(x, [normal_axis(axis, x.ndim) for axis in order])


def swapaxes(y: TensorLike, axis1: int, axis2: int) -> Variable:
    """Two axes exchanged: with 0 and 1, (a, b, c) -> (b, a, c)."""
    order = list(range(as_variable(y).ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(y, order)


def squeeze(x: Variable) -> Variable:
    """Without the axes that the type says are broadcastable: a row (1, n) -> (n,)."""
    return dimshuffle(x, [axis for axis in range(x.ndim) if not x.broadcastable[axis]])


def shape_padright(t: TensorLike, n_ones: int = 1) -> Variable:
    """With `n_ones` broadcastable axes added on the right: (n,) -> (n, 1)."""
    t = as_variable(t)
    new_axes = ["x"] * n_ones
    return dimshuffle(t, [*range(t.ndim), *new_axes])


def addbroadcast(x: TensorLike, *axes: int) -> Variable:
    """x, with a type that lets these axes broadcast. Their length must be 1 when it is computed."""
    return _declared(x, axes, broadcastable=True)


def unbroadcast(x: TensorLike, *axes: int) -> Variable:
    """x, with a type that no longer promises a length of 1 on these axes."""
    return _declared(x, axes, broadcastable=False)


def _declared(x: TensorLike, axes: Sequence[int], broadcastable: bool) -> Variable:
    pattern = list(as_variable(x).broadcastable)
    for axis in axes:
        pattern[normal_axis(axis, len(pattern))] = broadcastable
    return patternbroadcast(x, pattern)


def join(axis: int, *tensors: TensorLike) -> Variable:
    """`concatenate(tensors, axis)`, with the axis first."""
    return concatenate(tensors, axis)


def horizontal_stack(*matrices: TensorLike) -> Variable:
    """Side by side: (n, a) and (n, b) -> (n, a + b)."""
    return concatenate(matrices, 1)


def vertical_stack(*matrices: TensorLike) -> Variable:
    """One above the other: (a, m) and (b, m) -> (a + b, m)."""
    return concatenate(matrices, 0)


def stacklists(arg: TensorLike) -> Variable:
    """One tensor from nested lists of tensors, with a new leading axis for each level of lists."""
    if isinstance(arg, list | tuple):
        return stack([stacklists(item) for item in arg])
    return as_variable(arg)


def specify_shape(x: TensorLike, shape: TensorLike) -> Variable:
    """x, or a ValueError when the function runs if it has another shape."""
    x = as_variable(x)
    sizes = sizes_of(shape, x.ndim)
    if len(sizes) != x.ndim:
        raise ValueError(f"{x} has {x.ndim} dimensions, so its shape cannot be {shape!r}")
    # No op is needed for this: where no axis may broadcast, `fill` demands equal shapes.
    all_axes = range(x.ndim)
    model = unbroadcast(zeros(sizes, "int8"), *all_axes)
    checked = fill(model, unbroadcast(x, *all_axes))
    return patternbroadcast(checked, x.broadcastable)


def alloc(value: TensorLike, *shape: TensorLike) -> Variable:
    """`value`, repeated to a shape whose lengths are the remaining arguments.

    >>> T.alloc([1, 2], 2, 2).eval().tolist()
    [[1, 2], [1, 2]]
    """
    return Alloc()(value, *shape)


def zeros(shape: TensorLike, dtype: DTypeLike | None = None) -> Variable:
    """Zeros of this shape, by default in floatX."""
    return alloc(constant(0, dtype=dtype or config.floatX), *sizes_of(shape))


def ones(shape: TensorLike, dtype: DTypeLike | None = None) -> Variable:
    """Ones of this shape, by default in floatX."""
    return alloc(constant(1, dtype=dtype or config.floatX), *sizes_of(shape))


def fill(model: TensorLike, value: TensorLike) -> Variable:
    """`value`, broadcast against `model`, of which only the shape matters."""
    return Fill()(value, model)


def zeros_like(model: TensorLike, dtype: DTypeLike | None = None, opt: bool = False) -> Variable:
    """Zeros with the shape of `model`, and by default its dtype. `opt` changes nothing."""
    return fill(model, constant(0, dtype=dtype or as_variable(model).dtype))


def ones_like(model: TensorLike, dtype: DTypeLike | None = None, opt: bool = False) -> Variable:
    """Ones with the shape of `model`, and by default its dtype. `opt` changes nothing."""
    return fill(model, constant(1, dtype=dtype or as_variable(model).dtype))


def arange(
    start: TensorLike,
    stop: TensorLike | None = None,
    step: TensorLike = 1,
    dtype: DTypeLike | None = None,
) -> Variable:
    """A vector that counts from `start` to just before `stop`. `arange(n)` counts from 0.

    >>> T.arange(2, 8, 2).eval()
    array([2, 4, 6])
    """
    if stop is None:
        start, stop = 0, start
    bounds = [as_variable(start), as_variable(stop), as_variable(step)]
    if dtype is None:
        common = upcast(*[bound.dtype for bound in bounds])
        dtype = common if is_float(common) else "int64"
    return ARange(cast(0, dtype).dtype)(*bounds)
