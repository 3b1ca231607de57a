"""Graphs as Graphviz pictures."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import SharedVariable, Variable
from tinygraph.printing.formulas import Names, filled, is_given, is_random, symbol
from tinygraph.printing.idioms import textbook
from tinygraph.printing.notation import printable

COLOURS = {
    "input": "#ffffff",
    "shared": "#fdf0b0",
    "random": "#e6d6f7",
    "forward": "#d6e8fa",
    "backward": "#fddcc4",
    "tangent": "#d3efd0",
    "update": "#d3efd0",
}
MOST_BOXES, MOST_CROSSINGS = 300, 3000  # dot's time grows with the rows that the arrows cross


class Box(NamedTuple):
    """One node of a picture."""

    label: str
    kind: str  # a key of COLOURS
    reads: Sequence[Variable] = ()
    writes: Variable | None = None  # the shared variable that an update changes
    beside: Variable | None = None  # what a gradient is the gradient for


def outputs_of(thing: Any) -> list[Variable]:
    """The variables of a function, a list or a single variable."""
    thing = getattr(getattr(thing, "maker", None), "fgraph", thing)
    thing = getattr(thing, "outputs", thing)
    return [as_variable(x) for x in (thing if isinstance(thing, list | tuple) else [thing])]


def summary(value: Any) -> str:
    """A few numbers in full, and of more the shape and the range."""
    if not isinstance(value, np.ndarray):
        return ""
    if value.size > 4:
        return f"{value.shape} from {float(value.min()):.4g} to {float(value.max()):.4g}"
    return " ".join(
        np.array2string(value, separator=", ", formatter={"float_kind": "{:.6g}".format}).split()
    )


def differentiated(node: Variable) -> Variable | None:
    """The node whose gradient rule made this one, or the one that rewrites turned into it."""
    origin = node.origin
    # A pickle keeps no source.
    while origin.rule not in (None, "gradient") and origin.source is not None:
        origin = origin.source.origin
    return origin.source or node if origin.rule == "gradient" else None


def backward_nodes(nodes: Sequence[Variable]) -> set[Variable]:
    """Those of the sorted `nodes` that a backward sweep made, or that are computed from such."""
    found: set[Variable] = set()
    for node in nodes:
        if node.op is not None and (
            not found.isdisjoint(node.inputs) or differentiated(node) is not None
        ):
            found.add(node)
    return found


def kind_of_leaf(leaf: Variable) -> str:
    """Its key in COLOURS."""
    if not isinstance(leaf, SharedVariable):
        return "input"
    return "shared" if hasattr(leaf.type, "dtype") else "random"


def _read_by(node: Variable) -> Sequence[Variable]:
    """What its formula names, and for a random sample the generator, too."""
    generator = node.inputs[0].inputs[:1] if is_random(node) else ()
    return () if is_given(node) else (*textbook(node).operands, *generator)


def boxes_of(thing: Any) -> dict[Variable, Box]:
    """A box for each op and each leaf. Small constants are written where they are read."""
    outputs, nodes = outputs_of(thing), toposort(outputs_of(thing))
    targets = list(thing._definition[3]) if hasattr(thing, "maker") else []
    updates = dict(zip(targets, outputs[len(outputs) - len(targets) :]))
    names, backward = Names(dict.fromkeys([*nodes, *targets])), backward_nodes(nodes)
    boxes, formulas, reads = {}, {}, {}
    for node in toposort([*outputs, *targets], _read_by):
        if is_given(node):
            boxes[node] = Box(names[node], kind_of_leaf(node))
            formulas[node], reads[node] = symbol(names[node]), [node]
            continue
        layout = textbook(node)
        formulas[node] = formula = filled(layout, [formulas[x] for x in layout.operands])
        reads[node] = [box for x in _read_by(node) for box in reads[x]]
        if node in outputs or node in names or node.op is not None and layout.text != "{0}":
            kind = "random" if is_random(node) else "backward" if node in backward else "forward"
            formulas[node] = symbol(
                names.get(node) or names.numbered("g" if kind == "backward" else "v")
            )
            boxes[node] = Box(f"{formulas[node].text} = {formula.text}", kind, reads[node])
            reads[node] = [node]
    for target, value in updates.items():
        boxes[Variable(target.type)] = Box(
            f"{names[target]} ← {formulas[value].text}", "update", [value], target
        )
    return boxes


def _is_too_large(boxes: Mapping[Variable, Box]) -> bool:
    row: dict[Variable, int] = {}
    for node, box in boxes.items():
        row[node] = 1 + max((row[x] for x in box.reads), default=0)
    crossings = sum(row[node] - row[x] for node, box in boxes.items() for x in box.reads)
    return len(boxes) > MOST_BOXES or crossings > MOST_CROSSINGS


def draw(boxes: Mapping[Variable, Box], values: Mapping[Variable, Any]) -> Any:
    """The boxes as a `graphviz.Digraph`, each with its value if it has one."""
    import graphviz

    def label(*lines: str) -> str:
        wrapped = [row for line in lines for row in textwrap.wrap(printable(line), 48, max_lines=6)]
        return graphviz.nohtml(
            r"\n".join(graphviz.escape(row.replace("&", "&amp;")) for row in wrapped)
        )

    picture = graphviz.Digraph(
        graph_attr={"ranksep": "0.3", "nodesep": "0.35"},
        edge_attr={"color": "#56616d", "arrowsize": "0.7"},
        node_attr={
            "shape": "box",
            "style": "filled,rounded",
            "fontname": "Helvetica",
            "fontsize": "12",
            "height": "0.35",
            "color": "#56616d",
        },
    )
    if _is_too_large(boxes):
        kinds = Counter(box.kind for box in boxes.values())
        picture.node(
            "summary",
            label(
                f"Too large to draw: {len(boxes):,} nodes",
                *(f"{count:,} {kind}" for kind, count in kinds.most_common()),
                "Draw a part of it, or print it with pp.",
            ),
            fillcolor="white",
        )
        return picture
    ids = {node: f"n{number}" for number, node in enumerate(boxes)}
    for node, box in boxes.items():
        picture.node(
            ids[node],
            label(box.label, summary(values.get(node))),
            id=ids[node],
            fillcolor=COLOURS[box.kind],
            style="filled" if node.op is None else None,
            group=box.kind if node.op else None,
        )
        for x in dict.fromkeys(box.reads):
            if box.kind == "tangent":
                picture.edge(ids[x], ids[node], color="#2e7d32")
            elif box.beside is None:
                picture.edge(ids[x], ids[node])
            else:  # gradients climb back up, beside the forward pass
                picture.edge(ids[node], ids[x], dir="back", color="#c2570c")
        if box.writes is not None:
            picture.edge(
                ids[node], ids[box.writes], style="dashed", color="#2e7d32", constraint="false"
            )
    last_beside = {box.beside: node for node, box in boxes.items() if box.beside in boxes}
    for partner, last in last_beside.items():
        with picture.subgraph(graph_attr={"rank": "same"}) as row:
            row.edge(ids[partner], ids[last], style="invis")  # type: ignore[index]
    return picture
