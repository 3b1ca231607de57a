"""A loop of no iterations, which computes nothing, though its empty results need shapes.

What a body reads of `v[i]` or `log(w)` is computed once, before the loop. Where there may be no
iteration, the interpreter gets `ifelse(n_steps, v[i], a blank of that shape)` in its place.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygraph.graph.interpret import host
from tinygraph.graph.op import Op, Pick
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.types import TensorType, TupleType
from tinygraph.graph.variable import Constant, Variable
from tinygraph.loops.body import Body, Iterating, stand_in
from tinygraph.loops.branch import OnDemand, choose, enclose_branches
from tinygraph.ops.broadcast import DimShuffle
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.external import External
from tinygraph.ops.index import Index, Slice
from tinygraph.ops.shape import ShapeOf


def lazily(roots: list[Variable]) -> list[Variable]:
    """`roots` in a form in which the interpreter skips branches, and work for loops that do not run."""
    return enclose_branches(with_lazy_inputs(roots))


def only_for_iterations(roots: Sequence[Variable]) -> set[Variable]:
    """The nodes that are computed for iterations, and that nothing else is sure to need."""
    inputs = []
    for node in toposort(roots):
        if isinstance(node.op, Iterating):
            inputs += [node.inputs[position] for position in node.op.idle_positions(node)]
    if not inputs:
        return set()
    computed = {node for node in toposort(inputs) if node.op is not None}
    return computed.difference(toposort(roots, _sure_to_be_needed))


def _sure_to_be_needed(node: Variable) -> Sequence[Variable]:
    if isinstance(node.op, Iterating):
        idle = node.op.idle_positions(node)
        return [x for position, x in enumerate(node.inputs) if position not in idle]
    return node.inputs[:1] if node.op == choose else node.inputs


def with_lazy_inputs(roots: list[Variable]) -> list[Variable]:
    """`roots`, with a choice around each input of a loop that only iterations need."""
    idle = only_for_iterations(roots)
    if not idle:
        return roots
    new: dict[Variable, Variable] = {}
    for node in toposort(roots):
        inputs = [new[x] for x in node.inputs]
        if isinstance(node.op, Iterating):
            sizing = _sizing_nodes(node.op.recorded)
            for position in node.op.idle_positions(node):
                x = node.inputs[position]
                if _may_cost(x, idle) and not _is_lazy(x):
                    is_sizing = node.op.body.leaves[position - 1] in sizing
                    blank = _blank_for(x, is_sizing, idle, new)
                    inputs[position] = choose(inputs[0], new[x], blank)
        new[node] = node.with_inputs(inputs)
    return [new[root] for root in roots]


def _may_cost(x: Variable, idle: Collection[Variable]) -> bool:
    """False if `x` only reorders or slices what is computed anyway, which cannot fail."""
    while x in idle and _is_view(x):
        x = x.inputs[0]
    return x in idle


def _is_view(x: Variable) -> bool:
    if not isinstance(x.op, Index):
        return isinstance(x.op, DimShuffle)
    has_only_slices = all(isinstance(entry, Slice) for entry in x.op.form)
    return has_only_slices and all(isinstance(bound, Constant) for bound in x.inputs[1:])


def _is_lazy(x: Variable) -> bool:
    """Whether it has its choice already, which may since have been enclosed."""
    if isinstance(x.op, Pick):
        return isinstance(x.inputs[0].op, OnDemand)
    return x.op == choose and isinstance(x.inputs[2].op, BlankLike)


def _blank_for(
    x: Variable, is_sizing: bool, idle: Collection[Variable], new: Mapping[Variable, Variable]
) -> Variable:
    """A `BlankLike`, which starts from the nodes that are computed anyway."""
    reached = toposort([x], lambda node: node.inputs if node in idle else ())
    places = {node: stand_in(node) for node in reached if node not in idle}
    op = BlankLike(tuple(places.values()), substitute([x], places)[0], is_sizing)
    return Variable(x.type, op, [new[node] for node in places], origin=x.origin)


@dataclass(frozen=True)
class BlankLike(Op):
    """Something of the shape that `result` would have, given values for `arguments`."""

    arguments: tuple[Variable, ...]
    result: Variable
    is_sizing: bool = False  # whether its elements decide a shape, so that they must be real
    pure = False  # so that no plan holds it

    def perform(self, xp: Any, *values: Any) -> Any:
        given = dict(zip(self.arguments, values))
        return blanks([self.result], given, [self.result] if self.is_sizing else [])[0]

    def __str__(self) -> str:
        return "blank"


def blanks(
    roots: Sequence[Variable], given: Mapping[Variable, Any], real: Collection[Variable] = ()
) -> list[Any]:
    """Values with the shapes of `roots`. Only `real`, and what decides a shape, is computed.

    It never raises.
    """
    values, sizing = dict(given), _sizing_nodes(roots, real)
    for node in toposort(roots, stop=given):
        if isinstance(node, Constant):
            values[node] = node.data
        elif node not in given:
            inputs = [values[x] for x in node.inputs]
            values[node] = _without_elements(node.type)
            with suppress(Exception), np.errstate(all="ignore"):
                values[node] = _blank(node, inputs)
            if node in sizing and (node.op.pure or isinstance(node.op, External)):
                with suppress(Exception), np.errstate(all="ignore"):
                    values[node] = node.op.perform(host, *inputs)
    return [values[root] for root in roots]


def _sizing_nodes(roots: Sequence[Variable], real: Collection[Variable] = ()) -> set[Variable]:
    """`real`, and the nodes without whose elements the shapes of `roots` do not show."""
    shaped, sizing = set(roots), set(real)
    for node in reversed(toposort(roots)):
        has_one_element = isinstance(node.type, TensorType) and all(node.broadcastable)
        if node.op is None:
            continue
        if node in sizing and not isinstance(node.op, ShapeOf):
            sizing.update(node.inputs)
        elif node in sizing or node in shaped and not has_one_element:
            shaped.update(node.inputs)
            deciding = _deciding_inputs(node)
            sizing.update([node, *node.inputs] if deciding is None else deciding)
    return sizing


def _deciding_inputs(node: Variable) -> Sequence[Variable] | None:
    """The inputs whose elements `_blank` reads. None if only computing the node shows its shape."""
    op = node.op
    if isinstance(op, Iterating):
        inner = _sizing_nodes(op.recorded)
        pairs = zip(op.body.leaves, node.inputs[1:])
        return [node.inputs[0], *[x for leaf, x in pairs if leaf in inner]]
    if op == choose:
        return node.inputs[:1]
    if isinstance(op, Pick | ShapeOf | Elemwise) or isinstance(op, External) and op.shapes:
        return ()
    return op.sizing_inputs(node.inputs)


def rows_of_zeros(body: Body, given: Mapping[Variable, Any]) -> dict[Variable, Any]:
    """For each row of the body, zeros in the shape of a row of its sequence."""
    return {row: _zeros(given[row].shape[1:], row.dtype) for row in body.rows}


def _blank(node: Variable, values: list[Any]) -> Any:
    op = node.op
    if isinstance(op, Iterating):
        given = dict(zip(op.body.leaves, values[1:]))
        rows = blanks(op.recorded, given | rows_of_zeros(op.body, given))
        stacks = [_zeros((int(values[0]), *np.shape(row)), np.asarray(row).dtype) for row in rows]
        return values[0], *[given[x] for x in op.body.states], *stacks
    if op == choose or isinstance(op, Pick | ShapeOf):
        return op.perform(host, *values)

    shape: Any
    if isinstance(op, Elemwise):
        shape = np.broadcast_shapes(*[value.shape for value in values])
    elif isinstance(op, External) and op.shapes:
        shape = list(op.shapes(*[value.shape for value in values]))
    else:
        shape = op.infer_shape(*values)
    if isinstance(node.type, TupleType):  # a shape for each result, and None for a generator
        return tuple(
            None if lengths is None else _zeros(lengths, kind.dtype)
            for lengths, kind in zip(shape, node.type.items)
        )
    return _zeros(shape, node.dtype)


def _zeros(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """They take no memory."""
    return np.broadcast_to(np.zeros((), dtype), tuple(map(int, shape)))


def _without_elements(kind: Any) -> Any:
    """The least value of a type, for a node whose shape does not show."""
    if isinstance(kind, TupleType):
        return tuple(map(_without_elements, kind.items))
    return _zeros(kind.broadcastable, kind.dtype) if isinstance(kind, TensorType) else None
