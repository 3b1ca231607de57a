"""The last section of a derivation: each derivative, tidy and in the user's own names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from tinygraph.autodiff.chain_rule import Turn
from tinygraph.explain.algebra.shortening import parts_in
from tinygraph.explain.algebra.tidying import Tidier
from tinygraph.explain.composed.folding import record_of
from tinygraph.explain.composed.recognising import WRITTEN_OUT
from tinygraph.explain.notation.lines import WIDTH, Line, parts_of, write_within
from tinygraph.explain.notation.sizes import Sizes
from tinygraph.explain.notation.wording import in_lesson
from tinygraph.explain.steps.working import Working
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.ops.nnet import softmax
from tinygraph.printing.formulas import Formula, is_random, symbol
from tinygraph.printing.notation import Layout
from tinygraph.rewrite.engine import Rule

_WORTH_A_NAME = 14  # characters from which a gradient that is sent several ways gets its own line
_LONGEST_ASIDE = 40  # characters of a step's tidy result
_MOST_PARTS = 60  # of a step's result; a larger one has no aside, and later ones use its name
_MOST_ASIDES = 400  # lines; nobody reads a longer derivation for its asides


class LoopInResults(Protocol):
    """A loop that writes its own lines, as those of loops/recurrence.py do."""

    def write_results(self, results: "Results") -> dict[int, Formula]: ...


class Results:
    """Collects the lines. As a textbook does, it names the gradient that arrives at each layer."""

    def __init__(
        self, working: Working, sizes: Sizes, wrt: Sequence[Variable], rules: Sequence[Rule]
    ) -> None:
        self.working, self.sizes = working, sizes
        self.lines: list[Line] = []
        self.known: dict[Variable, Formula] = {}
        self.tidier = Tidier({}, sizes, [rule for rule in WRITTEN_OUT if rule in rules])
        for x, name in working.symbols.items():
            is_users = x.op is None or x in wrt or x.name is not None and x is not working.cost
            from_loop = isinstance(x.op, Pick) and x.inputs[0] in working.recurrences
            if is_users or from_loop or is_random(x):
                self.tidier.add_name(x, name, look_inside=not from_loop)
        self.defined: set[Variable] = set()
        self.rows: dict[Formula, Formula] = {}  # for a gradient that a loop stacks, its row t

    def follow(self, turns: Sequence[Turn], loops: Mapping[Variable, LoopInResults]) -> None:
        """Go along the sweep, to name the gradients that several results need."""
        for turn in turns:
            node, g = turn.node, turn.gradient
            if g is not None and node in loops:
                for number, formula in loops[node].write_results(self).items():
                    self.tidier.add_name(turn.sent[number].gradient, formula, look_inside=False)
            elif g is not None and isinstance(node.type, TensorType) and node.ndim and g.op:
                ways = sum(share.gradient is not None for share in turn.sent)
                is_read_twice = _reads_gradient_twice(node)
                shortest = _WORTH_A_NAME // 2 if is_read_twice else _WORTH_A_NAME
                if (ways > 1 or is_read_twice) and self.tidier.length(g) >= shortest:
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
        for name, formula, x in zip(names, self.formulas(graphs), derivatives):
            if name != formula:
                self.lines.append(Line(name, formula, value=x))
        return graphs

    def write(self, graph: Variable) -> Formula:
        """The formula of a tidy graph, after lines for the names that it uses."""
        self.define([graph])
        return self.formulas([graph], WIDTH // 2)[0]

    def define(self, graphs: Sequence[Variable]) -> None:
        """Add a line for each name that these tidy graphs use, unless it has one."""
        definitions = self.tidier.definitions

        def below(x: Variable) -> Sequence[Variable]:
            return [definitions[x]] if x in definitions else x.inputs

        needed = set(toposort(graphs, below, stop=self.defined)) - self.defined
        for leaf, graph in definitions.items():
            if leaf in needed:
                formula = self.formulas([graph])[0]
                self.lines.append(Line(self.tidier.symbols[leaf], formula))
                self.defined.add(leaf)

    def formulas(self, graphs: Sequence[Variable], width: int = WIDTH - 16) -> list[Formula]:
        """The formulas of tidy graphs. Their long or shared parts get lines."""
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
    return node.op == softmax or record_of(node).reads_gradient_twice


def add_asides(lines: Sequence[Line], symbols: Mapping[Variable, Formula], sizes: Sizes) -> None:
    """Give each step its tidy result, if that is short, in the names of the values above it."""
    if len(lines) > _MOST_ASIDES:
        return
    with_a_line = {line.value for line in lines if not line.step}
    tidier = Tidier({x: name for x, name in symbols.items() if x not in with_a_line}, sizes)

    def layout(x: Variable) -> Layout:
        return in_lesson(x, tidier.symbols, sizes)

    for line in lines:
        if line.value is None or line.name is None:
            continue
        if not line.step:
            tidier.add_name(line.value, line.name)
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
