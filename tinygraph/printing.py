"""Showing a graph: as a formula (`pp`), as a tree (`debugprint`) and as a picture (`pydotprint`)."""

import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops.index import Index, entries
from tinygraph.ops.linalg import transposed
from tinygraph.ops.markers import Bypass
from tinygraph.ops.scalar import neg, sqr
from tinygraph.ops.shape import ShapeOf

_INFIX = {"lt": (" < ", 1), "le": (" <= ", 1), "gt": (" > ", 1), "ge": (" >= ", 1), "add": (" + ", 2),
          "sub": (" - ", 2), "mul": ("*", 3), "true_div": ("/", 3), "int_div": ("//", 3), "mod": (" % ", 3),
          "pow": ("**", 5)}
_NEGATION, _ATOM = 4, 6
_LONGEST_PART = 200  # characters; a longer part gets a name, so that the text grows linearly with the graph

_Text = tuple[str, int]  # a formula, and how tightly it binds


def _shown_inputs(node: Variable) -> Sequence[Variable]:
    return node.inputs[:1] if isinstance(node.op, Bypass) else node.inputs


def _bound(text: _Text, tightness: int) -> str:
    return text[0] if text[1] >= tightness else f"({text[0]})"


def _formula(node: Variable, parts: list[_Text]) -> _Text:
    if node.op is None:
        return str(node), _NEGATION if str(node).startswith("-") else _ATOM
    if str(node.op) in _INFIX:
        sign, tightness = _INFIX[str(node.op)]
        return _bound(parts[0], tightness + (sign == "**")) + sign + _bound(parts[1], tightness + 1), tightness
    if isinstance(node.op, Bypass):
        return parts[0]
    if node.op is neg:
        return "-" + _bound(parts[0], _NEGATION + 1), _NEGATION
    if node.op is sqr:
        return _bound(parts[0], _ATOM) + "**2", _INFIX["pow"][1]
    if node.op == transposed or isinstance(node.op, ShapeOf):
        return _bound(parts[0], _ATOM) + (".T" if node.op == transposed else ".shape"), _ATOM
    if isinstance(node.op, Index):
        texts = dict(zip(node.inputs, (text for text, _ in parts))) | {None: ""}
        key = [f"{texts[x.start]}:{texts[x.stop]}:{texts[x.step]}".removesuffix(":") if isinstance(x, slice)
               else texts[x] or "None" for _, x, _ in entries(node.op.form, node.inputs[1:])]
        return f"{_bound(parts[0], _ATOM)}[{', '.join(key)}]", _ATOM
    return f"{node.op}({', '.join(text for text, _ in parts)})", _ATOM


def pp(variable: Any) -> str:
    """The formula of a variable. Long parts that recur get names, which are defined on the lines below."""
    nodes = toposort([as_variable(variable)], _shown_inputs)
    uses = Counter(x for node in nodes for x in _shown_inputs(node))
    texts: dict[Variable, _Text] = {}
    definitions: list[str] = []
    for node in nodes:
        texts[node] = _formula(node, [texts[x] for x in _shown_inputs(node)])
        if node.op is not None and uses[node] and len(texts[node][0]) > (30 if uses[node] > 1 else _LONGEST_PART):
            name = f"_{len(definitions) + 1}"
            definitions.append(f"  where {name} = {texts[node][0]}")
            texts[node] = name, _ATOM
    return "\n".join([texts[nodes[-1]][0], *definitions])


pprint = pp


def _brief(node: Variable, depth: int = 3) -> _Text:
    """The top of a formula, down to the names that the user gave."""
    parts = [(str(x), _ATOM) if x.name else _brief(x, depth - 1) if depth or x.op is None else ("...", _ATOM)
             for x in _shown_inputs(node)]
    return _formula(node, parts)


def _outputs(thing: Any) -> list[Variable]:
    """The variables of a function, a list or a single variable."""
    thing = getattr(getattr(thing, "maker", None), "fgraph", thing)
    thing = getattr(thing, "outputs", thing)
    return [as_variable(x) for x in (thing if isinstance(thing, list | tuple) else [thing])]


def debugprint(obj: Any, depth: int = -1, print_type: bool = False, file: Any = None, ids: str = "CHAR",
               stop_on_name: bool = False) -> str | None:
    """A line for each node, with its inputs indented below it. `file="str"` returns the text."""
    numbers: dict[Variable, int] = {}
    lines = []
    stack = [(output, 0) for output in reversed(_outputs(obj))]
    while stack:
        node, level = stack.pop()
        seen = node in numbers
        words = [str(node.op or node), f"[id {numbers.setdefault(node, len(numbers))}]" if ids else "",
                 f"<{node.type}>" if print_type else "", repr(node.name) if node.op and node.name else ""]
        indent = " |" * level if level <= 40 else f"{' |' * 40}({level}) "
        lines.append(indent + " ".join(filter(None, words)))
        if not (seen or level + 1 == depth or stop_on_name and node.name and level):
            stack += [(x, level + 1) for x in reversed(_shown_inputs(node))]
    text = "\n".join(lines) + "\n"
    if file == "str":
        return text
    (file or sys.stdout).write(text)
    return None


def pydotprint(fct: Any, outfile: Any = None, format: str = "png", return_image: bool = False,
               print_output_file: bool = True, **layout_options: Any) -> bytes | None:
    """Draw a function or variables into `outfile`. Without Graphviz's `dot` program it writes the DOT source."""
    import graphviz

    picture, outputs = graphviz.Digraph(), _outputs(fct)
    numbers = {node: str(number) for number, node in enumerate(toposort(outputs, _shown_inputs))}
    for node, number in numbers.items():
        label = str(node) if node.op is None else f"{node.name} = {node.op}" if node.name else str(node.op)
        colour = ("lightblue" if node in outputs else "white" if node.op or isinstance(node, Constant)
                  else "khaki" if isinstance(node, SharedVariable) else "palegreen")
        picture.node(number, graphviz.escape(label), shape="ellipse" if node.op else "box", style="filled",
                     fillcolor=colour)
        for position, x in enumerate(inputs := _shown_inputs(node)):
            picture.edge(numbers[x], number, str(position) if len(inputs) > 1 else None)
    if return_image:
        return picture.pipe(format=format)
    path = Path(outfile or "tinygraph")
    path = path if path.suffix == f".{format}" else path.with_name(f"{path.name}.{format}")
    try:
        path.write_bytes(picture.source.encode() if format == "dot" else picture.pipe(format=format))
    except graphviz.ExecutableNotFound:
        (path := path.with_suffix(".dot")).write_text(picture.source, encoding="utf-8")
        warnings.warn(f"Graphviz's dot program was not found, so {path} holds the DOT source. For pictures install "
                      "Graphviz: apt install graphviz, brew install graphviz, or see graphviz.org", stacklevel=2)
    if print_output_file:
        print(f"The output file is available at {path}")
    return None
