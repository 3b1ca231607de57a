"""Bringing a graph into a form that a prelude and one step can compute."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tinygraph.compile.dynamic_shapes.inner_programs import InChunks, MakeProgram, OneByOne, Stage
from tinygraph.compile.dynamic_shapes.rewrites import (
    Unforeseen,
    with_count_as_shape,
    with_slices_as_arrays,
)
from tinygraph.compile.dynamic_shapes.survey import (
    Survey,
    may_stop,
    prelude_would_work_for_iterations,
)
from tinygraph.graph.op import Pick, unpack
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.types import TensorType, TupleType, is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.loops.body import stand_in
from tinygraph.loops.branch import always_needed, choose, enclose_branches
from tinygraph.loops.idle import only_for_iterations, with_lazy_inputs
from tinygraph.loops.loop import Loop
from tinygraph.ops.index import Scatter

FEW_NODES = 2  # the prelude runs so many nodes on float tensors itself, without a plan


@dataclass
class Staging:
    """For one function. `make_program` compiles the parts that have to run before its step."""

    make_program: MakeProgram

    def staged(self, roots: list[Variable]) -> list[Variable]:
        """`roots` in the form that a prelude and one step can compute."""
        survey = Survey(roots)
        if prelude_would_work_for_iterations(survey):
            roots = with_lazy_inputs(roots)
            survey = Survey(roots)
        roots = self._plannable(roots, survey)
        survey = Survey(roots)
        if not survey.certain.issuperset(survey.unsized):  # the prelude would not be lazy
            roots = self._without_branches(roots)
            survey = Survey(roots)
        if not survey.unsized:
            return roots

        division = _Division(roots, survey, self.make_program)
        for nodes in _unsized_by_level(survey):
            division.run_before_step(nodes)
        return division.rebuilt(roots)

    def run_early(self, roots: list[Variable], node: Variable) -> list[Variable]:
        """`roots` with an unsized op in place of a node that could not be planned."""
        if isinstance(node.op, Loop):
            if not only_for_iterations(roots).isdisjoint(node.inputs):
                lazy = with_lazy_inputs(roots)
                if lazy != roots:
                    return lazy  # and the loop will come up again
            return substitute(roots, {node: OneByOne(node.op, self.make_program).in_place_of(node)})
        if node.op == choose:
            return self._without_branches(roots)
        # Its shape follows from constants and shapes, but by way of an array too large to plan with.
        sizing = node.op.sizing_inputs(node.inputs) or node.inputs
        inputs = [Unforeseen()(x) if x in sizing else x for x in node.inputs]
        return substitute(roots, {node: node.with_inputs(inputs)})

    def _plannable(self, roots: list[Variable], survey: Survey) -> list[Variable]:
        new: dict[Variable, Variable] = {}
        for node in survey.nodes:
            rebuilt = node.with_inputs([new[x] for x in node.inputs])
            if may_stop(node):
                assert isinstance(rebuilt.op, Loop)
                rebuilt = InChunks(rebuilt.op, self.make_program).in_place_of(rebuilt)
            elif isinstance(node.op, Loop) and node.inputs[0] not in survey.known:
                rebuilt = with_count_as_shape(rebuilt)
            elif isinstance(node.op, Scatter) and node in survey.unsized:
                rebuilt = with_slices_as_arrays(rebuilt)
            new[node] = rebuilt
        return [new[root] for root in roots]

    def _without_branches(self, roots: list[Variable]) -> list[Variable]:
        """The choices run node by node, so a loop among them needs a program of its own."""
        roots = with_lazy_inputs(roots)
        outside = always_needed(roots)
        new: dict[Variable, Variable] = {}
        for node in toposort(roots):
            new[node] = node.with_inputs([new[x] for x in node.inputs])
            if node.op == choose or not outside.issuperset(node.inputs):
                outside.discard(node)
            if isinstance(node.op, Loop) and node not in outside:
                new[node] = self._as_stage(new[node])
        return enclose_branches([new[root] for root in roots])

    def _as_stage(self, node: Variable) -> Variable:
        """In place of a node with several results."""
        given = [x for x in dict.fromkeys(node.inputs) if not isinstance(x, Constant)]
        places = {x: stand_in(x) for x in given}
        inner = node.with_inputs([places.get(x, x) for x in node.inputs])
        return Stage(list(places.values()), unpack(inner), self.make_program)(*given)


def _unsized_by_level(survey: Survey) -> list[list[Variable]]:
    """A node's level is the longest chain of unsized nodes that leads to it."""
    unsized = set(survey.unsized)
    level: dict[Variable, int] = {}
    for node in survey.nodes:
        below = max((level[x] for x in node.inputs), default=0)
        level[node] = below + 1 if node in unsized else below
    by_level: dict[int, list[Variable]] = {}
    for node in survey.unsized:
        by_level.setdefault(level[node], []).append(node)
    return [by_level[number] for number in sorted(by_level)]


class _Division:
    """Turns the work before each level of unsized nodes into a stage, if it is heavy."""

    def __init__(self, roots: Sequence[Variable], survey: Survey, make_program: MakeProgram):
        self.survey, self.make_program = survey, make_program
        self.done = {x for x in survey.nodes if x.op is None and not isinstance(x, Constant)}
        self.new: dict[Variable, Variable] = {}
        self.roots, self.sure = set(roots), survey.certain - survey.idle
        self.readers: dict[Variable, list[Variable]] = {x: [] for x in survey.nodes}
        for node in survey.nodes:
            for x in node.inputs:
                self.readers[x].append(node)

    def run_before_step(self, unsized: Sequence[Variable]) -> None:
        needed = toposort([x for node in unsized for x in node.inputs], stop=self.done)
        work = [x for x in needed if x not in self.done and x not in self.survey.known]
        work += self._picks_of(work)
        finished = [x for x in dict.fromkeys(work) if x in self.sure]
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
