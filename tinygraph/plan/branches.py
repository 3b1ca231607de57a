"""Lowering `ifelse` to an `If`, whose two plans hold whatever only one side needs."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence

from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.loops.branch import choose
from tinygraph.loops.saving import inputs_read
from tinygraph.plan.arrays import OBJECT, View, next_serial
from tinygraph.plan.build import new_part, with_results
from tinygraph.plan.hoisting import LARGEST_GROWTH, SMALL_STACK
from tinygraph.plan.instructions import If, Plan, results_of
from tinygraph.plan.schedule import schedule
from tinygraph.plan.scopes import DEEPEST, Closure, Scope, UnknownShape


def _values_read(node: Variable) -> Sequence[Variable]:
    """The inputs whose values a node is sure to read, and not only their shapes."""
    return node.inputs[:1] if node.op == choose else inputs_read(node)


def certainly_computed(roots: Sequence[Variable], nodes: Sequence[Variable]) -> set[Variable]:
    """Those of `nodes`, which are sorted, that are computed whichever way the conditions go."""
    among, certain = set(nodes), set[Variable]()
    # For each condition, what the choices on it need if it holds, and what they need if it fails.
    needs: dict[Variable, list[set[Variable]]] = defaultdict(lambda: [set(), set()])

    def add_with_inputs(starts: Iterable[Variable], found: set[Variable]) -> list[Variable]:
        def is_new(x: Variable) -> bool:
            return x in among and x not in certain and x not in found

        new = toposort(filter(is_new, starts), lambda x: [*filter(is_new, _values_read(x))])
        found.update(new)
        return new

    add_with_inputs(roots, certain)
    for node in reversed(nodes):
        if node.op == choose and node in certain:
            if_true, if_false = needs[node.inputs[0]]
            new = add_with_inputs(node.inputs[1:2], if_true)
            new += add_with_inputs(node.inputs[2:], if_false)
            certain.update(x for x in new if x in if_true and x in if_false)
    certain.update(x for x in nodes if isinstance(x.op, Pick) and x.inputs[0] in certain)
    return certain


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
    batches: dict[Hashable, list[Variable]] = defaultdict(list)
    for node in nodes:
        is_choice = node.op == choose
        level[node] = is_choice + max((level[x] for x in node.inputs), default=0)
        if node in outside:
            key = (level[node], node.inputs[0], node in certain) if is_choice else node
            batches[key].append(node)
    for batch in sorted(batches.values(), key=lambda x: (level[x[0]], x[0].op != choose)):
        yield batch, batch[0] in certain


def _with_their_shapes(certain: set[Variable], among: Collection[Variable]) -> set[Variable]:
    """A node of which only the shape is read has to be lowered too, though it will never run."""

    def inputs_of(node: Variable) -> Sequence[Variable]:
        if node not in among:
            return ()
        return node.inputs[:1] if node.op == choose else node.inputs

    return set(toposort(certain, inputs_of))


def lower_choices(
    lowering: Scope, choices: Sequence[Variable], condition: View, is_certain: bool
) -> list[View]:
    """The results of several choices on one condition.

    Raises `UnknownShape` if a plan cannot hold them, so that they run node by node.
    """
    if lowering.depth >= DEEPEST:
        raise UnknownShape(choices[0])
    if condition.is_known:
        inner = lowering.inner({})
        taken = _lower_side(inner, choices, 1 if condition.value else 2)
        if is_certain:  # then so is this side, and other branches may use its work
            lowering.certain.update(inner.certain.maps[0])
        return taken

    start = next_serial()
    try:
        sides = [_lower_side(lowering.inner({}), choices, position) for position in (1, 2)]
    except Exception:  # that is an error only if the call takes that side
        raise UnknownShape(choices[0]) from None
    if any(a.shape != b.shape or a.dtype == OBJECT for a, b in zip(*sides)):
        raise UnknownShape(choices[0])

    closure = Closure(lambda array: array.serial > start)
    closed = [closure.close([view for view in side if view.size]) for side in sides]
    arguments = list(closure.arguments.values())
    plans = [schedule(arguments, side, {}, []) for side in closed]
    if any(map(_needs_much_room, plans)):
        raise UnknownShape(choices[0])
    op = If(plans, [new_part(view.shape, view.dtype) for view in closed[0]])
    operands = [*(array.view for array in closure.arguments), lowering.cast(condition, "bool")]
    results = iter(with_results(op, operands))
    return [
        next(results) if view.size else lowering.number(0, view.dtype, view.shape)
        for view in sides[0]
    ]


def _needs_much_room(side: Plan) -> bool:
    """The scratch has room for both sides, so neither may dwarf what the choice reads and gives."""
    held = [array.size for array in side.arguments] + [view.size for view in side.outputs]
    made = [result.size for array, _ in side.walk() for result in results_of(array)]
    return max(made, default=0) > max(SMALL_STACK, LARGEST_GROWTH * max(held, default=0))


def _lower_side(inner: Scope, choices: Sequence[Variable], position: int) -> list[View]:
    try:
        return inner.lower([choice.inputs[position] for choice in choices])
    except UnknownShape:
        raise UnknownShape(choices[0]) from None
