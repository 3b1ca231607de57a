"""The backward sweep of one iteration, from new leaves for the gradients that arrive at its ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tinygraph.autodiff import backward, forward
from tinygraph.autodiff.chain_rule import Turn
from tinygraph.explain.loops.iteration import own_node
from tinygraph.explain.loops.writing import LoopWriter
from tinygraph.explain.notation.sizes import Sizes
from tinygraph.explain.notation.wording import rule_of
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.printing.formulas import symbol


class Total(NamedTuple):
    """The gradient of a node that gets a line in the backward loop."""

    node: Variable
    leaf: Variable  # of the tidier, which has its definition
    rule: str


@dataclass(frozen=True)
class SweptIteration:
    """What the sweep found."""

    turn: Turn  # the whole loop's turn, in the sweep around it
    direct: dict[int, Variable]  # by position, the leaf for what the cost sends an end
    later: dict[Variable, Variable]  # by state, the leaf for what the next iteration sends
    gradients: dict[Variable, Variable]  # by node
    totals: list[Total]
    sent: dict[Variable, Variable]  # by leaf of the body, its tidy gradient


def sweep_iteration(writer: LoopWriter, turn: Turn) -> SweptIteration:
    """Sweep, and tell the writer the names of the gradients."""
    iteration, tidier = writer.iteration, writer.tidier
    direct = {place: _gradient_like(iteration.ends[place], writer.sizes) for place in turn.gradient}
    receivers = {share.receiver for share in turn.sent}
    wanted = [
        x for x in writer.given if iteration.outside[x] in receivers or x in iteration.following
    ]

    later: dict[Variable, Variable] = {}
    while True:  # a state that gets a gradient passes it on to the iteration before
        arriving = [(iteration.ends[position], leaf) for position, leaf in direct.items()]
        arriving += [(iteration.following[state], leaf) for state, leaf in later.items()]
        seeds: dict[Variable, Variable] = {}
        for end, leaf in arriving:
            seeds[end] = seeds[end] + leaf if end in seeds else own_node(leaf)
        turns = list(backward.sweep(seeds, wanted, rules=iteration.rules))
        gradients = {inner.node: inner.gradient for inner in turns if inner.gradient is not None}
        more = [x for x in iteration.following if x in gradients and x not in later]
        if not more:
            break
        for state in more:
            later[state] = _gradient_like(state, writer.sizes)

    for number, leaf in enumerate([*direct.values(), *later.values()]):
        tidier.add_name(leaf, symbol(f" {number:03} stands for a formula"))
    totals = _totals(writer, turns, [end for end, _ in arriving])
    sent = {x: tidier.tidy(gradients[x]) for x in wanted if x in gradients}
    return SweptIteration(turn, direct, later, gradients, totals, sent)


def _gradient_like(x: Variable, sizes: Sizes) -> Variable:
    leaf = TensorType(x.dtype if forward.holds_floats(x.type) else "floatX", x.broadcastable)()
    sizes.copy_shape(leaf, x)
    return leaf


def _totals(writer: LoopWriter, turns: Sequence[Turn], seeded: Sequence[Variable]) -> list[Total]:
    """`seeded` has an end once for each gradient that arrives at it from outside the iteration."""
    iteration = writer.iteration
    shown = {*iteration.ends.values(), *iteration.activated()}
    totals = []
    for turn in turns:
        x = turn.node
        if turn.gradient is None or x not in shown:
            continue
        leaf = writer.define(turn.gradient, writer.working.barred(writer.names[x]))
        is_sum = len(turn.received) > 1 or seeded.count(x) > 1
        sender = turn.received[0].sender or iteration.node
        totals.append(Total(x, leaf, "fan-out" if is_sum else rule_of(sender)))
    return totals
