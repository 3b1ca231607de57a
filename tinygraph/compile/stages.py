"""Dividing a graph where a shape depends on a value.

A plan needs all its shapes, but those of `data[i:j]` or `x.nonzero()` show only in a call. Such a
node is *unsized*. The prelude runs it, and the planned step takes its result as an argument. Where
an unsized node needs much work itself, that work is planned too, as an earlier stage.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygraph.compile.driven import MakeProgram, Stage, driven
from tinygraph.graph.leaves import constant
from tinygraph.graph.op import Op, Pick, unpack
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.types import TensorType, TupleType, is_float
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.loops.body import stand_in
from tinygraph.loops.branch import always_needed, choose, enclose_branches
from tinygraph.loops.loop import Loop
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.index import Index, Scatter, Slice, entries
from tinygraph.ops.shape import Alloc, ShapeOf, lengths
from tinygraph.plan.branches import certainly_computed

FEW_NODES = 2  # the prelude runs so many nodes on float tensors itself, without a plan


class _Survey:
    """What can be said of a graph's shapes without any values."""

    def __init__(self, roots: Sequence[Variable]) -> None:
        self.nodes = toposort(roots)
        self.certain = set(self.nodes)  # computed whichever way the conditions go
        if any(node.op == choose for node in self.nodes):
            self.certain = certainly_computed(roots, self.nodes) | always_needed(roots)
        self.known: set[Variable] = set()  # their values follow from constants and shapes
        self.unsized: list[Variable] = []
        for node in self.nodes:
            if self._is_known(node):
                self.known.add(node)
            elif node.op is not None and self._is_unsized(node):
                self.unsized.append(node)

    def _is_known(self, node: Variable) -> bool:
        if isinstance(node, Constant) or isinstance(node.op, ShapeOf):
            return True
        if node.op is None or isinstance(node.op, Loop) or not node.op.pure:
            return False
        return self.known.issuperset(node.inputs[:1] if isinstance(node.op, Fill) else node.inputs)

    def _is_unsized(self, node: Variable) -> bool:
        op = node.op
        if op == choose or isinstance(op, Loop):
            return False
        if isinstance(op, Index) and op.is_basic and node.inputs[0].op is None:
            if node in self.certain:  # in the prelude, a row of the data is a view and no copy
                return not self.known.issuperset(node.inputs[1:])
        sizing = op.sizing_inputs(node.inputs)
        return sizing is None or not self.known.issuperset(sizing)


def staged(roots: list[Variable], make_program: MakeProgram) -> list[Variable]:
    """`roots` in the form that a prelude and one step can compute."""
    roots = _plannable(roots, make_program)
    survey = _Survey(roots)
    if not survey.certain.issuperset(survey.unsized):  # the prelude would not be lazy
        roots = _without_branches(roots, make_program)
        survey = _Survey(roots)
    if not survey.unsized:
        return roots

    # An unsized node's level is the longest chain of unsized nodes that leads to it.
    unsized, level = set(survey.unsized), dict[Variable, int]()
    for node in survey.nodes:
        level[node] = (node in unsized) + max((level[x] for x in node.inputs), default=0)
    by_level: dict[int, list[Variable]] = {}
    for node in survey.unsized:
        by_level.setdefault(level[node], []).append(node)
    division = _Division(roots, survey, make_program)
    for _, nodes in sorted(by_level.items()):
        division.run_before_step(nodes)
    return division.rebuilt(roots)


def arguments_of_step(
    roots: Sequence[Variable], targets: Sequence[SharedVariable]
) -> list[Variable]:
    """The nodes that the prelude hands to the planned step."""
    survey = _Survey(roots)
    early = set(toposort(survey.unsized)) - survey.known
    early |= {x for x in survey.nodes if isinstance(x.op, Pick) and x.inputs[0] in early}
    return [
        node
        for node in toposort([*roots, *targets], stop=early)
        if node in early or (node.op is None and not isinstance(node, Constant))
    ]


def run_early(roots: list[Variable], node: Variable, make_program: MakeProgram) -> list[Variable]:
    """`roots` with an unsized op in place of a loop or a choice that could not be planned."""
    if isinstance(node.op, Loop):
        return substitute(roots, {node: driven(node, make_program, in_chunks=False)})
    if node.op == choose:
        return _without_branches(roots, make_program)
    raise RuntimeError(f"cannot plan {node.op} ({node.origin})")


def _without_branches(roots: list[Variable], make_program: MakeProgram) -> list[Variable]:
    """The choices run node by node, so a loop among them needs a program of its own."""
    outside = always_needed(roots)
    new: dict[Variable, Variable] = {}
    for node in toposort(roots):
        new[node] = node.with_inputs([new[x] for x in node.inputs])
        if node.op == choose or not outside.issuperset(node.inputs):
            outside.discard(node)
        if isinstance(node.op, Loop) and node not in outside:
            new[node] = Stage.around(new[node], make_program)
    return enclose_branches([new[root] for root in roots])


class _Division:
    """Turns the work before each level of unsized nodes into a stage, if it is heavy."""

    def __init__(self, roots: Sequence[Variable], survey: _Survey, make_program: MakeProgram):
        self.survey, self.make_program = survey, make_program
        self.done = {x for x in survey.nodes if x.op is None and not isinstance(x, Constant)}
        self.new: dict[Variable, Variable] = {}
        self.roots = set(roots)
        self.readers: dict[Variable, list[Variable]] = {x: [] for x in survey.nodes}
        for node in survey.nodes:
            for x in node.inputs:
                self.readers[x].append(node)

    def run_before_step(self, unsized: Sequence[Variable]) -> None:
        needed = toposort([x for node in unsized for x in node.inputs], stop=self.done)
        work = [x for x in needed if x not in self.done and x not in self.survey.known]
        work += self._picks_of(work)
        finished = [x for x in dict.fromkeys(work) if x in self.survey.certain]
        if _is_heavy(work):
            self._make_stage(finished)
        self.done.update(finished, unsized, self._picks_of(unsized))

    def _picks_of(self, nodes: Collection[Variable]) -> list[Variable]:
        return [x for node in nodes for x in self.readers[node] if isinstance(x.op, Pick)]

    def _make_stage(self, nodes: list[Variable]) -> None:
        inside = set(nodes)
        outputs = [
            x
            for x in nodes
            if not isinstance(x.type, TupleType)
            and (x in self.roots or not inside.issuperset(self.readers[x]))
        ]
        given = [x for x in toposort(outputs, stop=self.done) if x in self.done]
        places = {x: stand_in(x) for x in given}
        stage = Stage(list(places.values()), substitute(outputs, places), self.make_program)
        self.new |= zip(outputs, unpack(stage(*self.rebuilt(given))))

    def rebuilt(self, nodes: Sequence[Variable]) -> list[Variable]:
        for node in toposort(nodes, stop=self.new):
            if node not in self.new:
                self.new[node] = node.with_inputs([self.new[x] for x in node.inputs])
        return [self.new[node] for node in nodes]


def _is_heavy(nodes: Sequence[Variable]) -> bool:
    if any(isinstance(x.op, Loop) or x.op == choose for x in nodes):
        return True
    tensors = [x for x in nodes if isinstance(x.type, TensorType) and x.ndim and is_float(x.dtype)]
    return sum(x.op.fresh for x in tensors) > FEW_NODES


# Rewrites that keep work in the planned step


def _plannable(roots: list[Variable], make_program: MakeProgram) -> list[Variable]:
    survey = _Survey(roots)
    new: dict[Variable, Variable] = {}
    for node in survey.nodes:
        rebuilt = node.with_inputs([new[x] for x in node.inputs])
        if isinstance(node.op, Loop) and node.op.body.stop and not node.op.ends_on_last_state:
            rebuilt = driven(rebuilt, make_program, in_chunks=True)
        elif isinstance(node.op, Loop) and node.inputs[0] not in survey.known:
            rebuilt = _with_count_as_shape(rebuilt)
        elif isinstance(node.op, Scatter) and node in survey.unsized:
            rebuilt = _with_slices_as_arrays(rebuilt)
        new[node] = rebuilt
    return [new[root] for root in roots]


def _with_count_as_shape(loop: Variable) -> Variable:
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


def _with_slices_as_arrays(scatter: Variable) -> Variable:
    """x[i:j] = y as x[arange(i, j)] = y. Only that range is then unsized, so x changes in place."""
    x, y, *indices = scatter.inputs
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
        positions = SliceRange(form[axis])(lengths(model)[axis], *bounds)
        key[axis] = DimShuffle(tuple(0 if other == axis else "x" for other in axes))(positions)
    form = (*form[:first], *("int" if kind == "int" else "array" for kind in form[first:]))
    op = Scatter(form, scatter.op.mode)
    return Variable(scatter.type, op, [x, y, *key[first:]], scatter.name, scatter.origin)
