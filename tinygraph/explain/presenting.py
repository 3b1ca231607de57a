"""A derivation as text, as LaTeX and as a picture."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from tinygraph.autodiff.backward import sweep
from tinygraph.explain import page
from tinygraph.explain.export import worked_module
from tinygraph.explain.values import Values, as_run, bound, values_of
from tinygraph.explain.working import Step, Working
from tinygraph.gradient import _listed, _seeds, grad
from tinygraph.graph.leaves import constant
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.shape import Fill
from tinygraph.printing.drawing import Box, boxes_of, draw, kind_of_leaf, outputs_of, summary
from tinygraph.printing.formulas import Definition, Formula, Names, filled, is_random, symbol, write
from tinygraph.printing.idioms import source_of_length, textbook
from tinygraph.printing.notation import in_latex
from tinygraph.rewrite.engine import rewrite
from tinygraph.rewrite.simplify import RULES
from tinygraph.rewrite.stabilise import FOR_GRADIENTS

LONGEST_ASIDE = 40  # characters of a step's simplified result
DOCUMENT = r"""\documentclass[fleqn]{article}
\usepackage{amsmath}
\usepackage[margin=15mm]{geometry}
\allowdisplaybreaks
\begin{document}
%s
\end{document}
"""


def derivation(
    cost: Variable, wrt: Any, values: Values | None = None, *, stable: bool = True
) -> "Derivation":
    """The worked gradient of the scalar `cost` for `wrt`, one variable or several, with numbers if given `values`.

    With `stable=False` it follows the formula as written, where `grad` would take a stable one in its place.
    """
    return Derivation(cost, _listed(wrt), values, stable)


def picture(thing: Any, values: Values | None = None) -> Any:
    """A `graphviz.Digraph` of variables or of a compiled function, with the nodes' values if given `values`."""
    boxes = boxes_of(thing)
    nodes = [node for node, box in boxes.items() if box.writes is None]
    return draw(boxes, {} if values is None else values_of(nodes, bound(outputs_of(thing), values)))


class Derivation(Sequence[Step]):
    """The steps of one backward sweep. Print it, or leave it as the value of a Jupyter cell."""

    def __init__(
        self, cost: Variable, wrt: list[Variable], values: Values | None, stable: bool
    ) -> None:
        self._cost, self._wrt, self._stable = cost, wrt, stable
        self._turns = list(sweep(_seeds(cost, {}), wrt, rules=FOR_GRADIENTS if stable else ()))
        self._working = working = Working(
            cost, self._turns, Names(toposort([cost, *wrt])), textbook
        )
        self._given = bound([cost, *wrt], values)
        nodes = [*working.symbols, *(step.result for step in self if step.result)]
        self._values = {} if values is None else values_of(nodes, self._given, stable)
        self._lengths: dict[tuple[Variable, int], str] = {}
        self._shapes = {x: self._shape(x) for x in working.symbols}
        for step in self:
            step.shape, step._evaluate = self._shapes[step.target], self._value_of
        found = {turn.node: turn.gradient for turn in self._turns}
        self._gradients = [
            found.get(x) or grad(constant(0.0), x, disconnected_inputs="ignore") for x in wrt
        ]
        self._results = self._simplify()

    def __len__(self) -> int:
        return len(self._working.steps)

    def __getitem__(self, position: Any) -> Any:
        return self._working.steps[position]

    def _value_of(self, step: Step, values: Values | None) -> Any:
        result = step.result or Fill()(constant(0.0), step.target)
        given = self._given | bound([self._cost, *self._wrt], values)
        return values_of([result], given, self._stable)[result]

    def _shape(self, x: Variable) -> str:
        if not isinstance(x.type, TensorType):
            return ""
        if x in self._values:
            return str(self._values[x].shape)
        return f"({', '.join(self._length(x, axis) for axis in range(-x.ndim, 0))}{',' * (x.ndim == 1)})"

    def _length(self, x: Variable, axis: int) -> str:
        """A number if one is known, else the length of an input."""
        if (x, axis) not in self._lengths:
            source, place = (
                (x, axis) if x.broadcastable[axis] else source_of_length(x, axis % x.ndim)
            )
            held = (
                source._storage.on_host()
                if isinstance(source, SharedVariable)
                else getattr(source, "data", None)
            )
            name = self._working.symbols.get(source, symbol("?")).text
            own = (
                "1"
                if x.broadcastable[axis]
                else str(held.shape[place])
                if held is not None
                else f"{name}.shape[{place}]"
                if place
                else f"len({name})"
            )
            others = [
                self._lengths.get((y, axis), own)
                for y in x.inputs
                if isinstance(x.op, Elemwise) and y.ndim >= -axis and not y.broadcastable[axis]
            ]
            self._lengths[x, axis] = next(filter(str.isdigit, others), own)
        return self._lengths[x, axis]

    def _simplify(self) -> list[Definition]:
        """Run the compiler's rewrites on all lines at once. Notes each step's short form, and returns the results."""
        working, steps = self._working, [step for step in self if step.result]
        totals = {
            turn.node: turn.gradient
            for turn in self._turns
            if turn.node in working.gradients and turn.gradient
        }
        lines: list[Any] = [
            *working.symbols,
            *(step.result for step in steps),
            *totals.values(),
            *self._gradients,
        ]
        simple = dict(zip(lines, rewrite(as_run(lines, self._stable), RULES)))
        forward: dict[Variable, Formula] = {}
        for x, name in working.symbols.items():
            if x.op is None or not isinstance(simple[x], Constant):
                forward.setdefault(simple[x], name)
        short = self._short_formulas([simple[step.result] for step in steps], forward)
        for step in steps:
            if (found := short.get(simple[step.result])) and found.text.string != step.formula:
                step.simplified, step._latex = found.text.string, f"{step._latex} = {found.latex}"

        # The results use only the user's names. A part that needs another takes the one it has above.
        known = {
            simple[x]: name
            for x, name in reversed(working.symbols.items())
            if x.op is None or x.name and simple[x].op and x is not self._cost
        }
        above = {simple[g]: working.gradients[x] for x, g in reversed(totals.items())} | forward
        roots = [simple[g] for g in self._gradients]
        formulas, parts = write(
            roots,
            known,
            lambda x: above.get(x) or symbol(working.names.numbered("u")),
            lambda x: textbook(x, known),
            shared=12,
            longest=60,
        )
        names = [working.gradient_of(x) for x in self._wrt]
        return [
            *parts,
            *(Definition(*line) for line in zip(roots, names, formulas) if line[1] != line[2]),
        ]

    @staticmethod
    def _short_formulas(
        roots: Sequence[Variable], known: Mapping[Variable, Formula]
    ) -> dict[Variable, Formula]:
        short = dict(known)
        for node in toposort(roots, lambda x: textbook(x, known).operands, stop=known):
            layout = textbook(node, known)
            if node not in short and all(x in short for x in layout.operands):
                formula = filled(layout, [short[x] for x in layout.operands])
                if len(formula.text.string) <= LONGEST_ASIDE:
                    short[node] = formula
        return short

    def _forward(self) -> Iterator[tuple[str, list[Definition]]]:
        for is_written, parts in groupby(
            self._working.forward, lambda part: part.node in self._working.as_written
        ):
            yield "Forward" if is_written else "Stable forms", list(parts)

    def _numbers(self, node: Variable | None) -> str:
        return summary(self._values.get(node))  # type: ignore[arg-type]

    def __repr__(self) -> str:
        def row(rule: str, shape: str, line: Any, numbers: str = "") -> str:
            return f"  {rule:{rule_width}}  {shape:{shape_width}}  {line}" + (
                f"  →  {numbers}" if numbers else ""
            )

        rule_width = max((len(step.rule) for step in self), default=0)
        shape_width = max(
            map(
                len,
                [
                    "",
                    *(self._shapes[x.node] for x in self._working.forward),
                    *(step.shape for step in self),
                ],
            )
        )
        lines = []
        for title, parts in self._forward():
            lines += [
                title,
                *(
                    row("", self._shapes[part.node], part, self._numbers(part.node))
                    for part in parts
                ),
            ]
        lines.append(f"Backward: dv is the gradient of {self._working.names[self._cost]} for v")
        for step in self:
            lines += [row("", "", f"# {step.note}")] * bool(step.note)
            lines += [row("", "", part) for part in step._parts]
            lines.append(row(step.rule, step.shape, step, self._numbers(step.result)))
        return "\n".join([*lines, "Result", *(f"  {part}" for part in self._results)])

    def latex(self, document: bool = False) -> str:
        """An align* environment (from amsmath), or a whole `document`. The gradient for v is v with a bar."""

        def words(text: str) -> str:
            return rf"& {in_latex(text, 'mathbf')}"

        def rows(parts: Sequence[Definition]) -> Iterator[str]:
            return (f"{part.name.latex} &= {part.formula.latex}" for part in parts)

        cost = symbol(self._working.names[self._cost]).latex
        lines = [line for title, parts in self._forward() for line in [words(title), *rows(parts)]]
        lines.append(words("Backward") + rf"\quad \overline{{v}} = \partial\,{cost} / \partial v")
        for step in self:
            lines += [f"& {in_latex(line)}" for line in textwrap.wrap(step.note, 60)]
            lines += [
                *rows(step._parts),
                rf"{step._latex} && {in_latex(step.rule)} \quad {in_latex(step.shape)}",
            ]
        lines += [words("Result"), *rows(self._results)]
        text = "\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}"
        return DOCUMENT % text if document else text

    def _repr_latex_(self) -> str:
        return self.latex()

    def _boxes(self) -> dict[Variable, Box]:
        """A box for each line of the forward pass and each leaf."""
        symbols = self._working.symbols
        boxes = {
            x: Box(name.text.string, kind_of_leaf(x)) for x, name in symbols.items() if x.op is None
        }
        for part in self._working.forward:
            below = toposort(
                textbook(part.node, symbols).operands,
                lambda x: textbook(x, symbols).operands,
                symbols,
            )
            boxes[part.node] = Box(
                str(part),
                "random" if is_random(part.node) else "forward",
                [x for x in below if x in boxes],
            )
        read = {self._cost, *self._wrt, *(x for box in boxes.values() for x in box.reads)}
        return {x: box for x, box in boxes.items() if x.op is not None or x in read}

    def picture(self) -> Any:
        """A `graphviz.Digraph`, in which the values flow down and the gradients climb back up beside them."""
        boxes, values = self._boxes(), dict(self._values)
        arrived: dict[Variable, list[Variable]] = {}  # the boxes that hold the gradient for a node
        picked: dict[Variable, list[Variable]] = {}
        for step in self:
            key = Variable(
                step.target.type
            )  # a box needs a key of its own, as two steps may have one result
            senders = arrived.get(step.node) or picked.get(step.node, [])
            if isinstance(
                step.target.op, Pick
            ):  # an op with several results has no gradient of its own
                picked.setdefault(step.target.inputs[0], []).append(key)
            boxes[key] = Box(
                f"{step.name} = {step.formula}", "backward", senders, beside=step.target
            )
            values[key] = step.result and values.get(step.result)
            arrived[step.target] = [
                key,
                *([] if step.rule == "fan-out" else arrived.get(step.target, [])),
            ]
        return draw(boxes, values)

    def code(self) -> str:
        """These very lines as a NumPy module, whose `compute` returns the cost and the gradients."""
        return (
            "\n".join(line for line, _ in worked_module(self._cost, self._wrt, self._turns)) + "\n"
        )

    def html(self) -> str:
        """A page that steps through the sweep. It is one file, and needs no network."""
        return page.render(self)
