"""A cost with its loops as a textbook would set them up. Its value and gradient stay the same.

- A softmax or a sigmoid that a step only puts out moves behind the loop. There it meets the
  logarithm of the loss, and the gradient at the logits comes out as p - y.
- For any other such logarithm, the stable form adds a second loop on the same body. The two
  become one loop.
- An output with several taps is kept in a window of rows. That becomes a state for each delay.
"""

import dataclasses
from collections.abc import Callable, Sequence

from tinygraph.graph.op import Pick, unpack
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, Variable
from tinygraph.loops.body import Body
from tinygraph.loops.loop import Loop
from tinygraph.ops.index import Index, Slice
from tinygraph.ops.nnet import softmax
from tinygraph.ops.scalar import sigmoid
from tinygraph.ops.shape import DimShuffle, Join, Rebroadcast, Reshape
from tinygraph.rewrite.engine import first_rewrite
from tinygraph.rewrite.stabilise import log_of_probability

_ALL = Slice(False, False, False)
_ROW_OF_EACH_STEP = Index((_ALL, "int")), Index((_ALL, "int", _ALL))  # [:, 0] and [:, 0, :]


def with_plain_loops(cost: Variable, wrt: Sequence[Variable], stable: bool) -> Variable:
    """The restated cost. It is `cost` itself if nothing above applies."""
    if not _loops_in([cost]) or _loops_in(wrt):  # a variable in `wrt` must stay the node that it is
        return cost
    if stable and any(map(_logarithm_within_loop, toposort([cost]))):
        cost = _replaced(cost, _activation_behind_loop)
        cost = _replaced(cost, _logarithm_within_loop)
    return _with_one_loop_for_each_body(cost)


def _loops_in(roots: Sequence[Variable]) -> set[Variable]:
    return {node for node in toposort(roots) if isinstance(node.op, Loop)}


def _is_result_of_loop(node: Variable) -> bool:
    return isinstance(node.op, Pick) and isinstance(node.inputs[0].op, Loop)


def _replaced(root: Variable, rule: Callable[[Variable], Variable | None]) -> Variable:
    """The graph after one pass of the rule. A replaced node hands its name on."""
    new: dict[Variable, Variable] = {}
    for node in toposort([root]):
        rebuilt = node.with_inputs([new[x] for x in node.inputs])
        new[node] = rule(rebuilt) or rebuilt
        if new[node] is not rebuilt and node.name:
            new[node].name = node.name
    return new[root]


# Probabilities


def _logarithm_within_loop(node: Variable) -> Variable | None:
    """The stable form of a logarithm, if that has a loop of its own."""
    found = first_rewrite(node, [log_of_probability])
    return found.after if found and _loops_in([found.after]) - _loops_in([node]) else None


def _activation_behind_loop(node: Variable) -> Variable | None:
    """stack(softmax(a[t])) = softmax(stack(a[t])), and so for sigmoid."""
    # softmax makes a vector a matrix of one row. Users take that row in the step, or afterwards.
    pick = node.inputs[0] if node.op in _ROW_OF_EACH_STEP else node
    row = _row_behind(pick) if _is_result_of_loop(pick) else None
    if row is None or not isinstance(row.type, TensorType):
        return None
    loop = pick.inputs[0]
    takes_row = row.ndim == 1 and (row.op == Index(("int",)) or isinstance(row.op, Reshape))
    activation = row.inputs[0] if takes_row else row
    if row.op is sigmoid and pick is node:
        logits = row.inputs[0]
    elif node.ndim == 2 and _is_softmax_of_vector(activation):
        logits = activation.inputs[0].inputs[0]
    else:
        return None
    if activation in toposort(_body(loop).following):  # the next step needs it
        return None
    stack = loop.op.stack_of(logits, *loop.inputs)
    stack.name = logits.name or "logits"
    probabilities = activation.op(stack)
    probabilities.name = pick.name or row.name or activation.name or "p"
    return probabilities if probabilities.type == node.type else None


def _is_softmax_of_vector(x: Variable) -> bool:
    return x.op == softmax and x.inputs[0].op == DimShuffle(("x", 0))


# Bodies


def _with_one_loop_for_each_body(cost: Variable) -> Variable:
    nodes = toposort([cost])
    runs: dict[tuple, list[Variable]] = {}  # by a body and its inputs, the results that are used
    for node in filter(_is_result_of_loop, nodes):
        runs.setdefault((_body(node.inputs[0]), node.inputs[0].inputs), []).append(node)

    new: dict[Variable, Variable] = {}
    for node in nodes:
        if node not in new and _is_result_of_loop(node):
            loop = node.inputs[0]
            new |= _joined(runs[_body(loop), loop.inputs], new[loop].inputs)
        if node not in new:
            new[node] = node.with_inputs([new[x] for x in node.inputs])
    return new[cost]


def _joined(picks: list[Variable], inputs: Sequence[Variable]) -> dict[Variable, Variable]:
    """For each of these results of one body, that of a single loop without windows."""
    written = _body(picks[0].inputs[0])
    rows = {pick: _row_behind(pick) for pick in picks}
    stacked = list(dict.fromkeys(row for row in rows.values() if row is not None))
    of_states = [pick for pick in picks if _position(pick) > 0 and rows[pick] is None]
    last = {pick: written.states[_position(pick) - 1] for pick in of_states}

    body, recorded = written, stacked
    outside = dict(zip(written.leaves, inputs[1:]))
    for window in written.windows:
        # Truncation treats a window's first rows in a way of its own.
        if window not in last.values() and written.truncate == -1:
            body, recorded = _without_window(window, body, recorded, outside)
    if body is written and len({pick.inputs[0] for pick in picks}) == 1:
        return {}

    loop = Loop(body, tuple(recorded))(inputs[0], *[outside[x] for x in body.leaves])
    taken, *results = unpack(loop)
    finals = dict(zip(body.states, results))
    stacks = dict(zip(stacked, results[len(body.states) :]))
    joined = {}
    for pick in picks:
        row = rows[pick]
        result = finals[last[pick]] if pick in last else taken if row is None else stacks[row]
        result.name = result.name or pick.name
        joined[pick] = result
    return joined


def _without_window(
    window: Variable, body: Body, recorded: list[Variable], outside: dict[Variable, Variable]
) -> tuple[Body, list[Variable]]:
    """A state for each delay, which hands its value on to the next. `outside` gets their starts."""
    following = dict(zip(body.states, body.following))
    shifted = _bare(following.pop(window))  # the window less its oldest row, and the new output
    if not isinstance(shifted.op, Join):
        return body, recorded
    output = _bare(shifted.inputs[-1]).inputs[0]
    roots = [output, *following.values(), *recorded, *body.stop]
    reads = [node for node in toposort(roots) if window in node.inputs]
    if not reads or not all(map(_is_tap, reads)):
        return body, recorded

    delays = {read: -int(read.inputs[1].data) for read in reads}  # type: ignore[attr-defined]
    states = [reads[0].type() for _ in range(max(delays.values()))]
    for delay, state in enumerate(states, 1):
        outside[state] = _row_of_window(outside[window], -delay)
    output, *rest = substitute(roots, {read: states[delay - 1] for read, delay in delays.items()})
    first_row, first_stop = len(following), len(following) + len(recorded)
    body = dataclasses.replace(
        body,
        states=[*following, *states],
        following=[*rest[:first_row], output, *states[:-1]],
        stop=rest[first_stop:],
        windows=[x for x in body.windows if x is not window],
    )
    return body, rest[first_row:first_stop]


def _is_tap(read: Variable) -> bool:
    index = read.inputs[-1]
    return read.op == Index(("int",)) and isinstance(index, Constant) and index.data < 0


def _row_of_window(window: Variable, place: int) -> Variable:
    """initial[[0, 1]][-1] is initial[1]."""
    chosen = _bare(window)
    if chosen.op == Index(("array",)) and isinstance(numbers := chosen.inputs[1], Constant):
        return chosen.inputs[0][int(numbers.data[place])]
    return window[place]


def _bare(x: Variable) -> Variable:
    return x.inputs[0] if isinstance(x.op, Rebroadcast) else x


def _body(loop: Variable) -> Body:
    assert isinstance(loop.op, Loop)
    return loop.op.body


def _position(pick: Variable) -> int:
    assert isinstance(pick.op, Pick)
    return pick.op.position


def _row_behind(pick: Variable) -> Variable | None:
    return pick.inputs[0].op.row_behind(_position(pick))
