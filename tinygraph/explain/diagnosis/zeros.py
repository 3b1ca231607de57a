"""Why a gradient is zero."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from tinygraph.autodiff.backward import sweep
from tinygraph.autodiff.chain_rule import Turn, data_inputs
from tinygraph.autodiff.grad import seeds_of
from tinygraph.explain.findings import Finding, called, located, operands_of, spelled
from tinygraph.explain.notation.wording import rule_of
from tinygraph.explain.values import Given, Values, arrays_in, bound, values_of
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Variable
from tinygraph.ops.broadcast import Fill
from tinygraph.ops.markers import Marker
from tinygraph.ops.shape import ShapeOf
from tinygraph.printing.drawing import summary


def why_zero(cost: Variable, wrt: Variable, values: Values | None = None) -> Finding:
    """The ops that cut the paths from `wrt` to the cost. With `values`, also those whose slope is zero there."""
    if not isinstance(wrt, Variable):
        raise TypeError(f"why_zero takes one variable, not {wrt!r:.60}")
    turns = {turn.node: turn for turn in sweep(seeds_of(cost, {}), [wrt])}
    subject, every_cut = f"The gradient for {called(wrt)}", dict(_cuts(cost, wrt, turns))
    # Keep the cuts that the user wrote, and none that a rewrite made.
    every_cut = {
        node: why for node, why in every_cut.items() if node.origin.rule in (None, "gradient")
    }
    # Reading a shape is a cut too, but a harmless one: any mean does it.
    cuts = {node: why for node, why in every_cut.items() if not isinstance(node.op, ShapeOf | Fill)}
    if wrt not in turns or turns[wrt].gradient is None:
        if not every_cut:
            return Finding(f"{subject} is zero: the cost does not depend on it.")
        return _blame(
            f"{subject} is zero whatever the values, because every path is cut.", cuts or every_cut
        )
    if values is None and any(type(x) is Variable and x.op is None for x in toposort([cost])):
        return _blame(
            f"{subject} has an open path. Pass values to see whether it is zero there.", cuts
        )
    known = _values_in(turns.values(), bound([cost], values))
    for turn in turns.values():
        if reason := _loss_at(turn, known):
            cuts[turn.node] = reason
    total = turns[wrt].gradient
    if _largest(total, known):
        return _blame(f"{subject} is not zero: it is {summary(known[total])}.", cuts)
    return _blame(f"{subject} is zero at these values.", cuts)


def _values_in(turns: Iterable[Turn], given: Given) -> Given:
    """The values of the swept nodes, of their inputs, and of the gradients that they get."""
    nodes = []
    for turn in turns:
        nodes += [turn.node, *turn.node.inputs, *arrays_in(turn.gradient)]
        for share in turn.received:
            nodes += arrays_in(share.gradient)
    return values_of(nodes, given)


def _largest(gradient: object, known: Given) -> float:
    """The size of its largest element."""
    sizes = [np.max(abs(known[x]), initial=0) for x in arrays_in(gradient)]
    return float(np.max([0, *sizes]))


def _loss_at(turn: Turn, known: Given) -> str:
    """How the gradient is lost in this turn, if it is."""
    incoming = _largest(turn.gradient, known)
    if not incoming:
        if any(_largest(share.gradient, known) for share in turn.received):
            return f"gets gradients that cancel, where it is {summary(known[turn.node])}"
        return ""
    for share in reversed(turn.sent):
        if share.gradient is None:
            continue
        x, factor = called(share.receiver), _largest(share.gradient, known) / incoming
        if factor == 0:
            return f"has slope 0 for {x}{operands_of(turn.node, known)}"
        if factor < 1e-4:
            where = operands_of(turn.node, known)
            return f"shrinks the gradient for {x} by a factor of {factor:.3g}{where}"
    return ""


def _cuts(
    cost: Variable, wrt: Variable, turns: Mapping[Variable, Turn]
) -> Iterator[tuple[Variable, str]]:
    """Walk back from the cost. A path through integers is cut where it leaves the floats."""
    reads_wrt = {wrt}
    for node in toposort([cost, *(turn.node for turn in turns.values())]):
        if not reads_wrt.isdisjoint(node.inputs):
            reads_wrt.add(node)
    stack, seen = [cost], set()
    while stack:
        if (node := stack.pop()) in seen or node is wrt:
            continue
        seen.add(node)
        sent = turns[node].sent if node in turns else []
        passed = [share.receiver for share in sent if share.gradient is not None]
        stack += passed
        if node in turns and turns[node].stabilised:
            continue
        for x in (x for x in node.inputs if x in reads_wrt and x not in passed):
            if x is not wrt and (_is_discrete(x) or x not in turns and x in data_inputs(node)):
                # The cut is further down.
                stack.append(x)
            elif isinstance(node.op, Marker):
                yield node, "stops the gradient on purpose"
            elif x not in data_inputs(node):
                yield node, f"uses {called(x)} only for a shape or an index"
            else:
                why = f" ({rule_of(node)} gives {node.dtype})" if _is_discrete(node) else ""
                yield node, f"is a step function of {called(x)}, so its slope is 0{why}"


def _is_discrete(x: Variable) -> bool:
    return isinstance(x.type, TensorType) and not is_float(x.dtype)


def _blame(verdict: str, reasons: Mapping[Variable, str]) -> Finding:
    lines = [f"{spelled(node)} {why}{located(node)}" for node, why in reasons.items()]
    return Finding("\n".join([verdict, *lines]), list(reasons))
