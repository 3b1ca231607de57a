"""The sweep's record as named lines: a forward pass, and a step for each gradient that it made."""

from collections import ChainMap, Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

from tinygraph.autodiff import backward as sweep
from tinygraph.explain.values import Values
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.ops.linalg import transposed
from tinygraph.ops.reduce import Reduce
from tinygraph.printing.formulas import Definition, Formula, Names, Part, is_random, symbol, write
from tinygraph.printing.notation import Layout, printable


@dataclass(repr=False)
class Step:
    """One line of the backward pass: the `rule` of `node` turns `incoming` into `result`, a gradient for `target`."""

    rule: str
    node: Variable
    target: Variable
    incoming: list[Variable]
    result: Variable | None  # None where the rule passes nothing on
    name: str
    formula: str
    note: str = ""
    shape: str = ""
    simplified: str = (
        ""  # the result after the rewrites, if that is short and says more than `formula`
    )
    _latex: str = ""
    _parts: Sequence[Definition] = ()  # the long parts of `formula`
    _evaluate: Any = None

    def eval(self, values: Values | None = None) -> Any:
        """The result on these values, or on those that the derivation was given."""
        return self._evaluate(self, values)

    def __repr__(self) -> str:
        return " = ".join(filter(None, [self.name, self.formula, self.simplified]))


def rule_of(node: Variable) -> str:
    op = node.inputs[0].op if isinstance(node.op, Pick) else node.op
    name = (
        op.kind
        if isinstance(op, Reduce)
        else "transpose"
        if op == transposed
        else printable(op).split("{")[0]
    )
    return {"true_div": "div", "Subtensor": "index", "AdvancedSubtensor": "index"}.get(name, name)


class Working:
    """Writes the `turns` of a sweep in one notation. The gradient for v is dv, and its shares are dv_1, dv_2, ..."""

    def __init__(
        self,
        cost: Variable,
        turns: Sequence[sweep.Step],
        names: Names,
        layout: Callable[[Variable, Container[Variable]], Layout],
    ) -> None:
        self.names = names
        roots = [cost, *(turn.stabilised.after for turn in turns if turn.stabilised)]
        swept = {turn.node for turn in turns if isinstance(turn.node.type, TensorType)}
        for node in toposort(roots):
            if node not in names and (node in swept or node is cost):
                names[node] = names.fresh("cost") if node is cost else names.numbered("v")
        self.known = {x: symbol(name) for x, name in names.items() if x.op is None}
        named = ChainMap[Variable, Any](names, self.known)
        self.layout = lambda node: layout(node, named)
        self.forward = self.written(
            [x for x in toposort(roots) if x in names], lambda x: x in names or is_random(x)
        )[1]
        self.as_written = set(toposort([cost]))  # the other nodes belong to stable forms
        self.symbols = dict(self.known)  # of the forward pass alone
        self.gradients: dict[Variable, Formula] = {}
        for node in (turn.node for turn in turns if turn.node in swept):
            self.gradient_of(node)
        self.steps: list[Step] = []
        self.arrivals = Counter(
            share.receiver for turn in turns for share in turn.sent if share.gradient is not None
        )
        self.shares: dict[Variable, list[Formula]] = {}
        for turn in turns:
            self.take(turn)

    def gradient_of(self, x: Variable) -> Formula:
        if x not in self.gradients:
            name = symbol(self.names.get(x) or self.names.numbered("v"))
            self.gradients[x] = Formula(
                Part(self.names.fresh(f"d{name.text}")), Part(rf"\overline{{{name.latex}}}")
            )
        return self.gradients[x]

    def written(
        self,
        roots: Sequence[Variable],
        forced: Callable[[Variable], bool] = is_random,
    ) -> tuple[list[Formula], list[Definition]]:
        formulas, parts = write(
            roots,
            self.known,
            lambda x: symbol(self.names.get(x) or self.names.numbered("u")),
            self.layout,
            shared=8,
            longest=60,
            forced=forced,
        )
        self.known.update((part.node, part.name) for part in parts)
        return formulas, parts

    def take(self, turn: sweep.Step) -> None:
        node, g = turn.node, turn.gradient
        if g is None:
            return
        if node in self.gradients:
            received = [share.gradient for share in turn.received if share.gradient is not None]
            if turn.received[0].sender is None:
                self.add(
                    Step("start", node, node, [], g, "", ""),
                    self.gradients[node],
                    self.written([g])[0][0],
                )
            elif len(received) > 1:
                note = f"{self.names[node]} has {len(received)} uses, so their gradients add up"
                total = Formula(
                    *(
                        Part(" + ".join(part.string for part in parts))
                        for parts in zip(*self.shares[node])
                    )
                )
                self.add(
                    Step("fan-out", node, node, received, g, "", "", note),
                    self.gradients[node],
                    total,
                )
            self.known[g] = self.gradients[node]
        for share in turn.sent:
            if share.receiver in self.gradients:
                self.send(turn, share)

    def send(self, turn: sweep.Step, share: sweep.Share) -> None:
        x, name = share.receiver, self.gradients[share.receiver]
        incoming = (
            list(turn.gradient.values()) if isinstance(turn.gradient, dict) else [turn.gradient]
        )
        step = Step(rule_of(turn.node), turn.node, x, incoming, share.gradient, "", "")
        if share.gradient is None:
            if not self.arrivals[x]:
                step.note = f"{step.rule} passes no gradient to {self.names[x]}"
                self.add(step, name, Formula(Part("0"), Part("0")))
            return
        if self.arrivals[x] > 1:
            number = len(self.shares.setdefault(x, [])) + 1
            name = Formula(
                Part(self.names.fresh(f"{name.text}_{number}")),
                Part(f"{{{name.latex}}}_{{({number})}}"),
            )
            self.shares[x].append(name)
        if turn.stabilised:
            step.rule = "stable form"
            step.note = (
                f"{self.names[x]} equals {self.names[turn.node]}, and the sweep goes on from there "
                f"({turn.stabilised.rule.__name__.replace('_', ' ')})"
            )
        elif share.gradient is not share.raw and share.raw.broadcastable.count(
            False
        ) > x.broadcastable.count(False):
            step.note = f"{self.names[x]} was broadcast, so the gradients of its copies add up"
        (formula,), step._parts = self.written([share.gradient])
        self.add(step, name, formula)

    def add(self, step: Step, name: Formula, formula: Formula) -> None:
        step.name, step.formula, step._latex = (
            name.text.string,
            formula.text.string,
            f"{name.latex} &= {formula.latex}",
        )
        self.steps.append(step)
