"""Which nodes are unsized, and so what the prelude has to compute."""

from collections.abc import Sequence

from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.loops.branch import always_needed, choose
from tinygraph.loops.idle import only_for_iterations
from tinygraph.loops.loop import Loop
from tinygraph.ops.broadcast import Fill
from tinygraph.ops.index import Index
from tinygraph.ops.shape import ShapeOf
from tinygraph.plan.branches import certainly_computed


class Survey:
    """What can be said of a graph's shapes without any values."""

    def __init__(self, roots: Sequence[Variable]) -> None:
        self.nodes = toposort(roots)
        self.certain = set(self.nodes)  # computed whichever way the conditions go
        if any(node.op == choose for node in self.nodes):
            self.certain = certainly_computed(roots, self.nodes) | always_needed(roots)
        self.idle = only_for_iterations(roots)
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
            # In the prelude, a row of the data is a view and no copy.
            if node in self.certain and (node not in self.idle or _is_plain_slice(node)):
                return not self.known.issuperset(node.inputs[1:])
        sizing = op.sizing_inputs(node.inputs)
        return sizing is None or not self.known.issuperset(sizing)


def _is_plain_slice(node: Variable) -> bool:
    """Slicing an input costs nothing, and has no index that could be out of bounds."""
    is_slice = isinstance(node.op, Index) and node.op.is_basic and "int" not in node.op.form
    return is_slice and node.inputs[0].op is None


def prelude_would_work_for_iterations(survey: Survey) -> bool:
    """A plan leaves out the work for a loop that does not run, but the prelude does all it has."""
    early = [node for node in survey.unsized if not _is_plain_slice(node)]
    early += [x for loop in survey.nodes if may_stop(loop) for x in loop.inputs]
    return not survey.idle.isdisjoint(early)


def may_stop(node: Variable) -> bool:
    return isinstance(node.op, Loop) and bool(node.op.body.stop) and not node.op.ends_on_last_state


def arguments_of_step(
    roots: Sequence[Variable], targets: Sequence[SharedVariable]
) -> list[Variable]:
    """The nodes that the prelude hands to the planned step."""
    survey = Survey(roots)
    early = set(toposort(survey.unsized)) - survey.known
    early |= {x for x in survey.nodes if isinstance(x.op, Pick) and x.inputs[0] in early}
    return [
        node
        for node in toposort([*roots, *targets], stop=early)
        if node in early or (node.op is None and not isinstance(node, Constant))
    ]
