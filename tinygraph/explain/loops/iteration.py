"""One iteration of a loop, as a folded graph, and the names of its nodes."""

from collections.abc import Mapping, Sequence

from tinygraph.explain.composed.folding import Folding, record_of
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.loops.loop import Loop
from tinygraph.ops import scalar
from tinygraph.ops.nnet import RowWise
from tinygraph.ops.shape import Rebroadcast
from tinygraph.printing.formulas import Formula, Names, is_random, symbol
from tinygraph.rewrite.engine import Rule


def own_node(x: Variable) -> Variable:
    """A node of its own for the same value."""
    return Rebroadcast(x.broadcastable)(x)


class Iteration:
    """The body of the loop `node`. `picks` are the loop's results that are used, by position.

    An *end* is what an iteration computes: a state's next value, or a row of a stack.
    """

    def __init__(
        self, node: Variable, picks: Mapping[int, Variable], folding: Folding, rules: Sequence[Rule]
    ) -> None:
        assert isinstance(node.op, Loop)
        self.node, self.body, self.picks = node, node.op.body, picks
        self.folding, self.rules = folding, rules
        self.outside = dict(zip(self.body.leaves, node.inputs[1:]))  # what each leaf is given
        if rules:
            folding.keep_stable_forms([*self.body.following, *node.op.recorded])

        self.ends: dict[int, Variable] = {}  # by the position of the loop's result that holds it
        self.following: dict[Variable, Variable] = {}  # for each state, its end
        for position, (state, after) in enumerate(zip(self.body.states, self.body.following), 1):
            if isinstance(state.type, TensorType):
                end = folding.fold(after)
                is_own = end.op is not None and end not in self.ends.values()
                self.ends[position] = self.following[state] = end if is_own else own_node(end)
        for position, row in enumerate(node.op.recorded, 1 + len(self.body.states)):
            if position in picks and isinstance(row.type, TensorType):
                end = folding.fold(row)
                self.ends[position] = end if end.op is not None else own_node(end)

    def is_stack(self, position: int) -> bool:
        """A loop's results are the number of its iterations, its last states, and then its stacks."""
        return position > len(self.body.states)

    def computed(self) -> list[Variable]:
        """The tensors that an iteration computes, in order."""
        return [x for x in toposort(self.ends.values()) if x.op and isinstance(x.type, TensorType)]

    def activated(self) -> set[Variable]:
        """Those of them that go into a tanh or the like."""
        computed = self.computed()
        return {x.inputs[0] for x in computed if _is_activation(x)} & set(computed)


def _is_activation(node: Variable) -> bool:
    is_squashing = node.op in (scalar.tanh, scalar.sigmoid, scalar.softplus)
    return is_squashing or isinstance(node.op, RowWise) or record_of(node).is_elementwise


def name_nodes(iteration: Iteration, names: Names, count: str) -> dict[Variable, Formula]:
    """Names, without the time, for the ends and for what goes into and comes out of an activation.

    The loop's own results get theirs in `names`. `count` is that of the number of iterations.
    """
    of_ends = _name_ends(iteration, names)
    for position, pick in iteration.picks.items():
        if pick not in names and isinstance(pick.type, TensorType):
            names[pick] = names.numbered("v") if position else count

    activated = iteration.activated()
    chosen = {}
    for x in iteration.computed():
        if x in of_ends:
            chosen[x] = of_ends[x]
        elif x.name:
            chosen[x] = names.fresh(x.name)
        elif x in activated:
            chosen[x] = names.numbered("a") if len(activated) > 1 else names.fresh("a")
        elif _is_activation(x) or is_random(x):
            chosen[x] = names.numbered("v")
    return {x: symbol(name) for x, name in chosen.items()}


def _name_ends(iteration: Iteration, names: Names) -> dict[Variable, str]:
    """A row is called as its stack is, and a state that starts from c0 is called c."""
    chosen = {}
    for position, pick in iteration.picks.items():
        if iteration.is_stack(position) and position in iteration.ends:
            end = iteration.ends[position]
            usual = "h" if end in iteration.following.values() else "output"
            chosen[end] = names[pick] = names.get(pick) or names.fresh(end.name or usual)
    for state, end in iteration.following.items():
        if end not in chosen:
            start = iteration.outside[state].name or ""
            stem = start[:-1].rstrip("_") if start.endswith("0") else ""
            chosen[end] = names.fresh(end.name or stem or "h")
    return chosen
