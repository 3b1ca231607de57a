"""The data of the page that steps through a derivation. page.html draws it."""

import json
from importlib.resources import files
from typing import Any

from tinygraph.explain.export import worked_module
from tinygraph.explain.spelling import Unspellable
from tinygraph.printing.drawing import COLOURS, MOST_BOXES

MOST_STEPS = 5000


def render(derivation: Any) -> str:
    from latex2mathml.converter import convert

    def typeset(*parts: Any, last: str = "") -> list[str]:
        lines = [f"{part.name.latex} = {part.formula.latex}" for part in parts] + [last] * bool(
            last
        )
        return [convert(line, display="block") for line in lines]

    if len(derivation) > MOST_STEPS:
        raise ValueError(
            f"a page holds at most {MOST_STEPS:,} steps, and this derivation has {len(derivation):,}"
        )
    boxes, forward = derivation._boxes(), derivation._working.forward
    ids = {node: number for number, node in enumerate(boxes)}
    steps = [
        {
            "pass": title,
            "math": typeset(part),
            "target": ids[part.node],
            "rule": "",
            "note": "",
            "sources": [ids[x] for x in boxes[part.node].reads],
            "shape": derivation._shapes[part.node],
            "value": derivation._numbers(part.node),
        }
        for title, parts in derivation._forward()
        for part in parts
    ]
    steps += [
        {
            "pass": "Backward",
            "math": typeset(*step._parts, last=step._latex.replace(" &= ", " = ", 1)),
            "target": ids.get(step.target),
            "sources": [ids.get(step.node)],
            "rule": step.rule,
            "note": step.note,
            "shape": step.shape,
            "value": derivation._numbers(step.result),
            "name": step.name,
            "formula": step.formula,
        }
        for step in derivation
    ]
    places: dict[Any, int] = {part.node: number for number, part in enumerate(forward)}
    places |= {number: len(forward) + number for number in range(len(derivation))}
    try:
        code = [
            (line if len(line) < 300 else line[:100] + " ...", places.get(what))
            for line, what in worked_module(derivation._cost, derivation._wrt, derivation._turns)
        ]
    except Unspellable as reason:
        code = [(f"# {str(reason).split(' (')[0]}", None)]
    stands_for = {
        turn.stabilised.after: ids.get(turn.node) for turn in derivation._turns if turn.stabilised
    }
    nodes = [
        {
            "label": box.label,
            "colour": COLOURS[box.kind],
            "reads": [ids[x] for x in box.reads],
            "value": derivation._numbers(node),
            "stands_for": stands_for.get(node),
        }
        for node, box in boxes.items()
    ]
    data = {
        "steps": steps,
        "results": typeset(*derivation._results),
        "code": code,
        "count": len(nodes),
        "nodes": nodes if len(nodes) <= MOST_BOXES else [],
    }
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    return template.replace(
        "/*DATA*/", json.dumps(data).replace("<", r"\u003c")
    )  # no name can end the script
