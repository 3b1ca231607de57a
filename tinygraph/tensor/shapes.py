"""Laying a tensor out anew, and making tensors of a given shape."""

from collections.abc import Sequence
from typing import Any

from tinygraph.configuration import config
from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.types import is_float, upcast
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, build_key
from tinygraph.ops.integers import ARange
from tinygraph.ops.markers import Marker
from tinygraph.ops.scalar import cast
from tinygraph.ops.shape import (
    Alloc,
    DimShuffle,
    Fill,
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


def as_tensor_variable(x: Any, name: str | None = None, ndim: int | None = None) -> Variable:
    variable = as_variable(x)
    if name is not None and variable is not x:
        variable.name = name
    if ndim is None or ndim == variable.ndim:
        return variable
    return dimshuffle(
        variable,
        [axis if axis >= 0 else "x" for axis in range(variable.ndim - ndim, variable.ndim)],
    )


def get_vector_length(v: Any) -> int:
    """The length of a vector for which the graph alone tells it, such as a shape."""
    v = as_variable(v)
    if isinstance(v, Constant) and v.ndim:
        return len(v.data)
    if v.ndim == 1:
        while isinstance(v.op, Elemwise | Rebroadcast | Marker) and not v.broadcastable[0]:
            v = min((x for x in v.inputs if x.ndim), key=lambda x: x.broadcastable)
        if v.broadcastable[0] or isinstance(v, Constant):
            return 1 if v.broadcastable[0] else len(v.data)
        if isinstance(v.op, ShapeOf):
            return v.inputs[0].ndim
        if isinstance(v.op, Join):
            return sum(map(get_vector_length, v.inputs))
        if (
            isinstance(v.op, Index)
            and v.op.is_basic
            and all(isinstance(x, Constant) for x in v.inputs[1:])
        ):
            if v.inputs[0].ndim == 1:
                key = build_key(v.op.form, [x.data for x in v.inputs[1:]], ())
                return len(range(get_vector_length(v.inputs[0]))[key[0]])
    raise ValueError(f"the length of {v} is not known until the function runs")


def sizes_of(shape: Any, ndim: int | None = None) -> list[Variable]:
    """A shape as scalars. It may be a sequence, a symbolic vector or a single length."""
    if isinstance(shape, list | tuple):
        return [as_variable(size) for size in shape]
    shape = as_variable(shape)
    if isinstance(shape, Constant):
        return [constant(size) for size in shape.data.ravel()]
    return (
        [shape[axis] for axis in range(ndim or get_vector_length(shape))] if shape.ndim else [shape]
    )


def reshape(x: Any, newshape: Any, ndim: int | None = None) -> Variable:
    return Reshape()(x, *sizes_of(newshape, ndim))


@composed(1)
def flatten(x: Any, ndim: int | None = None, outdim: int | None = None) -> Variable:
    """Keep the first ndim - 1 axes, and make one of the rest."""
    x, ndim = as_variable(x), ndim or outdim or 1
    if not 1 <= ndim <= max(x.ndim, 1):
        raise ValueError(f"cannot flatten the {x.ndim} dimensions of {x} to {ndim}")
    if ndim == x.ndim:
        return x
    sizes = lengths(x)
    rest: Variable = constant(1, dtype="int64")
    for size, single in zip(sizes[ndim - 1 :], x.broadcastable[ndim - 1 :]):
        rest = rest if single else rest * size  # -1 would be ambiguous beside a length of 0
    return Reshape()(x, *sizes[: ndim - 1], rest)


def dimshuffle(x: Variable, *pattern: Any) -> Variable:
    order = pattern[0] if len(pattern) == 1 and isinstance(pattern[0], list | tuple) else pattern
    return DimShuffle(tuple(axis if axis == "x" else int(axis) for axis in order))(x)


def transpose(x: Any, axes: Sequence[int] | None = None) -> Variable:
    x = as_variable(x)
    return dimshuffle(
        x, [normal_axis(axis, x.ndim) for axis in (range(x.ndim)[::-1] if axes is None else axes)]
    )


def swapaxes(y: Any, axis1: int, axis2: int) -> Variable:
    order = list(range(as_variable(y).ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(y, order)


def squeeze(x: Variable) -> Variable:
    return dimshuffle(x, [axis for axis, single in enumerate(x.broadcastable) if not single])


def shape_padright(t: Any, n_ones: int = 1) -> Variable:
    t = as_variable(t)
    return dimshuffle(t, [*range(t.ndim), *"x" * n_ones])


def _declared(x: Any, axes: Sequence[int], single: bool) -> Variable:
    pattern = list(as_variable(x).broadcastable)
    for axis in axes:
        pattern[normal_axis(axis, len(pattern))] = single
    return patternbroadcast(x, pattern)


def addbroadcast(x: Any, *axes: int) -> Variable:
    return _declared(x, axes, True)


def unbroadcast(x: Any, *axes: int) -> Variable:
    return _declared(x, axes, False)


def join(axis: Any, *tensors: Any) -> Variable:
    return concatenate(tensors, axis)


def horizontal_stack(*matrices: Any) -> Variable:
    return concatenate(matrices, 1)


def vertical_stack(*matrices: Any) -> Variable:
    return concatenate(matrices, 0)


def stacklists(arg: Any) -> Variable:
    return (
        stack([stacklists(item) for item in arg])
        if isinstance(arg, list | tuple)
        else as_variable(arg)
    )


def specify_shape(x: Any, shape: Any) -> Variable:
    """x, or a ValueError when the function runs if it has another shape."""
    x = as_variable(x)
    if len(sizes := sizes_of(shape, x.ndim)) != x.ndim:
        raise ValueError(f"{x} has {x.ndim} dimensions, so its shape cannot be {shape}")
    model = unbroadcast(zeros(sizes, "int8"), *range(x.ndim))
    return patternbroadcast(fill(model, unbroadcast(x, *range(x.ndim))), x.broadcastable)


def alloc(value: Any, *shape: Any) -> Variable:
    return Alloc()(value, *shape)


def zeros(shape: Any, dtype: Any = None) -> Variable:
    return alloc(constant(0, dtype=dtype or config.floatX), *sizes_of(shape))


def ones(shape: Any, dtype: Any = None) -> Variable:
    return alloc(constant(1, dtype=dtype or config.floatX), *sizes_of(shape))


def fill(model: Any, value: Any) -> Variable:
    return Fill()(value, model)


def zeros_like(model: Any, dtype: Any = None, opt: bool = False) -> Variable:
    return fill(model, constant(0, dtype=dtype or as_variable(model).dtype))


def ones_like(model: Any, dtype: Any = None, opt: bool = False) -> Variable:
    return fill(model, constant(1, dtype=dtype or as_variable(model).dtype))


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Variable:
    bounds = [
        as_variable(bound) for bound in ((0, start, step) if stop is None else (start, stop, step))
    ]
    if dtype is None:
        dtype = upcast(*[bound.dtype for bound in bounds])
        dtype = dtype if is_float(dtype) else "int64"
    return ARange(cast(0, dtype).dtype)(*bounds)
