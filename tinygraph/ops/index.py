"""Indexing as NumPy does it: reading `x[key]`, and making a copy of x with `x[key]` set or increased.

An op keeps the *form* of the key, and the key's numbers are its inputs. So `x[i:, None, rows]` has
the form (Slice(True, False, False), None, "array") and the inputs x, i, rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tinygraph.configuration import config
from tinygraph.graph import spelling
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.op import ArrayLibrary, Op, Shape, Value
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Constant, TensorLike, Variable
from tinygraph.ops import tangents
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.integers import ARange
from tinygraph.ops.scalar import eq, mul, switch
from tinygraph.ops.shape import Alloc, Reshape, lengths, shape_padleft


class Slice(NamedTuple):
    """Which parts of a slice are given."""

    start: bool
    stop: bool
    step: bool


# The other entries are None (a new axis), "int", "array", "mask", and "label": an array that
# may not be negative.
Form = tuple[Slice | str | None, ...]
ARRAYS = ("array", "label")


def entries(form: Form, indices: Sequence[Any]) -> Iterator[tuple[Any, Any, int]]:
    """Put a key together again. Yields each entry's kind, the entry, and the axis that it indexes."""
    remaining, axis = iter(indices), 0
    for kind in form:
        if isinstance(kind, Slice):
            yield kind, slice(*[next(remaining) if given else None for given in kind]), axis
            axis += 1
        elif kind is None:
            yield kind, None, axis
        else:
            entry = next(remaining)
            yield kind, entry, axis
            axis += entry.ndim if kind == "mask" else 1


def check_bounds(kind: str, index: Any, axis: int, size: int) -> None:
    """Raise unless each element of the array `index` lies on an axis of length `size`."""
    if not index.size:
        return
    lowest = 0 if kind == "label" else -size
    for value in (int(index.min()), int(index.max())):
        if not lowest <= value < size:
            if kind == "label":
                raise IndexError(
                    f"label {value} is out of bounds for {size} classes: "
                    f"labels run from 0 to {size - 1}"
                )
            raise IndexError(f"index {value} is out of bounds for axis {axis} with size {size}")


def build_key(form: Form, indices: Sequence[Any], shape: Shape) -> tuple:
    """The key for NumPy, from the values of the indices, for an array of this shape."""
    key: list[Any] = []
    for kind, entry, axis in entries(form, indices):
        if kind in ARRAYS:
            check_bounds(kind, entry, axis, shape[axis])
        elif kind == "int":
            entry = int(entry)
        elif isinstance(entry, slice):
            bounds = entry.start, entry.stop, entry.step
            entry = slice(*[None if bound is None else int(bound) for bound in bounds])
        key.append(entry)
    return (*key, ...)  # with the ellipsis, one element is still an array


def selected_shape(form: Form, indices: Sequence[Any], shape: Shape) -> Shape:
    """The shape of x[key], for which the contents of index arrays do not matter."""
    key = []
    for kind, entry, axis in entries(form, indices):
        if kind in ARRAYS and entry.size and not shape[axis]:
            raise IndexError(f"every index is out of bounds for axis {axis} with size 0")
        key.append(np.broadcast_to(0, entry.shape) if kind in ARRAYS else entry)
    model = np.broadcast_to(np.empty((), []), shape)  # elements of no bytes cost nothing to copy
    return model[(*key, ...)].shape


def _sizing(form: Form, indices: Sequence[Variable]) -> list[Variable] | None:
    """The bounds of the slices. Which element an integer or an array picks changes no shape."""
    if "mask" in form:
        return None
    slices = [entry for _, entry, _ in entries(form, indices) if isinstance(entry, slice)]
    bounds = [bound for entry in slices for bound in (entry.start, entry.stop, entry.step)]
    return [bound for bound in bounds if bound is not None]


@dataclass(frozen=True)
class Index(Op):
    """Index(form)(x, *indices) is x[key]."""

    form: Form
    data_inputs = 1

    @property
    def is_basic(self) -> bool:
        """Whether the key has only integers, slices and new axes, so that the result is a view."""
        return not any(kind in (*ARRAYS, "mask") for kind in self.form)

    def infer_type(self, x: Variable, *indices: Variable) -> TensorType:
        # Let NumPy place the axes, on a model in which only the broadcastable ones have length 1.
        def model(variable: Variable) -> np.ndarray:
            return np.zeros([1 if single else 2 for single in variable.broadcastable], int)

        key: list[Any] = []
        for kind, entry, _ in entries(self.form, indices):
            if isinstance(entry, slice):
                key.append(slice(None) if _keeps_a_single_element(entry) else slice(0))
            elif kind == "mask":
                key += [[0, 0]] * entry.ndim
            else:
                key.append(None if kind is None else model(entry))
        return TensorType(x.dtype, [length == 1 for length in model(x)[(*key, ...)].shape])

    def perform(self, xp: ArrayLibrary, x: Value, *indices: Value) -> Value:
        return xp.asarray(x)[build_key(self.form, indices, x.shape)]

    def grad(self, g: Variable, y: Variable, x: Variable, *indices: Variable) -> list[Variable]:
        zeros = Fill()(constant(0, dtype=x.dtype), x)
        return [Scatter(self.form, "inc")(zeros, g, *indices)]

    tangent = tangents.linear

    def sizing_inputs(self, inputs: Sequence[Variable]) -> Sequence[Variable] | None:
        return _sizing(self.form, inputs[1:])

    def infer_shape(self, x: Value, *indices: Value) -> Shape:
        return selected_shape(self.form, indices, x.shape)

    def __str__(self) -> str:
        return "Subtensor" if self.is_basic else "AdvancedSubtensor"


def _keeps_a_single_element(entry: slice) -> bool:
    parts = entry.start, entry.stop, entry.step
    if not all(part is None or isinstance(part, Constant) for part in parts):
        return False
    return len([0][slice(*[None if part is None else int(part.data) for part in parts])]) == 1


@dataclass(frozen=True)
class Scatter(Op):
    """Scatter(form, mode)(x, y, *indices) is x with `x[key] = y` ("set") or `x[key] += y` ("inc").

    Where an index repeats, increments add up and the last value set stays.
    """

    form: Form
    mode: str

    data_inputs = 2
    fresh = True

    def infer_type(self, x: Variable, y: Variable, *indices: Variable) -> TensorType:
        rank = Index(self.form).infer_type(x, *indices).ndim
        if y.ndim > rank:
            raise TypeError(
                f"cannot put the {y.ndim} dimensions of {y} into a part of {x} that has {rank}"
            )
        return x.type

    def perform(self, xp: ArrayLibrary, x: Value, y: Value, *indices: Value) -> Value:
        result = xp.array(x)
        if self.mode == "set" and not Index(self.form).is_basic:
            # NumPy writes in the order of memory, which must be ours for the last value to stay.
            y, indices = y.copy("C"), tuple(index.copy("C") for index in indices)
        key = build_key(self.form, indices, x.shape)
        y = y.astype(x.dtype, copy=False)
        if self.mode == "set":
            result[key] = y
        elif Index(self.form).is_basic:
            result[key] += y
        else:
            xp.add.at(result, key[:-1], y)
        return result

    def grad(
        self, g: Variable, y: Variable, x: Variable, part: Variable, *indices: Variable
    ) -> list[Variable]:
        for_x = g if self.mode == "inc" else self(g, 0, *indices)  # what was overwritten gets 0
        for_part = Index(self.form)(g, *indices)
        if self.mode == "set" and any(kind in ARRAYS for kind in self.form):
            for_part = switch(_is_last_write(self.form, x, indices), for_part, 0)
        return [for_x, for_part]

    tangent = tangents.linear

    def sizing_inputs(self, inputs: Sequence[Variable]) -> Sequence[Variable] | None:
        return _sizing(self.form, inputs[2:])

    def infer_shape(self, x: Value, y: Value, *indices: Value) -> Shape:
        np.broadcast_to(y, selected_shape(self.form, indices, x.shape))
        return x.shape

    def __str__(self) -> str:
        return f"{self.mode}_subtensor"


def _is_last_write(form: Form, x: Variable, indices: Sequence[Variable]) -> Variable:
    """For each element of x[key], whether no later one lies in the same place of x.

    Each write gets a number. We set those numbers, and see which of them can be read back. A slice
    repeats no place, so one element stands for its whole axis.
    """
    sizes = list(lengths(x))
    short_form: list[Slice | str | None] = []
    picks = []
    for kind, entry, axis in entries(form, indices):
        if isinstance(kind, Slice):
            sizes[axis] = constant(1)
            kind = Slice(False, False, False)
        elif kind is not None:
            picks.append(entry)
        short_form.append(kind)
    indexed = sum(kind is not None for kind in form)
    indexed += sum(pick.ndim - 1 for pick in picks if pick.dtype == "bool")
    sizes[indexed:] = [constant(1)] * (x.ndim - indexed)

    read, write = Index(tuple(short_form)), Scatter(tuple(short_form), "set")
    places = Alloc()(constant(0, dtype="int64"), *sizes)
    writes = lengths(read(places, *picks))
    numbers = Reshape()(ARange("int64")(0, reduce(mul, writes), 1), *writes)
    return eq(read(write(places, numbers, *picks), *picks), numbers)


def getitem(x: Variable, key: Any) -> Variable:
    """`x[key]`"""
    form: list[Slice | str | None] = []
    indices = []
    for part in _parts_of(key, x):
        if part is None:
            form.append(None)
        elif isinstance(part, slice):
            bounds = part.start, part.stop, part.step
            form.append(Slice(*[bound is not None for bound in bounds]))
            indices += [_as_index(bound, scalar=True) for bound in bounds if bound is not None]
        else:
            form.append(_kind_of(part))
            indices.append(part)
    return Index(tuple(form))(x, *indices)


def _kind_of(index: Variable) -> str:
    if index.dtype == "bool":
        return "mask"
    return "array" if index.ndim else "int"


def _parts_of(key: Any, x: Variable) -> list[Any]:
    """The key as a list of slices, variables and Nones, with any ellipsis written out."""
    if isinstance(key, list) and any(isinstance(part, slice) for part in key):
        key = tuple(key)  # as NumPy 1 read it
    parts = []
    used = 0  # how many axes of x the key indexes
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, slice):
            used += 1
        elif part is not None and part is not ...:
            part = _as_index(part)
            used += part.ndim if part.dtype == "bool" else 1
        parts.append(part)
    if used > x.ndim:
        raise IndexError(f"too many indices: {x} has {x.ndim} dimensions, but {used} were indexed")
    if parts.count(...) > 1:
        raise IndexError("an index can have only one ellipsis")
    if ... in parts:
        place = parts.index(...)
        parts[place : place + 1] = [slice(None)] * (x.ndim - used)
    elif None in parts and used and all(x.broadcastable[used:]):
        # Beside a new axis, Theano drops the broadcastable axes that a key does not mention. So
        # `column[:, None]` is still a column.
        if not any(isinstance(part, Variable) and part.ndim for part in parts):
            parts += [_as_index(0)] * (x.ndim - used)
    return parts


def _as_index(part: Any, scalar: bool = False) -> Variable:
    is_empty_list = isinstance(part, list) and not part  # which NumPy would make floats of
    index = constant(part, dtype="int64") if is_empty_list else as_variable(part)
    is_lone_bool = index.dtype == "bool" and index.ndim == 0
    if scalar and (is_float(index.dtype) or is_lone_bool or index.ndim):
        raise TypeError(f"a slice takes integer scalars, but {index} is {index.type}")
    if is_float(index.dtype) or is_lone_bool:
        raise TypeError(f"an index must hold integers, or be a mask, but {index} is {index.type}")
    if config.semantics == "0.8":
        spelling.conditions.warn_if_meant_as_mask(index)
    return index


def _scatter(part: Variable, y: TensorLike, mode: str) -> Variable:
    """`part` is x[key]. If it was transposed or reshaped since, the opposite is done to `y`."""
    op = getattr(part, "op", None)
    if isinstance(op, DimShuffle) and "x" not in op.order and len(op.order) == part.inputs[0].ndim:
        back = [op.order.index(axis) for axis in range(part.ndim)]
        y = as_variable(y)
        return _scatter(part.inputs[0], shape_padleft(y, part.ndim - y.ndim).dimshuffle(back), mode)
    if isinstance(op, Reshape):
        inner = part.inputs[0]
        return _scatter(inner, Reshape()(Fill()(y, part), *lengths(inner)), mode)
    if not isinstance(op, Index):
        raise TypeError(f"{mode}_subtensor needs an indexed tensor such as x[i], not {part}")
    x, *indices = part.inputs
    return Scatter(op.form, mode)(x, y, *indices)


def set_subtensor(
    x: Variable, y: TensorLike, inplace: bool = False, tolerate_inplace_aliasing: bool = False
) -> Variable:
    """`set_subtensor(z[key], y)` is a copy of z with `z[key] = y`.

    The other arguments only tuned Theano's compiler.
    """
    return _scatter(x, y, "set")


def inc_subtensor(
    x: Variable,
    y: TensorLike,
    inplace: bool = False,
    set_instead_of_inc: bool = False,
    tolerate_inplace_aliasing: bool = False,
) -> Variable:
    """`inc_subtensor(z[key], y)` is a copy of z with `z[key] += y`. Repeated indices add up."""
    return _scatter(x, y, "set" if set_instead_of_inc else "inc")
