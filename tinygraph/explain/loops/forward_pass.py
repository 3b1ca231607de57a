"""The loop of the forward pass.

for t in range(T):
    h[t] = tanh(dot(X[t], W) + dot(h[t-1], U))
"""

from tinygraph.explain.loops.timing import at
from tinygraph.explain.loops.writing import LoopWriter
from tinygraph.explain.notation.lines import Line, plain
from tinygraph.graph.types import TensorType
from tinygraph.printing.formulas import Formula, symbol


def write_loop(writer: LoopWriter) -> None:
    """Add the loop's lines, and then one for each of its results that is used."""
    iteration, time, working = writer.iteration, writer.time, writer.working
    working.add(_count_line(writer))
    starts = [(writer.names[end], writer.given[x]) for x, end in iteration.following.items()]
    working.add(Line(None, time.forwards(), note=time.note_on_starts(starts), is_part=True))

    symbols = writer.symbols()
    known = {x: symbols[x] for x in iteration.body.leaves if x in symbols} | working.symbols
    for x, name in writer.names.items():
        formula, parts = writer.written(x, known)
        known[x] = at(name, time.t)
        working.add(*parts, Line(known[x], formula, depth=1, about=x, is_part=True))
    last = working.lines[-1]

    for position, pick in sorted(iteration.picks.items(), reverse=True):
        if not isinstance(pick.type, TensorType):
            continue
        name = symbol(working.names[pick])
        working.known[pick] = working.symbols[pick] = name
        if position:  # the number of iterations has its line already
            formula = result_of(writer, position, writer.names[iteration.ends[position]])
            working.add(Line(name, formula, about=pick, value=pick))
    last.is_part = working.lines[-1] is not last


def result_of(writer: LoopWriter, position: int, name: Formula) -> Formula:
    """The loop's result at `position`, from the end that has this name: a stack, or the last state."""
    time = writer.time
    if writer.iteration.is_stack(position):
        return time.stacked(at(name, time.t))
    return at(name, f"{time.count}-1")


def _count_line(writer: LoopWriter) -> Line:
    count = symbol(writer.time.count)
    most = writer.working.written(writer.iteration.node.inputs[0])
    if not writer.iteration.body.stop:
        return Line(count, most, is_part=True)
    text = f"steps_taken(at_most={most.text})"
    latex = rf"\mathrm{{steps\ taken}} \le {most.latex}"
    return Line(count, plain(text, latex), note="`until` may end the loop early", is_part=True)
