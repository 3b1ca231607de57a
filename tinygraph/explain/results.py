"""The last section of a derivation: each derivative, tidy and in the user's own names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tinygraph.autodiff.chain_rule import Turn
from tinygraph.explain.lines import WIDTH, Line, parts_of, write_within
from tinygraph.explain.shortening import parts_in
from tinygraph.explain.sizes import Sizes
from tinygraph.explain.tidying import Tidier
from tinygraph.explain.wording import in_lesson
from tinygraph.explain.working import Working
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.printing.formulas import Formula, is_random, symbol

_WORTH_A_NAME = 14  # characters from which a gradient that is sent several ways gets its own line
_LONGEST_ASIDE = 40  # characters of a step's tidy result
_MOST_PARTS = 60  # of a step's result; a larger one has no aside, and later ones use its name
_MOST_ASIDES = 400  # lines; nobody reads a longer derivation for its asides


class Results:
    """Collects the lines. As a textbook does, it names the gradient that arrives at each layer."""

    def __init__(self, working: Working, sizes: Sizes, wrt: Sequence[Variable]) -> None:
        self.working, self.sizes = working, sizes
        self.lines: list[Line] = []
        self.known: dict[Variable, Formula] = {}
        self.tidier = Tidier({}, sizes)
        for x, name in working.symbols.items():
            is_users = x.op is None or x in wrt or x.name is not None and x is not working.cost
            from_loop = isinstance(x.op, Pick) and x.inputs[0] in working.recurrences
            if is_users or from_loop or is_random(x):
                self.tidier.add_name(x, name, look_inside=not from_loop)
        self.defined: set[Variable] = set()
        self.rows: dict[Formula, Formula] = {}  # for a gradient that a loop stacks, its row t

    def follow(self, turns: Sequence[Turn]) -> None:
        """Go along the sweep, to name the gradients that several results need."""
        for turn in turns:
            node, g = turn.node, turn.gradient
            if g is not None and node in self.working.recurrences:
                lines, formulas = self.working.recurrences[node].result_lines(self)
                self.lines += lines
                self.rows |= self.working.recurrences[node].rows
                for number, formula in formulas.items():
                    self.tidier.add_name(turn.sent[number].gradient, formula, look_inside=False)
            elif g is not None and isinstance(node.type, TensorType) and node.ndim and g.op:
                ways = sum(share.gradient is not None for share in turn.sent)
                is_needed_twice = ways > 1 or _reads_gradient_twice(node)
                if is_needed_twice and self.tidier.length(g) >= _WORTH_A_NAME:
                    self.tidier.name(g, self.working.gradient_of(node))

    def follow_tangents(self, lines: Sequence[Line]) -> None:
        """Take over the loops of a forward sweep, and the tangents that they give."""
        inputs = {x for loop in self.working.recurrences for x in loop.inputs}
        is_of_loop = False
        for line in lines:
            is_of_loop = line.rule == "scan" or is_of_loop and line.depth > 0
            if line.step and (is_of_loop or line.about in inputs) and line.value and line.name:
                formula = line.formula if is_of_loop else self.write(self.tidier.tidy(line.value))
                self.lines.append(Line(line.name, formula))
                self.tidier.add_name(line.value, line.name, look_inside=False)
            elif is_of_loop:
                self.lines.append(replace(line))

    def add(self, names: Sequence[Formula], derivatives: Sequence[Variable]) -> list[Variable]:
        """A line for each derivative. Returns their tidy graphs."""
        graphs = [self.tidier.tidy(x) for x in derivatives]
        self.define(graphs)
        for name, formula, x in zip(names, self._formulas(graphs), derivatives):
            if name != formula:
                self.lines.append(Line(name, formula, value=x))
        return graphs

    def write(self, graph: Variable) -> Formula:
        """The formula of a tidy graph, after lines for the names that it uses."""
        self.define([graph])
        return self._formulas([graph], WIDTH // 2)[0]

    def define(self, graphs: Sequence[Variable]) -> None:
        """Add a line for each name that these tidy graphs use, unless it has one."""
        definitions = self.tidier.definitions

        def below(x: Variable) -> Sequence[Variable]:
            return [definitions[x]] if x in definitions else x.inputs

        needed = set(toposort(graphs, below, stop=self.defined)) - self.defined
        for leaf, graph in definitions.items():
            if leaf in needed:
                formula = self._formulas([graph])[0]
                self.lines.append(Line(self.tidier.symbols[leaf], formula))
                self.defined.add(leaf)

    def _formulas(self, graphs: Sequence[Variable], width: int = WIDTH - 16) -> list[Formula]:
        known = self.known | self.tidier.symbols
        formulas, parts = write_within(
            width,
            graphs,
            known,
            lambda _: symbol(self.working.names.numbered("u")),
            lambda x: in_lesson(x, known, self.sizes),
            shared=24 if any(getattr(x.type, "ndim", 0) for x in known) else width,
        )
        self.known.update((part.node, part.name) for part in parts)
        self.lines += parts_of(parts)
        return formulas


def _reads_gradient_twice(node: Variable) -> bool:
    return str(node.op) in ("softmax", "batch_normalization_train")


def add_asides(working: Working, sizes: Sizes) -> None:
    """Give each step its tidy result in the names of the forward pass, if that is short."""
    if len(working.lines) > _MOST_ASIDES:
        return
    tidier = Tidier(working.symbols, sizes)

    def layout(x: Variable) -> Any:
        return in_lesson(x, tidier.symbols, sizes)

    for line in working.lines:
        if not (line.step and line.value and line.name):
            continue
        if line.rule == "scan" or parts_in(tidier.term(line.value)) > _MOST_PARTS:
            tidier.add_name(line.value, line.name, look_inside=False)
            continue
        graph = tidier.tidy(line.value, thorough=False)
        if tidier.algebra.lengths.get(graph, 0) > 2 * _LONGEST_ASIDE:
            continue
        (tidy,), parts = write_within(WIDTH, [graph], tidier.symbols, _unnamed, layout, WIDTH)
        text = tidy.text.string
        if (
            not parts
            and len(text) <= _LONGEST_ASIDE
            and text not in (line.step.formula, line.step.name)
        ):
            line.tidy, line.step.simplified = tidy, text


def _unnamed(part: Variable) -> Formula:
    return symbol("?")


def tidied(root: Variable, names: Mapping[Variable, Formula], sizes: Sizes) -> Variable:
    """The tidy graph of `root`, on the nodes that have `names`."""
    tidier = Tidier(names, sizes)
    return tidier.restored(tidier.tidy(root), root)
