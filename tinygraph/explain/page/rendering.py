"""The data of the page that steps through a derivation. page.html, .css and .js draw it."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files

import numpy as np

from tinygraph.explain.export.modules import worked_module
from tinygraph.explain.export.spelling import Unspellable
from tinygraph.explain.notation.lines import Line
from tinygraph.explain.notation.wording import in_lesson
from tinygraph.explain.page.pictures import boxes_of_values
from tinygraph.explain.steps.record import Worked
from tinygraph.explain.values import as_run
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops.broadcast import Fill
from tinygraph.ops.elemwise import TABLE
from tinygraph.printing.drawing import MOST_BOXES, Box, summary
from tinygraph.printing.formulas import symbol, write

MOST_STEPS = 5000
MOST_ITERATIONS = 40  # of one loop, that can be stepped through

Entry = dict[str, object]  # a row or a step
Cells = dict[Variable | None, int]  # for a node, its place in the program that the page runs


def render(modes: Sequence[Worked], counts: str = "") -> str:
    """The whole page, as one file. With two modes it has a switch, and shows their `counts`."""
    data = {"counts": counts, "modes": [_data_of(worked) for worked in modes]}
    page, style, numbers, graph, script = (
        files(__package__).joinpath(name).read_text("utf-8")
        for name in ("page.html", "page.css", "page_numbers.js", "page_graph.js", "page.js")
    )
    safe = json.dumps(data).replace("<", r"\u003c")  # so that no name can end the script
    scripts = f"const data = {safe};\n{numbers}\n{graph}\n{script}"
    return page.replace("/*STYLE*/", style).replace("/*SCRIPT*/", scripts)


def _data_of(worked: Worked) -> dict[str, object]:
    count = sum(line.step is not None for line in worked.lines)
    if count > MOST_STEPS:
        raise ValueError(
            f"a page holds at most {MOST_STEPS:,} steps, and this derivation has {count:,}"
        )
    boxes = boxes_of_values(worked)
    ids = {node: number for number, node in enumerate(boxes)}
    of_lines = [line.value for line in worked.lines if line.value is not None]
    program, cells = _program(worked, [*boxes, *of_lines])
    statements = _groups(worked.lines_of_sweeps, lambda line: not line.is_part)
    rows, steps = _rows_and_steps(worked, statements, boxes, cells)

    stands_for = {
        turn.stabilised.after: ids.get(turn.node)
        for turns in worked.sweeps
        for turn in turns
        if turn.stabilised
    }
    nodes = [
        {
            "label": box.label,
            "kind": box.kind,
            "reads": [ids[x] for x in box.reads],
            "value": summary(worked.values.get(node)),
            "cell": cells.get(node),
            "stands_for": stands_for.get(node),
        }
        for node, box in boxes.items()
    ]
    return {
        "heading": _heading(worked),
        "legend": worked.legend,
        "forward": worked.is_forward,
        "rows": rows,
        "steps": steps,
        "results": [_row([line], cells) for line in worked.lines_of_result],
        "code": _code(worked, statements),
        "count": len(nodes),
        "nodes": nodes if len(nodes) <= MOST_BOXES else [],
        "program": program,
    }


def _groups(lines: Sequence[Line], ends_one: Callable[[Line], bool]) -> list[list[Line]]:
    """Each line that `ends_one`, after those that prepare for it."""
    groups: list[list[Line]] = []
    for line in lines:
        if groups and not ends_one(groups[-1][-1]):
            groups[-1].append(line)
        else:
            groups.append([line])
    return groups


def _row(lines: Sequence[Line], cells: Cells) -> Entry:
    """What the pane of formulas shows of one line, and of those that prepare for it."""
    line = lines[-1]
    return {
        "section": line.section,
        "math": [[_typeset(one), one.depth] for one in lines],
        "rule": line.rule,
        "notes": [one.note for one in lines if one.note],
        "shape": line.shape,
        "value": line.numbers,
        "cell": cells.get(line.value),
    }


def _rows_and_steps(
    worked: Worked,
    statements: Sequence[Sequence[Line]],
    boxes: Mapping[Variable, Box],
    cells: Cells,
) -> tuple[list[Entry], list[Entry]]:
    """The page has one step for each row, but goes through a backward loop's rows again and again.

    A statement is what the code computes at once: one line, or a whole loop.
    """
    ids: dict[Variable | None, int] = {node: number for number, node in enumerate(boxes)}
    senders: dict[Variable | None, list[Variable]] = {}  # of the shares that each node has got
    rows: list[Entry] = []
    steps: list[Entry] = []
    for number, statement in enumerate(statements):
        last = statement[-1]
        is_backward = last.sender is not None and not worked.is_forward
        sources = (
            list(boxes[last.about].reads) if last.about is not None and last.about in boxes else []
        )
        if is_backward and last.rule == "fan-out":
            sources = senders[last.about]
        elif is_backward:
            sources = _boxes_of_sender(last, boxes)
            if last.value is not None:
                senders.setdefault(last.about, []).extend(sources)

        in_loop: list[tuple[Line, Entry]] = []
        for lines in _groups(statement, lambda line: bool(line.depth and line.about is not None)):
            line = lines[-1]
            step: Entry = {
                "row": len(rows),
                "statement": number,
                "target": ids.get(last.about),
                "sources": [ids[x] for x in sources if x in ids],
                "derivative": line.text().strip() if last.step else None,
            }
            rows.append(_row(lines, cells))
            if line is last:
                steps += [*_unrolled(in_loop), step]
            elif is_backward:  # it happens within the loop's own box
                in_loop.append((line, step | {"target": ids.get(sources[-1]), "sources": []}))
            else:
                steps.append(step)
    return rows, steps


def _boxes_of_sender(line: Line, boxes: Mapping[Variable, Box]) -> list[Variable]:
    """An op with several results, such as a loop, has a box for each of them."""
    assert line.sender is not None
    results = [x for x in boxes if isinstance(x.op, Pick) and x.inputs[0] is line.sender]
    return [line.sender, *results]


def _unrolled(in_loop: Sequence[tuple[Line, Entry]]) -> list[Entry]:
    """The steps of a backward loop, for each iteration that has numbers. A long one loses its middle."""
    times = max((list(line.iterations) for line, _ in in_loop), key=len, default=[])
    if not times:
        return [step for _, step in in_loop]
    half = MOST_ITERATIONS // 2
    steps = []
    for t in times if len(times) <= MOST_ITERATIONS else times[:half] + times[-half:]:
        for line, step in in_loop:
            numbers, norm = line.iterations.get(t, ("", None))
            steps.append(step | {"t": t, "value": numbers, "norm": norm})
    return steps


def _typeset(line: Line) -> str:
    from latex2mathml.converter import convert

    return convert(line.latex(), display="block")


def _heading(worked: Worked) -> str:
    variables = ", ".join(worked.names.get(x, "a node") for x in worked.wrt)
    way = "forward" if worked.is_forward else "backward"
    order = f"of order {worked.order} " if worked.order > 1 else ""
    what = _short_formula(worked.first_order or worked)
    return f"The derivative {order}of {what} for {variables}, {way} step by step"


def _short_formula(worked: Worked) -> str:
    """That of the cost, or its name if it is long."""
    known = {
        x: name
        for x, name in worked.symbols.items()
        if x.op is None or x.name or any(y in worked.loops for y in x.inputs)
    }
    (formula,), parts = write(
        [worked.cost],
        known,
        lambda _: symbol("?"),
        lambda x: in_lesson(x, known, worked.sizes),
        60,
        60,
    )
    return worked.names[worked.cost] if parts else formula.text.string


def _code(worked: Worked, statements: Sequence[Sequence[Line]]) -> list[tuple[str, int | None]]:
    """Each line of the NumPy module, and the number of the statement that it belongs to."""
    try:
        rows = worked_module(worked)
    except Unspellable as reason:
        return [(f"# {str(reason).split(' (')[0]}", None)]
    places: dict[Variable | int | None, int] = {}
    steps = 0
    for number, (*_, line) in enumerate(statements):
        places[steps if line.step else line.value] = number
        if line.step:
            steps += 1
    places.pop(None, None)

    # A loop is a function. Its lines belong to the first statement that calls it.
    callers: dict[str, int | None] = {}
    for text, what in rows:
        if what is not None and (call := re.search(r"\b(loop\d+)\(", text)):
            callers.setdefault(f"def {call[1]}", places.get(what))
    code, caller = [], None
    for text, what in rows:
        if not text.startswith(" "):
            caller = callers.get(text.partition("(")[0])
        shown = text if len(text) < 300 else text[:100] + " ..."
        code.append((shown, places.get(what, caller)))
    return code


def _program(worked: Worked, shown: Sequence[Variable]) -> tuple[list[dict[str, object]], Cells]:
    """For a formula of scalars: its ops in order, for the page to run, and each node's place."""
    if any(not isinstance(x.type, TensorType) or x.ndim for x in shown):
        return [], {}
    roots = as_run([worked.folding.unfold(x) for x in shown], worked.stable)
    places = {node: number for number, node in enumerate(toposort(roots))}
    program: list[dict[str, object]] = []
    for node in places:
        if not isinstance(node.type, TensorType) or node.ndim:
            return [], {}
        if isinstance(node, Constant):
            program.append({"number": _in_javascript(node.data)})
        elif node.op is None:
            value = worked.given.get(node)
            if value is None and isinstance(node, SharedVariable):
                value = node.get_value()
            start = "" if value is None else _in_javascript(value)
            program.append({"input": worked.names[node], "number": start})
        elif isinstance(node.op, Fill):  # of a scalar: only a copy, as a cast is
            program.append({"op": node.dtype, "operands": [places[node.inputs[0]]]})
        elif TABLE.get(str(node.op)) is node.op:
            program.append({"op": str(node.op), "operands": [places[x] for x in node.inputs]})
        else:
            return [], {}
        program[-1]["dtype"] = node.dtype
    return program, {x: places[root] for x, root in zip(shown, roots)}


def _in_javascript(value: np.ndarray) -> str:
    return repr(float(value)).removesuffix(".0").replace("inf", "Infinity").replace("nan", "NaN")
