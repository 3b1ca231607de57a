"""Why a gradient is zero, and where a NaN came from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tinygraph.autodiff.backward import sweep
from tinygraph.autodiff.chain_rule import Turn, data_inputs
from tinygraph.explain.values import (
    Finding,
    Values,
    arrays_in,
    as_run,
    bound,
    called,
    evaluate,
    located,
    spelled,
    values_of,
)
from tinygraph.explain.wording import rule_of
from tinygraph.gradient import _seeds
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.loops.branch import choose
from tinygraph.ops.broadcast import Fill
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.markers import Marker
from tinygraph.ops.scalar import switch
from tinygraph.ops.shape import ShapeOf
from tinygraph.printing.drawing import differentiated, outputs_of, summary


def why_zero(cost: Variable, wrt: Variable, values: Values | None = None) -> Finding:
    """The ops that cut the paths from `wrt` to the cost. With `values`, also those whose slope is zero there."""
    if not isinstance(wrt, Variable):
        raise TypeError(f"why_zero takes one variable, not {wrt!r:.60}")
    turns = {turn.node: turn for turn in sweep(_seeds(cost, {}), [wrt])}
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
    shares = [share for turn in turns.values() for share in turn.received]
    gradients = [
        x
        for g in [
            *(turn.gradient for turn in turns.values()),
            *(share.gradient for share in shares),
        ]
        for x in arrays_in(g)
    ]
    known = values_of(
        [*gradients, *turns, *(x for node in turns for x in node.inputs)], bound([cost], values)
    )

    def size(g: Any) -> float:
        return float(np.max([0, *(np.max(abs(known[x]), initial=0) for x in arrays_in(g))]))

    for node, turn in turns.items():
        incoming = size(turn.gradient)
        if not incoming and any(size(share.gradient) for share in turn.received):
            cuts[node] = f"gets gradients that cancel, where it is {summary(known[node])}"
        for share in turn.sent:
            if (
                incoming
                and share.gradient is not None
                and (factor := size(share.gradient) / incoming) < 1e-4
            ):
                x = called(share.receiver)
                effect = f"shrinks the gradient for {x} by a factor of {factor:.3g}"
                cuts[node] = (effect if factor else f"has slope 0 for {x}") + _where(node, known)
    total = turns[wrt].gradient
    state = (
        f"is not zero: it is {summary(known[total])}."
        if size(total)
        else "is zero at these values."
    )
    return _blame(f"{subject} {state}", cuts)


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
        passed = (
            [share.receiver for share in turns[node].sent if share.gradient is not None]
            if node in turns
            else []
        )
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
                yield (
                    node,
                    f"is a step function of {called(x)}, so its slope is 0"
                    + (f" ({rule_of(node)} gives {node.dtype})" if _is_discrete(node) else ""),
                )


def _is_discrete(x: Variable) -> bool:
    return isinstance(x.type, TensorType) and not is_float(x.dtype)


def _blame(verdict: str, reasons: Mapping[Variable, str]) -> Finding:
    lines = [f"{spelled(node)} {why}{located(node)}" for node, why in reasons.items()]
    return Finding("\n".join([verdict, *lines]), list(reasons))


def _where(node: Variable, known: Mapping[Variable, Any], place: tuple | None = None) -> str:
    """The operands' values, or only their elements at one `place` of the result."""
    operands = {
        called(x): known[x]
        if place is None
        else np.broadcast_to(known[x], known[node].shape)[*place, ...]
        for x in node.inputs
        if isinstance(x.type, TensorType) and not isinstance(x, Constant)
    }
    return ", where " * bool(operands) + " and ".join(
        f"{name} is {summary(x)}" for name, x in operands.items()
    )


def why_nan(outputs: Any, values: Values | None = None) -> Finding:
    """The node at which a NaN or an infinity in `outputs` began. `outputs` are variables, or a compiled function."""
    roots = outputs_of(outputs)
    defaults = (
        {
            x: value
            for x, value in zip(outputs._definition[1], outputs._signature.defaults)
            if value is not None
        }
        if hasattr(outputs, "maker")
        else {}
    )
    return first_fault(as_run(roots), defaults | bound(roots, values))


def first_fault(roots: Sequence[Variable], given: Mapping[Variable, Any]) -> Finding:
    """Run the graph, and describe the first place where it goes wrong."""
    nodes = toposort(roots)
    known = dict(zip(nodes, evaluate(nodes, given)))

    def first(candidates: Sequence[Variable], test: Callable[..., Any]) -> Variable | None:
        """Follow such values back, so that one that does no harm is not blamed."""
        found = None
        while bad := [
            x for x in candidates if any(test(array).any() for array in arrays_in(known[x]))
        ]:
            found, candidates = bad[0], data_inputs(bad[0])
            if found.op in (switch, choose):  # only the branch that was taken counts
                taken = np.broadcast_to(known[found.inputs[0]], known[found].shape)[
                    test(known[found])
                ]
                candidates = [found.inputs[1 if taken[0] else 2]]
        return found

    lines = []
    blamed: list[Variable] = []
    for word, test in (("NaN", np.isnan), ("infinity", np.isinf)):
        # inf - inf and 0 * inf begin with an infinity.
        if (node := first(data_inputs(blamed[0]) if blamed else roots, test)) is not None:
            place = (
                tuple(np.argwhere(test(known[node]))[0].tolist())
                if isinstance(node.type, TensorType)
                else ()
            )
            rule = differentiated(node)
            lines.append(
                f"{'That' if blamed else 'The first'} {word} "
                + ("arises in " if node.op else "is given in ")
                + spelled(node)
                + (f" at {list(place)}" if place else "")
                + _where(node, known, place if isinstance(node.op, Elemwise) else None)
                + (f"\n  in the gradient of {spelled(rule)}" if rule else "")
                + located(node)
            )
            blamed.append(node)
    return Finding("\n".join(lines) or "Every value is finite.", blamed)
