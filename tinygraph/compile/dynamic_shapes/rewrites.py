"""Rewrites that keep work in the planned step, by handing only a small node to the prelude."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygraph.graph.leaves import constant
from tinygraph.graph.op import Op
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.ops.broadcast import DimShuffle
from tinygraph.ops.index import Scatter, Slice, entries
from tinygraph.ops.shape import Alloc, lengths


def with_count_as_shape(loop: Variable) -> Variable:
    """A plan is chosen by shapes. So let the prelude make an empty array of n_steps rows."""
    count, *others = loop.inputs
    rows = Alloc()(constant(0), count, constant(0))
    return loop.with_inputs([lengths(rows)[0], *others])


@dataclass(frozen=True)
class SliceRange(Op):
    """SliceRange(given)(length, *bounds) holds the positions that a slice picks along an axis."""

    given: Slice
    data_inputs = 0
    fresh = True

    def infer_type(self, *inputs: Variable) -> TensorType:
        return TensorType("int64", [False])

    def perform(self, xp: Any, length: Any, *bounds: Any) -> np.ndarray:
        remaining = map(int, bounds)
        entry = slice(*[next(remaining) if given else None for given in self.given])
        return np.arange(*entry.indices(int(length)), dtype="int64")


def with_slices_as_arrays(scatter: Variable) -> Variable:
    """x[i:j] = y as x[arange(i, j)] = y. Only that range is then unsized, so x changes in place."""
    x, y, *indices = scatter.inputs
    assert isinstance(scatter.op, Scatter)
    form = scatter.op.form
    if not all(isinstance(kind, Slice) or kind == "int" for kind in form):
        return scatter
    key = [entry for _, entry, _ in entries(form, indices)]
    # NumPy keeps the axes in their order only if the arrays and the integers stand together.
    first = next(axis for axis, entry in enumerate(key) if entry != slice(None))
    axes = [axis for axis in range(first, len(key)) if isinstance(key[axis], slice)]
    model = x
    while isinstance(model.op, Scatter):
        model = model.inputs[0]
    for axis in axes:
        entry = key[axis]
        bounds = [bound for bound in (entry.start, entry.stop, entry.step) if bound is not None]
        given = form[axis]
        assert isinstance(given, Slice)
        positions = SliceRange(given)(lengths(model)[axis], *bounds)
        key[axis] = DimShuffle(tuple(0 if other == axis else "x" for other in axes))(positions)
    form = (*form[:first], *("int" if kind == "int" else "array" for kind in form[first:]))
    op = Scatter(form, scatter.op.mode)
    return Variable(scatter.type, op, [x, y, *key[first:]], scatter.name, scatter.origin)


@dataclass(frozen=True)
class Unforeseen(Op):
    """Unforeseen()(x) is x, as a value that only a call brings."""

    pure = False

    def infer_type(self, x: Variable) -> Any:
        return x.type

    def perform(self, xp: Any, x: Any) -> Any:
        return x
