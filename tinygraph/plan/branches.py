"""Lowering `ifelse` to an `If`, whose two plans hold whatever only one side needs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.loops.branch import choose
from tinygraph.ops.broadcast import Fill
from tinygraph.ops.shape import ShapeOf
from tinygraph.plan.arrays import OBJECT, View, next_serial
from tinygraph.plan.build import new_part, with_results
from tinygraph.plan.instructions import If
from tinygraph.plan.schedule import schedule
from tinygraph.plan.scopes import DEEPEST, Closure, UnknownShape


def _values_read(node: Variable) -> Sequence[Variable]:
    """The inputs whose values a node is sure to read, and not only their shapes."""
    if node.op == choose or isinstance(node.op, Fill):
        return node.inputs[:1]
    return () if isinstance(node.op, ShapeOf) else node.inputs


def certainly_computed(roots: Sequence[Variable], nodes: Sequence[Variable]) -> set[Variable]:
    """Those of `nodes`, which are sorted, that are computed whichever way the conditions go."""
    among, certain = set(nodes), set(roots)

    def needed_by(side: Variable) -> set[Variable]:
        return set(toposort([side], lambda x: _values_read(x) if x in among else (), certain))

    for node in reversed(nodes):
        if node in certain:
            certain.update(_values_read(node))
            if node.op == choose:
                certain |= needed_by(node.inputs[1]) & needed_by(node.inputs[2])
    certain.update(x for x in nodes if isinstance(x.op, Pick) and x.inputs[0] in certain)
    return certain & among


def in_batches(
    roots: Sequence[Variable], nodes: Sequence[Variable]
) -> Iterator[tuple[list[Variable], bool]]:
    """The nodes to lower outside any branch, in order, and whether they are certainly computed.

    Choices on one condition come as one batch where they can, so that their branches share work.
    Every other node comes alone.
    """
    if not any(node.op == choose for node in nodes):
        yield from (([node], True) for node in nodes)
        return
    certain = certainly_computed(roots, nodes)
    outside = _with_their_shapes(certain, set(nodes))

    # A node's level is the longest chain of choices that leads to it, itself included.
    level: dict[Variable, int] = defaultdict(int)
    batches: dict[Any, list[Variable]] = defaultdict(list)
    for node in nodes:
        is_choice = node.op == choose
        level[node] = is_choice + max((level[x] for x in node.inputs), default=0)
        if node in outside:
            batches[(level[node], node.inputs[0], node in certain) if is_choice else node].append(
                node
            )
    for batch in sorted(batches.values(), key=lambda x: (level[x[0]], x[0].op != choose)):
        yield batch, batch[0] in certain


def _with_their_shapes(certain: set[Variable], among: Collection[Variable]) -> set[Variable]:
    """A node of which only the shape is read has to be lowered too, though it will never run."""

    def inputs_of(node: Variable) -> Sequence[Variable]:
        if node not in among:
            return ()
        return node.inputs[:1] if node.op == choose else node.inputs

    return set(toposort(certain, inputs_of))


def lower_choices(lowering: Any, choices: Sequence[Variable], condition: View) -> list[View]:
    """The results of several choices on one condition."""
    if lowering.depth >= DEEPEST:
        raise UnknownShape(choices[0])
    if condition.is_known:
        return _lower_side(lowering, choices, 1 if condition.value else 2)

    start = next_serial()
    try:
        sides = [_lower_side(lowering, choices, position) for position in (1, 2)]
    except (ValueError, IndexError):  # that is an error only if the call takes that side
        raise UnknownShape(choices[0]) from None
    if any(a.shape != b.shape or a.dtype == OBJECT for a, b in zip(*sides)):
        raise UnknownShape(choices[0])

    closure = Closure(lambda array: array.serial > start)
    closed = [closure.close([view for view in side if view.size]) for side in sides]
    arguments = list(closure.arguments.values())
    plans = [schedule(arguments, side, {}, []) for side in closed]
    op = If(plans, [new_part(view.shape, view.dtype) for view in closed[0]])
    operands = [*(array.view for array in closure.arguments), lowering.cast(condition, "bool")]
    results = iter(with_results(op, operands))
    return [
        next(results) if view.size else lowering.number(0, view.dtype, view.shape)
        for view in sides[0]
    ]


def _lower_side(lowering: Any, choices: Sequence[Variable], position: int) -> list[View]:
    try:
        return lowering.inner({}).lower([choice.inputs[position] for choice in choices])
    except UnknownShape:
        raise UnknownShape(choices[0]) from None
