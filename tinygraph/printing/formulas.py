"""Whole formulas. A part that recurs or is long gets a name, so the text grows linearly with the graph."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import RandomStateType, TensorType
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.printing.notation import (
    ATOM,
    MODULO,
    POWER,
    Layout,
    in_latex,
    literal,
    printable,
    textbook,
)


@dataclass(frozen=True)
class Part:
    string: str
    tightness: int = ATOM

    def __format__(self, needed: str) -> str:
        return self.string if self.tightness >= int(needed or 0) else f"({self.string})"


class Formula(NamedTuple):
    text: Part
    latex: Part


def symbol(name: str) -> Formula:
    if plain := re.fullmatch("([A-Za-z])([0-9]*)", name):
        return Formula(Part(name), Part(f"{plain[1]}_{{{plain[2]}}}" if plain[2] else name))
    return Formula(Part(name), Part(in_latex(name, "mathit")))


def filled(layout: Layout, parts: Sequence[Formula]) -> Formula:
    if layout.text == "{0}":
        return parts[0]
    # In LaTeX, dot needs brackets within another product. A fraction or a power needs them only as a base.
    tightness = MODULO if layout.text.startswith("dot(") else layout.tightness
    if layout.latex.startswith(r"\frac") or tightness == ATOM and "^" in layout.latex:
        tightness = POWER
    return Formula(
        Part(layout.text.format(*[part.text for part in parts]), layout.tightness),
        Part(layout.latex.format(*[part.latex for part in parts]), tightness),
    )


def is_given(node: Variable) -> bool:
    """Whether it is a leaf that is written as a name, and not as its numbers."""
    return node.op is None and not (
        isinstance(node, Constant) and node.name is None and node.data.size <= 6
    )


def is_random(node: Variable) -> bool:
    return isinstance(node.op, Pick) and any(
        isinstance(x, RandomStateType) for x in node.inputs[0].type.items
    )


class Names(dict[Variable, str]):
    """A different name for each leaf and each named node. The second W is W_2."""

    def __init__(
        self,
        nodes: Iterable[Variable],
        clean: Callable[[Any], str] = printable,
        reserved: Iterable[str] = (),
    ) -> None:
        wishes = {x: clean(x.name or _kind(x)) for x in nodes if x.name or is_given(x)}
        self.clean, self.taken, self.counts = clean, set(reserved), Counter[str]()
        firsts = {wish: x for x, wish in reversed(wishes.items()) if wish not in self.taken}
        self.taken.update(firsts)
        super().__init__(
            {x: wish if firsts.get(wish) is x else self.fresh(wish) for x, wish in wishes.items()}
        )

    def fresh(self, wish: str) -> str:
        wish = self.clean(wish)
        if wish in self.taken:
            self.counts[wish + "_"] = self.counts[wish + "_"] or 1
            return self.numbered(wish + "_")
        self.taken.add(wish)
        return wish

    def numbered(self, stem: str) -> str:
        self.counts[stem] += 1
        while f"{stem}{self.counts[stem]}" in self.taken:
            self.counts[stem] += 1
        return self.fresh(f"{stem}{self.counts[stem]}")


def _kind(leaf: Variable) -> str:
    if not isinstance(leaf.type, TensorType):
        return "rng"
    return (
        "constant"
        if isinstance(leaf, Constant)
        else "shared"
        if isinstance(leaf, SharedVariable)
        else "input"
    )


class Definition(NamedTuple):
    node: Variable
    name: Formula
    formula: Formula

    def __str__(self) -> str:
        return f"{self.name.text} = {self.formula.text}"


def write(
    roots: Sequence[Variable],
    known: Mapping[Variable, Formula],
    name: Callable[[Variable], Formula],
    layout: Callable[[Variable], Layout] = textbook,
    shared: int = 16,
    longest: int = 100,
    forced: Callable[[Variable], bool] = is_random,
) -> tuple[list[Formula], list[Definition]]:
    """The formulas of `roots`, down to the `known` nodes, and the definitions of the parts that were given a `name`.

    Those are the parts of more than `longest` characters, or of more than `shared` if they recur, and the `forced`.
    """
    layouts: dict[Variable, Layout] = {}
    nodes = toposort(
        roots, lambda node: layouts.setdefault(node, layout(node)).operands, stop=known
    )
    uses, wanted = Counter(x for found in layouts.values() for x in found.operands), set(roots)
    formulas: dict[Variable, Formula] = {}
    definitions = []
    for node in nodes:
        if node in known:
            formulas[node] = known[node]
            continue
        formulas[node] = formula = filled(
            layouts[node], [formulas[x] for x in layouts[node].operands]
        )
        limit = shared if uses[node] + (node in wanted) > 1 else longest
        if node.op is not None and (
            forced(node) or uses[node] and len(formula.text.string) > limit
        ):
            formulas[node] = name(node)
            definitions.append(Definition(node, formulas[node], formula))
    return [formulas[root] for root in roots], definitions


def pp(variable: Any) -> str:
    """The formula of a variable, down to the names that you gave. Long or recurring parts are defined below it."""
    root = as_variable(variable)
    names = Names(x for x in toposort([root]) if x is not root or x.op is None)
    known = {x: symbol(name) for x, name in names.items()}
    (formula,), definitions = write(
        [root],
        known,
        lambda node: symbol(names.numbered("_")),
        forced=lambda node: is_random(node) and node is not root,
    )
    return "\n".join([f"{formula.text}", *(f"  where {part}" for part in definitions)])


def _top(node: Variable, depth: int) -> Formula:
    if node.op is None:
        return symbol(str(node)) if is_given(node) else filled(literal(node), [])
    layout = literal(node)
    return filled(
        layout,
        [
            symbol(str(x))
            if x.name
            else _top(x, depth - 1)
            if depth or x.op is None
            else symbol("...")
            for x in layout.operands
        ],
    )


def brief(node: Variable, depth: int = 3) -> str:
    """The top of a formula, down to the names that the user gave."""
    return _top(node, depth).text.string
