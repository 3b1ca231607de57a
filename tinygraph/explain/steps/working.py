"""The record of a sweep as named lines: the forward pass, and a step for each use of a rule."""

from collections import ChainMap, Counter
from collections.abc import Callable, Container, Sequence
from typing import Any, Protocol

from tinygraph.autodiff import forward
from tinygraph.autodiff.chain_rule import Share, Turn
from tinygraph.explain.composed.folding import Called
from tinygraph.explain.notation.lines import Line, Step, parts_of, plain, write_within
from tinygraph.explain.notation.wording import rule_of
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.loops.loop import Loop
from tinygraph.ops import scalar
from tinygraph.printing.formulas import Formula, Names, is_random, symbol
from tinygraph.printing.notation import Layout
from tinygraph.rewrite.engine import Rewrite
from tinygraph.rewrite.patterns import is_number

LONGEST = 68  # characters of a formula, which leaves room for the columns before it


AnyTurn = Turn | forward.Turn


class LoopInSteps(Protocol):
    """A loop that writes its own lines, as those of loops/recurrence.py do."""

    def name_nodes(self) -> None: ...
    def write_values(self) -> None: ...
    def write_tangents(self, turn: forward.Turn) -> None: ...
    def write_backward(self, turn: Turn) -> dict[int, Formula]: ...


class Working:
    """Writes sweeps in one notation, which `layout` gives. It adds to `names` as it needs them.

    The gradient for v is dv, and its shares are dv_1, dv_2, ... The tangent of v is v_dot.
    """

    def __init__(
        self,
        cost: Variable,
        names: Names,
        layout: Callable[[Variable, Container[Variable]], Layout],
    ) -> None:
        self.cost, self.names = cost, names
        self.known = {x: symbol(name) for x, name in names.items() if x.op is None}
        self.symbols = dict(self.known)  # the part of `known` that belongs to the forward pass
        named = ChainMap[Variable, Any](names, self.known)
        self.layout = lambda node: layout(node, named)
        self.lines: list[Line] = []
        self.section = "Forward"
        self.recurrences: dict[Variable, LoopInSteps] = {}  # for each loop to be spelled out
        self._written_loops: set[Variable] = set()
        self.gradients: dict[Variable, Formula] = {}
        self.tangents: dict[Variable, Formula] = {}
        self._share_names: dict[Variable, list[Formula]] = {}
        self._arrivals = Counter[Variable]()

    def gradient_of(self, x: Variable) -> Formula:
        """The name of the gradient for x."""
        if x not in self.gradients:
            self.gradients[x] = self.barred(symbol(self.names.get(x) or self.names.numbered("v")))
        return self.gradients[x]

    def tangent_of(self, x: Variable) -> Formula:
        """The name of the tangent of x."""
        if x not in self.tangents:
            self.tangents[x] = self.dotted(symbol(self.names.get(x) or self.names.numbered("v")))
        return self.tangents[x]

    def barred(self, name: Formula, suffix: str = "") -> Formula:
        """A new name for a gradient."""
        below = rf"_{{\mathrm{{{suffix}}}}}" if suffix else ""
        text = self.names.fresh(f"d{name.text}" + (f"_{suffix}" if suffix else ""))
        return plain(text, rf"\overline{{{name.latex}}}{below}")

    def dotted(self, name: Formula) -> Formula:
        """A new name for a tangent."""
        return plain(self.names.fresh(f"{name.text}_dot"), rf"\dot{{{name.latex}}}")

    def add(self, *lines: Line) -> None:
        """Append lines to the current section."""
        for line in lines:
            line.section = self.section
            self.lines.append(line)

    def written(self, node: Variable) -> Formula:
        """The formula of a node. Its long parts get lines of their own first."""

        def name(part: Variable) -> Formula:
            if part not in self.names and part.name:  # a name that a rule gave
                return symbol(self.names.fresh(part.name))
            return symbol(self.names.get(part) or self.names.numbered("u"))

        def forced(part: Variable) -> bool:
            is_named = part in self.names or part.name is not None
            return part is not node and (is_named or is_random(part) or isinstance(part.op, Loop))

        (formula,), parts = write_within(LONGEST, [node], self.known, name, self.layout, 12, forced)
        self.known.update((part.node, part.name) for part in parts)
        self.add(*parts_of(parts))
        return formula

    # The values

    def name_nodes(self, turns: Sequence[AnyTurn]) -> None:
        """Name each node that has a turn in a sweep, in the order of the forward pass."""
        swept = {turn.node for turn in turns}
        roots = [self.cost, *(turn.stabilised.after for turn in turns if turn.stabilised)]
        for node in toposort(roots):
            if node in self.recurrences:
                self.recurrences[node].name_nodes()
            if node in self.names or not isinstance(node.type, TensorType):
                continue
            if node is self.cost:
                self.names[node] = self.names.fresh("output" if node.ndim else "cost")
            elif node in swept or is_random(node):
                self.names[node] = self.names.numbered("v")

    def write_values(self, root: Variable) -> None:
        """Add a line for `root`, and for each named node below it that has none yet."""
        for node in toposort([root], stop=self.known):
            if node in self.recurrences and node not in self._written_loops:
                self._written_loops.add(node)
                self.recurrences[node].write_values()
            if node in self.names and node not in self.known:
                formula = self.written(node)
                self.known[node] = self.symbols[node] = symbol(self.names[node])
                self.add(
                    Line(self.known[node], formula, note=_caution(node), about=node, value=node)
                )

    # The backward sweep

    def write_backward(self, turns: Sequence[Turn]) -> None:
        """The forward pass, its stable forms, and then the sweep."""
        self.name_nodes(turns)
        self.write_values(self.cost)
        self.section = "Stable forms"
        for turn in turns:
            if turn.stabilised:
                self.write_values(turn.stabilised.after)
        self.section = "Backward"
        for turn in turns:
            if isinstance(turn.node.type, TensorType):
                if isinstance(turn.node.op, Pick) and turn.node.inputs[0] in self.recurrences:
                    # The loop itself adds to this gradient, and the name dh is kept for the total.
                    self.gradients[turn.node] = self.barred(self.symbols[turn.node], "direct")
                self.gradient_of(turn.node)
            self._arrivals.update(share.receiver for share in turn.sent if share.gradient)
        for turn in turns:
            if turn.gradient is not None:
                self._receive(turn)
                self._send(turn)

    def _receive(self, turn: Turn) -> None:
        node, g = turn.node, turn.gradient
        if node not in self.gradients:
            return
        received = [share.gradient for share in turn.received if share.gradient is not None]
        if turn.received[0].sender is None:
            self._step(
                Step("start", node, node, [], g, "", ""), self.gradients[node], self.written(g)
            )
        elif len(received) > 1:
            note = f"{self.names[node]} has {len(received)} uses, so their gradients add up"
            shares = self._share_names[node]
            text = " + ".join(share.text.string for share in shares)
            latex = " + ".join(share.latex.string for share in shares)
            step = Step("fan-out", node, node, received, g, "", "", note)
            self._step(step, self.gradients[node], plain(text, latex))
        self.known[g] = self.gradients[node]

    def _send(self, turn: Turn) -> None:
        """Write a step for each share of gradient that a node sends to its inputs."""
        several = isinstance(turn.gradient, dict)
        incoming = list(turn.gradient.values()) if several else [turn.gradient]
        through_time: dict[int, Formula] = {}
        if turn.node in self.recurrences:
            through_time = self.recurrences[turn.node].write_backward(turn)
        for number, share in enumerate(turn.sent):
            x = share.receiver
            if x not in self.gradients:
                continue
            step = Step(rule_of(turn.node), turn.node, x, incoming, share.gradient, "", "")
            if share.gradient is None:
                if not self._arrivals[x]:
                    step.note = f"{step.rule} passes no gradient to {self.names[x]}"
                    self._step(step, self.gradients[x], plain("0"))
                continue
            name = self._name_of_share(x)
            if turn.stabilised:
                step.rule, step.note = "stable form", self._stable_note(turn.stabilised)
            elif _was_broadcast(share):
                step.note = f"{self.names[x]} was broadcast, so the gradients of its copies add up"
            elif isinstance(turn.node.op, Called):
                step.note = turn.node.op.record.notes.get(turn.node.inputs.index(x), "")
            self._step(step, name, through_time.get(number) or self.written(share.gradient))
            if number in through_time:
                self.known[share.gradient] = name

    def _name_of_share(self, x: Variable) -> Formula:
        name = self.gradients[x]
        if self._arrivals[x] > 1:
            number = len(self._share_names.setdefault(x, [])) + 1
            text = self.names.fresh(f"{name.text}_{number}")
            name = plain(text, f"{{{name.latex}}}_{{({number})}}")
            self._share_names[x].append(name)
        return name

    def _stable_note(self, stabilised: Rewrite) -> str:
        before, after = self.names[stabilised.before], self.names[stabilised.after]
        identity = stabilised.rule.__name__.replace("_", " ")
        return f"{after} equals {before}, and the sweep uses it in its place ({identity})"

    def _step(self, step: Step, name: Formula, formula: Formula) -> None:
        step.name, step.formula = name.text.string, formula.text.string
        if step.rule == "pow" and "switch(" in step.formula and not step.note:
            step.note = "switch keeps the slope finite where the base is 0"
        line = Line(name, formula, rule=step.rule, note=step.note, step=step)
        line.about, line.value, line.sender = step.target, step.result, step.node
        self.add(line)

    # The forward sweep

    def write_forward(self, turns: Sequence[forward.Turn]) -> None:
        """Each value that has no line yet, with its tangent right below it."""
        found: dict[Variable, Any] = {}
        for turn in turns:
            node, found[turn.node] = turn.node, turn.tangent
            self.write_values(node)
            inputs = [turn.stabilised.after] if turn.stabilised else node.inputs
            for x in inputs:  # two nodes may have one tangent, which then goes by the nearer name
                if isinstance(found.get(x), Variable) and x in self.tangents:
                    self.known[found[x]] = self.tangents[x]
            if not isinstance(node.type, TensorType):
                if node in self.recurrences and turn.tangent:
                    self.recurrences[node].write_tangents(turn)
                continue
            incoming = [tangent for tangent in turn.incoming if isinstance(tangent, Variable)]
            rule = rule_of(node) if turn.incoming else "start"
            step = Step(rule, node, node, incoming, turn.tangent, "", "")
            name = self.tangent_of(node)
            if turn.stabilised:
                step.rule, step.note = "stable form", self._stable_note(turn.stabilised)
            if turn.tangent is None:
                if incoming:
                    step.note = f"{rule} passes no tangent on"
                    self._step(step, name, plain("0"))
            elif self.known.get(turn.tangent) != name:  # a direction is an input, and has no line
                self._step(step, name, self.written(turn.tangent))
                self.known[turn.tangent] = name
        self.write_values(self.cost)

    def keep_tangent(self, x: Variable, turns: Sequence[forward.Turn]) -> str:
        """Put the result of the sweep for x aside, since the next sweep uses the same names."""
        has_moved = any(turn.node is self.cost and turn.tangent is not None for turn in turns)
        zeros = plain(f"np.zeros_like({self.names[self.cost]})")
        name = self.gradient_of(x)
        self.add(Line(name, self.tangents[self.cost] if has_moved else zeros))
        return name.text.string


def _was_broadcast(share: Share) -> bool:
    return share.raw.broadcastable.count(False) > share.receiver.broadcastable.count(False)


def _caution(node: Variable) -> str:
    """Theano's `inv` is easily taken for the inverse of a matrix."""
    is_power = node.op is scalar.power and is_number(node.inputs[1], -1)
    if node.ndim == 2 and (node.op is scalar.inv or is_power):
        return "this is 1 over each element, as in Theano; a matrix's inverse is matrix_inverse"
    return ""
