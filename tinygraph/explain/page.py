"""The data of the page that steps through a derivation. page.html, .css and .js draw it."""

import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from tinygraph.explain.lines import Line
from tinygraph.explain.pictures import boxes_of_values
from tinygraph.explain.spelling import Unspellable
from tinygraph.explain.values import as_run
from tinygraph.explain.wording import in_lesson
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops.elemwise import TABLE
from tinygraph.printing.drawing import MOST_BOXES, summary
from tinygraph.printing.formulas import symbol, write

MOST_STEPS = 5000

Cells = dict[Any, int]  # for a node, its place in the program that the page runs


def render(derivation: Any) -> str:
    """The whole page, as one file."""
    if len(derivation) > MOST_STEPS:
        raise ValueError(
            f"a page holds at most {MOST_STEPS:,} steps, and this derivation has {len(derivation):,}"
        )
    boxes = boxes_of_values(derivation)
    ids = {node: number for number, node in enumerate(boxes)}
    program, cells = _program(
        derivation, [*boxes, *(x.value for x in derivation._lines if x.value is not None)]
    )

    def entry(lines: Sequence[Line]) -> dict[str, Any]:
        line = lines[-1]
        if line.step and not derivation._is_forward:
            sources = [derivation._senders[id(line.step)]]
            sources += [x for x in boxes if x.inputs[:1] == (sources[0],) and line.rule == "scan"]
        else:
            sources = list(boxes[line.about].reads) if line.about in boxes else []
        return {
            "section": line.section,
            "math": [[_typeset(one), one.depth] for one in lines],
            "rule": line.rule,
            "notes": [text for one in lines for text in (one.note, *one.remarks) if text],
            "shape": line.shape,
            "value": line.numbers,
            "cell": cells.get(line.value),
            "target": None if line.about is None else ids.get(line.about),
            "sources": [ids[x] for x in sources if x in ids],
            "derivative": line.text() if line.step else None,
        }

    groups = _groups([line for line in derivation._lines if line.section != "Result"])
    stands_for = {
        turn.stabilised.after: ids.get(turn.node)
        for turns in derivation._sweeps
        for turn in turns
        if turn.stabilised
    }
    nodes = [
        {
            "label": box.label,
            "kind": box.kind,
            "reads": [ids[x] for x in box.reads],
            "value": summary(derivation._values.get(node)),
            "cell": cells.get(node),
            "stands_for": stands_for.get(node),
        }
        for node, box in boxes.items()
    ]
    data = {
        "heading": _heading(derivation),
        "legend": derivation._legend,
        "forward": derivation._is_forward,
        "steps": [entry(lines) for lines in groups],
        "results": [entry([line]) for line in derivation._lines if line.section == "Result"],
        "code": _code(derivation, groups),
        "count": len(nodes),
        "nodes": nodes if len(nodes) <= MOST_BOXES else [],
        "program": program,
    }
    page, style, numbers, graph, script = (
        files(__package__).joinpath(name).read_text("utf-8")
        for name in ("page.html", "page.css", "page_numbers.js", "page_graph.js", "page.js")
    )
    safe = json.dumps(data).replace("<", r"\u003c")  # so that no name can end the script
    scripts = f"const data = {safe};\n{numbers}\n{graph}\n{script}"
    return page.replace("/*STYLE*/", style).replace("/*SCRIPT*/", scripts)


def _groups(lines: Sequence[Line]) -> list[list[Line]]:
    """Each line, after those that prepare for it."""
    groups: list[list[Line]] = []
    for line in lines:
        if groups and groups[-1][-1].is_part:
            groups[-1].append(line)
        else:
            groups.append([line])
    return groups


def _typeset(line: Line) -> str:
    from latex2mathml.converter import convert

    return convert(line.latex(), display="block")


def _heading(derivation: Any) -> str:
    working, cost = derivation._working, derivation._cost
    known = {
        x: name
        for x, name in working.symbols.items()
        if x.op is None or x.name or any(y in working.recurrences for y in x.inputs)
    }
    (formula,), parts = write(
        [cost],
        known,
        lambda _: symbol("?"),
        lambda x: in_lesson(x, known, derivation._sizes),
        60,
        60,
    )
    what = working.names[cost] if parts else formula.text.string
    variables = ", ".join(working.names.get(x, "a node") for x in derivation._wrt)
    way = "forward" if derivation._is_forward else "backward"
    return f"The derivative of {what} for {variables}, {way} step by step"


def _code(derivation: Any, groups: Sequence[Sequence[Line]]) -> list[tuple[str, int | None]]:
    """Each line of the NumPy module, and the number of the page's step that it belongs to."""
    try:
        rows = derivation._module()
    except Unspellable as reason:
        return [(f"# {str(reason).split(' (')[0]}", None)]
    places: dict[Any, int] = {}
    steps = 0
    for number, (*_, line) in enumerate(groups):
        places[steps if line.step else line.value] = number
        steps += bool(line.step)
    return [
        (
            text if len(text) < 300 else text[:100] + " ...",
            None if what is None else places.get(what),
        )
        for text, what in rows
    ]


def _program(derivation: Any, shown: Sequence[Variable]) -> tuple[list[Any], Cells]:
    """For a formula of scalars: its ops in order, for the page to run, and each node's place."""
    if any(not isinstance(x.type, TensorType) or x.ndim for x in shown):
        return [], {}
    roots = as_run([derivation._folding.unfold(x) for x in shown], derivation._stable)
    places = {node: number for number, node in enumerate(toposort(roots))}
    program: list[Any] = []
    for node in places:
        if not isinstance(node.type, TensorType) or node.ndim:
            return [], {}
        if isinstance(node, Constant):
            program.append({"number": _in_javascript(node.data)})
        elif node.op is None:
            value = derivation._given.get(node)
            if value is None and isinstance(node, SharedVariable):
                value = node.get_value()
            start = "" if value is None else _in_javascript(value)
            program.append({"input": derivation._working.names[node], "number": start})
        elif TABLE.get(str(node.op)) is node.op:
            program.append({"op": str(node.op), "operands": [places[x] for x in node.inputs]})
        else:
            return [], {}
        program[-1]["dtype"] = node.dtype
    return program, {x: places[root] for x, root in zip(shown, roots)}


def _in_javascript(value: np.ndarray) -> str:
    return repr(float(value)).removesuffix(".0").replace("inf", "Infinity").replace("nan", "NaN")
