"""The loop that carries the tangents of one forward sweep through time."""

from collections.abc import Mapping

from tinygraph.autodiff import forward
from tinygraph.explain.loops.forward_pass import result_of
from tinygraph.explain.loops.iteration import own_node
from tinygraph.explain.loops.timing import at
from tinygraph.explain.loops.writing import LoopWriter
from tinygraph.explain.notation.lines import Line, plain
from tinygraph.explain.notation.wording import rule_of
from tinygraph.graph.variable import Variable
from tinygraph.loops.tangents import tangents_of_body
from tinygraph.printing.formulas import Formula


def write_tangent_loop(writer: LoopWriter, turn: forward.Turn) -> None:
    """Add the loop's lines, and note how the tangents of its results are written."""
    iteration, time, working = writer.iteration, writer.time, writer.working
    pairs = zip(iteration.body.leaves, turn.incoming[1:])
    incoming = {x: tangent for x, tangent in pairs if tangent is not None}
    stacks = {}  # by end, the stack of its rows
    for position, end in iteration.ends.items():
        if iteration.is_stack(position):
            stacks[end] = iteration.picks[position]
    leaves, found = tangents_of_body(iteration.following, list(stacks), incoming, iteration.rules)

    next_states = {iteration.following[x] for x in leaves if x in iteration.following}
    dotted = {}
    for x, name in writer.names.items():
        if found.get(x) is not None or x in next_states:
            whole = stacks.get(x, x)  # the stack and its rows have one name
            if whole not in working.tangents:
                working.tangents[whole] = working.dotted(name)
            dotted[x] = working.tangents[whole]

    starts = _name_leaves(writer, leaves, incoming, dotted)
    note = time.note_on_starts(starts)
    working.add(Line(None, time.forwards(), rule="scan", note=note, is_part=True))
    for x, name in dotted.items():
        leaf = writer.define(own_node(found.get(x) or forward.zeros_like(x)), name)
        if found.get(x) is not None:
            writer.tidier.same_as(found[x], leaf)
        formula, parts = writer.written(writer.tidier.definitions[leaf], writer.symbols())
        line = Line(at(name, time.t), formula, rule=rule_of(x), depth=1, about=x, is_part=True)
        working.add(*parts, line)

    for position, tangent in turn.tangent.items():
        is_used = position in iteration.picks and tangent is not None
        if is_used and iteration.ends.get(position) in dotted:
            working.known[tangent] = result_of(writer, position, dotted[iteration.ends[position]])


def _name_leaves(
    writer: LoopWriter,
    leaves: Mapping[Variable, Variable],
    incoming: Mapping[Variable, Variable],
    dotted: Mapping[Variable, Formula],
) -> list[tuple[Formula, Formula]]:
    """Name the tangent of each leaf of the body. Returns those of the states, with their starts."""
    iteration = writer.iteration
    starts = []
    for x, leaf in leaves.items():
        writer.sizes.copy_shape(leaf, x)
        outer = writer.working.written(incoming[x]) if x in incoming else plain("0")
        if x in iteration.following:
            name = dotted[iteration.following[x]]
            writer.add_name(leaf, name, offset=-1)
            starts.append((name, outer))
        elif x in iteration.body.rows:
            writer.add_name(leaf, outer)
        else:
            writer.tidier.add_name(leaf, outer)
    return starts
