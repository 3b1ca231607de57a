"""Pictures of graphs and of derivations, and the plot of a gradient's way through time or depth."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tinygraph.explain.notation.wording import in_lesson
from tinygraph.explain.steps.record import Worked
from tinygraph.explain.values import Values, bound, values_of
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.printing.drawing import Box, boxes_of, draw, kind_of_leaf, outputs_of
from tinygraph.printing.formulas import is_random

if TYPE_CHECKING:
    from graphviz import Digraph
    from matplotlib.figure import Figure


def picture(thing: Any, values: Values | None = None) -> "Digraph":
    """A `graphviz.Digraph` of variables or of a compiled function, with numbers if given `values`."""
    boxes = boxes_of(thing)
    if values is None:
        return draw(boxes, {})
    nodes = [node for node, box in boxes.items() if box.writes is None]
    return draw(boxes, values_of(nodes, bound(outputs_of(thing), values)))


def boxes_of_values(worked: Worked) -> dict[Variable, Box]:
    """A box for each line of the forward pass, and for each input."""
    symbols = worked.symbols
    boxes = {x: Box(name.text.string, kind_of_leaf(x)) for x, name in symbols.items() if not x.op}

    named = {*worked.names, *symbols}

    def operands(node: Variable) -> tuple[Variable, ...]:
        return in_lesson(node, named, worked.sizes).operands

    for line in worked.lines_of_sweeps:
        node = line.value
        if node is not None and not line.step:
            reads = [x for x in toposort(operands(node), operands, symbols) if x in boxes]
            from_loop = isinstance(node.op, Pick) and node.inputs[0] in worked.loops
            read_names = ", ".join(symbols[x].text.string for x in reads)
            label = f"{line.label} = scan({read_names})" if from_loop else line.text()
            boxes[node] = Box(label, "random" if is_random(node) else "forward", reads)
    read = {worked.cost, *worked.wrt, *(x for box in boxes.values() for x in box.reads)}
    return {x: box for x, box in boxes.items() if x.op is not None or x in read}


def picture_of(worked: Worked) -> "Digraph":
    """The values flow down. Beside them the gradients climb back up, or the tangents flow down."""
    boxes, values = boxes_of_values(worked), dict(worked.values)
    arrived: dict[Variable, list[Variable]] = {}  # the boxes that hold the derivative of a node
    section = None
    for line in worked.lines_of_sweeps:
        if line.sender is None or line.about is None:  # it is no step
            continue
        if line.section != section:
            section, arrived = line.section, {}
        target = line.about
        key = Variable(target.type)  # a box needs a key of its own: two steps may have one result
        values[key] = None if line.value is None else values.get(line.value)
        if worked.is_forward:
            reads = [box for x in boxes[target].reads for box in arrived.get(x, [])]
            boxes[key], arrived[target] = Box(line.text(), "tangent", reads, beside=target), [key]
            continue
        senders = arrived.get(line.sender, [])
        boxes[key] = Box(line.text(), "backward", senders, beside=target)
        earlier = [] if line.rule == "fan-out" else arrived.get(target, [])
        arrived[target] = [key, *earlier]
        if isinstance(target.op, Pick):  # an op with several results has no gradient of its own
            arrived.setdefault(target.inputs[0], []).append(key)
    return draw(boxes, values)


def plot_of(norms: Mapping[str, np.ndarray], unit: str) -> "Figure":
    """A Matplotlib figure on a logarithmic scale. Steps are counted from 0, and layers from 1."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.add_subplot(xlabel=unit, ylabel="norm of the gradient")
    first = int(unit == "layer")
    lines = [axes.plot(first + np.arange(len(row)), row, marker=".")[0] for row in norms.values()]
    if any(((numbers > 0) & np.isfinite(numbers)).any() for numbers in norms.values()):
        axes.set_yscale("log", nonpositive="mask")
    axes.locator_params(axis="x", integer=True)
    for label in axes.legend(lines, list(norms)).get_texts():
        label.set_parse_math(False)  # a name with a $ is only a name
    return figure
