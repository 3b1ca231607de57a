"""Running a body once for all the loops that share it, and keeping only the rows that are read.

A gradient adds a second loop on the same body, which records more. So does a stable formula.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence

from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Constant, Variable
from tinygraph.loops.body import Body
from tinygraph.loops.loop import Loop
from tinygraph.ops.index import Index, entries
from tinygraph.ops.scalar import cast

Optimiser = Callable[[Sequence[Variable]], list[Variable]]
_Run = tuple[Body, tuple[Variable, ...]]  # a body and its inputs


def merge_loops(roots: list[Variable], optimised: Optimiser) -> list[Variable]:
    """`roots` with one loop for each run, whose body is `optimised`."""
    nodes = toposort(roots)
    picks = {x for x in nodes if isinstance(x.op, Pick) and isinstance(x.inputs[0].op, Loop)}
    if not picks:
        return roots

    # For each run and each node that it records, how many of the last rows every reader wants.
    wishes: dict[_Run, dict[Variable, list[int | None]]] = defaultdict(lambda: defaultdict(list))
    reads = [(x, None) for x in roots] + [(x, node) for node in nodes for x in node.inputs]
    for pick, reader in reads:
        if pick in picks and (row := _row(pick)) is not None:
            wishes[_run(pick)][row].append(_last_rows_read(reader, pick))

    new: dict[Variable, Variable] = {}
    merged: dict[_Run, Variable] = {}
    for node in nodes:
        if node not in picks:
            new[node] = node.with_inputs([new[x] for x in node.inputs])
            continue
        assert isinstance(node.op, Pick)
        source, position, run = node.inputs[0], node.op.position, _run(node)
        body, inputs = run[0], new[source].inputs
        if position == 0 and not body.stop:  # the count is known without running the loop
            new[node] = cast(inputs[0], "int64")
            continue
        if run not in merged:
            op = _merged(body, wishes[run], optimised)
            merged[run] = Variable(op.infer_type(), op, inputs, origin=source.origin)
        if (row := _row(node)) is not None:
            position = 1 + len(body.states) + list(wishes[run]).index(row)
        new[node] = Variable(node.type, Pick(position), [merged[run]], node.name, node.origin)
    return [new[root] for root in roots]


def _run(pick: Variable) -> _Run:
    source = pick.inputs[0]
    assert isinstance(source.op, Loop)
    return source.op.body, source.inputs


def _row(pick: Variable) -> Variable | None:
    assert isinstance(pick.op, Pick)
    return pick.inputs[0].op.row_behind(pick.op.position)


def _merged(body: Body, wishes: dict[Variable, list[int | None]], optimised: Optimiser) -> Loop:
    roots = optimised([*wishes, *body.following, *body.stop])
    start, stop = len(wishes), len(wishes) + len(body.following)
    body = dataclasses.replace(body, following=roots[start:stop], stop=roots[stop:])
    kept = tuple(
        None if None in counts else max(filter(None, counts)) for counts in wishes.values()
    )
    return Loop(body, tuple(roots[:start]), kept)


def _last_rows_read(reader: Variable | None, stack: Variable) -> int | None:
    """k, if `reader` is stack[-k], stack[-k:] or stack[-k:-j]. None if it may read any row."""
    if reader is None or not isinstance(reader.op, Index) or stack in reader.inputs[1:]:
        return None
    kind, entry, _ = next(entries(reader.op.form, reader.inputs[1:]), (None, None, 0))
    if kind == "int":
        bounds = [entry]
    elif isinstance(entry, slice) and entry.step is None:
        bounds = [entry.start] if entry.stop is None else [entry.start, entry.stop]
    else:
        return None
    known = [int(bound.data) for bound in bounds if isinstance(bound, Constant)]
    if len(known) == len(bounds) and max(known) < 0:
        return -known[0]
    return None
