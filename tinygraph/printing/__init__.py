"""Showing a graph: as a formula (`pp`), as a tree (`debugprint`) and as a picture (`pydotprint`)."""

import sys
import warnings
from pathlib import Path
from typing import Any

from tinygraph.graph.variable import Variable
from tinygraph.ops.external import Print
from tinygraph.ops.markers import Bypass
from tinygraph.printing.drawing import boxes_of, draw, outputs_of
from tinygraph.printing.formulas import pp

__all__ = ["Print", "debugprint", "pp", "pprint", "pydotprint"]

pprint = pp


def debugprint(
    obj: Any,
    depth: int = -1,
    print_type: bool = False,
    file: Any = None,
    ids: str = "CHAR",
    stop_on_name: bool = False,
) -> str | None:
    """A line for each node, with its inputs indented below it. `file="str"` returns the text."""
    numbers: dict[Variable, int] = {}
    lines = []
    stack = [(output, 0) for output in reversed(outputs_of(obj))]
    while stack:
        node, level = stack.pop()
        seen = node in numbers
        words = [
            str(node.op or node),
            f"[id {numbers.setdefault(node, len(numbers))}]" if ids else "",
            f"<{node.type}>" if print_type else "",
            repr(node.name) if node.op and node.name else "",
        ]
        indent = " |" * level if level <= 40 else f"{' |' * 40}({level}) "
        lines.append(indent + " ".join(filter(None, words)))
        if not (seen or level + 1 == depth or stop_on_name and node.name and level):
            stack += [
                (x, level + 1)
                for x in reversed(node.inputs[:1] if isinstance(node.op, Bypass) else node.inputs)
            ]
    text = "\n".join(lines) + "\n"
    if file == "str":
        return text
    (file or sys.stdout).write(text)
    return None


def pydotprint(
    fct: Any,
    outfile: Any = None,
    format: str = "png",
    return_image: bool = False,
    print_output_file: bool = True,
    **layout_options: Any,
) -> bytes | None:
    """Draw a function or variables into `outfile`. Without Graphviz's `dot` program it writes the DOT source."""
    import graphviz

    picture = draw(boxes_of(fct), {})
    if return_image:
        return picture.pipe(format=format)
    path = Path(outfile or "tinygraph")
    path = path if path.suffix == f".{format}" else path.with_name(f"{path.name}.{format}")
    try:
        path.write_bytes(
            picture.source.encode() if format == "dot" else picture.pipe(format=format)
        )
    except graphviz.ExecutableNotFound:
        (path := path.with_suffix(".dot")).write_text(picture.source, encoding="utf-8")
        warnings.warn(
            f"Graphviz's dot program was not found, so {path} holds the DOT source. For pictures install "
            "Graphviz: apt install graphviz, brew install graphviz, or see graphviz.org",
            stacklevel=2,
        )
    if print_output_file:
        print(f"The output file is available at {path}")
    return None
