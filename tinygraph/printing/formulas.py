"""Whole formulas. A part that recurs or is long gets a name, so the text grows with the graph."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import RandomStateType, TensorType, TupleType
from tinygraph.graph.variable import Constant, SharedVariable, TensorLike, Variable
from tinygraph.printing.idioms import textbook
from tinygraph.printing.notation import (
    ATOM,
    GREEK,
    INDEXABLE,
    POWER,
    Layout,
    in_latex,
    literal,
    printable,
)


@dataclass(frozen=True)
class Part:
    """Some text or LaTeX, and how tightly it binds. f"{part:4}" adds brackets if that is below 4."""

    string: str
    tightness: int = ATOM

    def __format__(self, slot: str) -> str:
        needed = int(slot or 0)
        if needed == INDEXABLE and "_" not in self.string:
            needed = ATOM
        if self.tightness >= needed:
            return self.string
        is_tall = r"\frac{" in self.string or r"\sum_{" in self.string
        return rf"\left({self.string}\right)" if is_tall else f"({self.string})"


class Formula(NamedTuple):
    """One thing, written in both ways."""

    text: Part
    latex: Part


def symbol(name: str) -> Formula:
    """A name. In LaTeX, theta1 is a Greek letter with a subscript, and W_out is W with one."""
    return Formula(Part(name), Part(_name_in_latex(name)))


def _name_in_latex(name: str) -> str:
    if name in GREEK:
        return GREEK[name]
    parts = re.fullmatch(r"([^\W\d_]+)(?:([0-9]+)|_([A-Za-z0-9]+))?", name)
    if parts is None or not (parts[1] in GREEK or re.fullmatch("[A-Za-z]", parts[1])):
        return in_latex(name, "mathit")
    letter, number, word = GREEK.get(parts[1], parts[1]), parts[2], parts[3]
    if number:
        return f"{letter}_{{{number}}}"
    if word and word.isdigit():  # W_2, the second W, must not look like W2
        return f"{letter}_{{({word})}}"
    return f"{letter}_{{{GREEK.get(word) or in_latex(word)}}}" if word else letter


def filled(layout: Layout, parts: Sequence[Formula]) -> Formula:
    """The layout with these formulas in its slots."""
    if layout.text == "{0}":
        return parts[0]
    in_math = layout.latex_tightness
    if in_math is None:
        # Something like a power needs brackets only as the base of another.
        is_power = layout.latex.startswith(r"\frac") or "^" in layout.latex
        in_math = min(layout.tightness, POWER) if is_power else layout.tightness
    return Formula(
        Part(layout.text.format(*[part.text for part in parts]), layout.tightness),
        Part(layout.latex.format(*[part.latex for part in parts]), in_math),
    )


def is_given(node: Variable) -> bool:
    """Whether it is a leaf that is written as a name, and not as its numbers."""
    is_small_constant = isinstance(node, Constant) and node.name is None and node.data.size <= 6
    return node.op is None and not is_small_constant


def is_random(node: Variable) -> bool:
    """Whether it is a result of a random draw."""
    results = node.inputs[0].type if isinstance(node.op, Pick) else None
    kinds = results.items if isinstance(results, TupleType) else ()
    return any(isinstance(kind, RandomStateType) for kind in kinds)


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
        """Reserve this name or, if it is taken, one like it."""
        wish = self.clean(wish)
        if wish in self.taken:
            self.counts[wish + "_"] = self.counts[wish + "_"] or 1
            return self.numbered(wish + "_")
        self.taken.add(wish)
        return wish

    def numbered(self, stem: str) -> str:
        """Reserve the next free name of v1, v2, ..."""
        self.counts[stem] += 1
        while f"{stem}{self.counts[stem]}" in self.taken:
            self.counts[stem] += 1
        return self.fresh(f"{stem}{self.counts[stem]}")


def _kind(leaf: Variable) -> str:
    if not isinstance(leaf.type, TensorType):
        return "rng"
    if isinstance(leaf, Constant):
        return "constant"
    return "shared" if isinstance(leaf, SharedVariable) else "input"


class Definition(NamedTuple):
    """A line that gives a node its name."""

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
    """The formulas of `roots`, down to the `known` nodes, and the definitions of their parts.

    A part gets a `name` and a definition if it has more than `longest` characters, or more than
    `shared` and recurs, or is `forced`.
    """
    layouts: dict[Variable, Layout] = {}

    def operands(node: Variable) -> Sequence[Variable]:
        layouts[node] = layout(node)
        return layouts[node].operands

    nodes, wanted = toposort(roots, operands, stop=known), set(roots)
    uses = Counter(x for found in layouts.values() for x in found.operands)
    formulas: dict[Variable, Formula] = {}
    definitions = []
    for node in nodes:
        if node in known:
            formulas[node] = known[node]
            continue
        formula = filled(layouts[node], [formulas[x] for x in layouts[node].operands])
        formulas[node] = formula
        limit = shared if uses[node] + (node in wanted) > 1 else longest
        is_long_part = uses[node] > 0 and len(formula.text.string) > limit
        if node.op is not None and (forced(node) or is_long_part):
            formulas[node] = name(node)
            definitions.append(Definition(node, formulas[node], formula))
    return [formulas[root] for root in roots], definitions


def pp(variable: TensorLike) -> str:
    """The formula of a variable, down to the names that you gave.

    Long or recurring parts are defined below it.
    """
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
    if site := node.origin.site:  # its nodes would show only how conv2d lays out its arrays
        is_gradient = node.origin.rule == "gradient"
        return symbol(f"gradient of {site.name}(...)" if is_gradient else f"{site.name}(...)")
    layout, parts = literal(node), []
    for x in layout.operands:
        if x.name:
            parts.append(symbol(str(x)))
        elif depth or x.op is None:
            parts.append(_top(x, depth - 1))
        else:
            parts.append(symbol("..."))
    return filled(layout, parts)


def brief(node: Variable, depth: int = 3) -> str:
    """The top of a formula, down to the names that the user gave."""
    return _top(node, depth).text.string
