"""A graph at the user's own level: a call such as relu(x) is one node, with one rule.

    folding = Folding()
    cost = folding.fold(cost)        # the sweeps run on this
    folding.unfold(some_gradient)    # an ordinary graph again, which can be evaluated

graph/calls.py noted which nodes were one call. table.py has what is known of each function.
"""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from tinygraph.autodiff import backward, forward
from tinygraph.explain.composed.rules import Tangents
from tinygraph.explain.composed.table import PLAIN, TABLE, Composed
from tinygraph.graph.calls import COMPOSED
from tinygraph.graph.op import Op
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops.reduce import Reduce
from tinygraph.rewrite.engine import Rewrite, first_rewrite
from tinygraph.rewrite.stabilise import FOR_DERIVATIONS
from tinygraph.tensor import arithmetic  # noqa: F401 (importing it adds to COMPOSED)
from tinygraph.tensor.nnet import bn  # noqa: F401 (likewise)

Unfolded = bool | Collection[str]  # the names of the calls to leave open, or True for all

_HINTS = {"input_shape", "filter_shape", "image_shape"}  # arguments that change no value
_NEWER_NAMES = {"ds": "ws", "st": "stride", "padding": "pad"}  # in pool_2d
_USUAL = {"subsample": 1, "filter_dilation": 1, "pad": 0}  # for every axis


@dataclass(frozen=True)
class Called(Op):
    """One call of a composed function. It is never run: `expanded` gives the ops that are."""

    name: str
    operands: tuple[str, ...]  # the parameter that each input stands for
    settings: tuple[tuple[str, Any], ...] = ()  # the other arguments, except those at their default

    @property
    def record(self) -> Composed:
        return TABLE.get(self.name, PLAIN)

    def expanded(self, *inputs: Variable) -> Variable:
        """What the function builds from these inputs."""
        results = COMPOSED[self.name](**dict(zip(self.operands, inputs)), **dict(self.settings))
        return results[0] if isinstance(results, tuple) else results

    def infer_type(self, *inputs: Variable) -> Any:
        return self.expanded(*inputs).type

    def wanted_grads(
        self, g: Variable, y: Variable, wanted: Sequence[bool]
    ) -> list[Variable | None]:
        found = None
        if self.record.gradient is not None:
            found = self.record.gradient(g, y, *y.inputs, **dict(self.settings))
        if found is None:
            found = self._derived_gradients(g, y, wanted)
        folding = Folding(stop=[g, y, *y.inputs])
        gradients: list[Variable | None] = []
        for is_wanted, gradient in zip_longest(wanted, found):  # a rule may leave out the last ones
            gradients.append(folding.fold(gradient) if is_wanted and gradient else None)
        return gradients

    def _derived_gradients(
        self, g: Variable, y: Variable, wanted: Sequence[bool]
    ) -> list[Variable | None]:
        """Where a textbook has no rule, the sweep over the function's own ops makes one."""
        own = [x if isinstance(x, Constant) else x.type() for x in y.inputs]
        result = self.expanded(*own)
        result.origin = result.origin._replace(call=None)
        result, incoming = Folding().fold(result), g.type()
        wrt = [x for x, is_wanted in zip(own, wanted) if is_wanted]
        found = {turn.node: turn.gradient for turn in backward.sweep({result: incoming}, wrt)}
        outside = {**dict(zip(own, y.inputs)), result: y, incoming: g}
        return [substitute([found[x]], outside)[0] if found.get(x) else None for x in own]

    def tangent(self, y: Variable, tangents: Tangents) -> Variable | None:
        """The rule for the forward sweep."""
        return self.record.tangent(y, tangents)

    def __str__(self) -> str:
        return self.name


def record_of(node: Variable) -> Composed:
    """The record of the function that this node is a folded call of. It is empty for other nodes."""
    return node.op.record if isinstance(node.op, Called) else PLAIN


def loss_from_logits(node: Variable) -> Variable | None:
    """A cross-entropy of sigmoid(a) or softmax(a) is computed from a, and so stays finite."""
    form = record_of(node).from_logits
    if form is None:
        return None
    logits = _logits(node.inputs[0], form.activation)
    return None if logits is None else Called(form.name, form.operands)(logits, node.inputs[1])


def _logits(p: Variable, op: Op) -> Variable | None:
    """a, if p is op(a), by name or written out."""
    if p.op != op and (written_out := first_rewrite(p, FOR_DERIVATIONS)):
        p = written_out.after
    return p.inputs[0] if p.op == op else None


def calls_without_rule(
    roots: Sequence[Variable], value_of: Callable[[Variable], np.ndarray]
) -> set[Variable]:
    """The calls whose rule fails at these values, as that of det does without an inverse."""
    calls = set()
    for node in toposort(roots):
        found = _noted_call(node)
        if found is None:
            continue
        op, operands = found
        if op.record.rule_holds and not op.record.rule_holds(*map(value_of, operands)):
            calls.add(node)
    return calls


class Folding:
    """Folds graphs, and remembers the way back.

    It does not look below `stop`. It leaves open the calls that `unfolded` names (True for all),
    and those that are `without_rule` at the given values.
    """

    def __init__(
        self,
        unfolded: Unfolded = (),
        stop: Collection[Variable] = (),
        without_rule: Collection[Variable] = (),
    ) -> None:
        self.unfolded = unfolded
        self.visible: set[Variable] = set()  # the nodes that stable forms must see
        self.without_rule = without_rule
        self.folded = {x: x for x in stop}
        self.originals: dict[Variable, Variable] = {}

    def keep_stable_forms(self, roots: Sequence[Variable]) -> None:
        """Leave open each call that would hide a part of a formula that has a stable form."""
        for node in toposort(roots):
            found: Rewrite | None = first_rewrite(node, FOR_DERIVATIONS)
            if found is not None:
                self.visible.update([node, *forward.skipped(found)])

    def fold(self, root: Variable) -> Variable:
        """The graph with one node for each call."""
        calls: dict[Variable, tuple[Called, list[Variable]]] = {}

        def inputs_of(node: Variable) -> Sequence[Variable]:
            found = self._call_at(node)
            if found is None:
                return node.inputs
            calls[node] = found
            return found[1]

        for node in toposort([root], inputs_of, stop=self.folded):
            if node in self.folded:
                continue
            if node in calls:
                op, operands = calls[node]
                inputs = [self.folded[x] for x in operands]
                origin = node.origin._replace(call=None)
                new = Variable(node.type, op, inputs, node.name, origin)
            else:
                new = node.with_inputs([self.folded[x] for x in node.inputs])
            self.folded[node], self.originals[new] = new, node
        return self.folded[root]

    def unfold(self, root: Variable) -> Variable:
        """The graph in ordinary ops. A node that was folded becomes the user's own node again."""
        for node in toposort([root], stop=self.originals):
            if node not in self.originals:
                inputs = [self.originals[x] for x in node.inputs]
                if isinstance(node.op, Called):
                    self.originals[node] = node.op.expanded(*inputs)
                else:
                    self.originals[node] = node.with_inputs(inputs)
        return self.originals[root]

    def _call_at(self, node: Variable) -> tuple[Called, list[Variable]] | None:
        """The call whose result this node is, if it is to be folded."""
        found = _noted_call(node) or _trace_by_method(node)
        if found is None:
            return None
        op, operands = found
        inner = _inner_nodes(node, op, operands)
        if inner is None or node in self.without_rule:
            return None
        if not op.record.can_unfold:
            return found
        if self.unfolded is True or op.name in (self.unfolded or ()):
            return None
        if any(x.name is not None for x in inner[1:]):
            return None
        if self.visible.isdisjoint(inner):
            return found
        if op.record.is_stable or loss_from_logits(Variable(node.type, op, operands)) is not None:
            return found
        return None


def _noted_call(node: Variable) -> tuple[Called, list[Variable]] | None:
    note = node.origin.call
    if note is None or note.name not in COMPOSED:
        return None
    operands = {}
    for name, path in note.paths:
        x = node
        for position in path:
            if position >= len(x.inputs):
                return None  # a rewrite has changed the graph since the call
            x = x.inputs[position]
        operands[name] = x
    parameters = inspect.signature(COMPOSED[note.name]).parameters
    names = [name for name in parameters if name in operands and name not in _HINTS]
    settings = {}
    for name, value in note.settings:
        is_default = name in parameters and value == parameters[name].default
        is_usual = name in _USUAL and np.all(np.ravel(value).astype(str) == str(_USUAL[name]))
        if not (is_default or is_usual or name in _HINTS):
            settings[_NEWER_NAMES.get(name, name)] = value
    order = [*parameters, *settings]
    ordered = tuple(sorted(settings.items(), key=lambda setting: order.index(setting[0])))
    return Called(note.name, tuple(names), ordered), [operands[name] for name in names]


def _trace_by_method(node: Variable) -> tuple[Called, list[Variable]] | None:
    """x.trace() is the sum of x.diagonal()."""
    if not (isinstance(node.op, Reduce) and node.op.kind == "sum"):
        return None
    diagonal = _noted_call(node.inputs[0])
    if diagonal is None or diagonal[0].name != "diagonal" or len(diagonal[1]) != 1:
        return None
    return Called("trace", ("x",)), diagonal[1]


def _inner_nodes(node: Variable, op: Called, operands: list[Variable]) -> list[Variable] | None:
    """The nodes from this one down to the operands, if they are still just what the call builds."""
    try:
        waiting = [(node, op.expanded(*operands))]
    except (TypeError, ValueError, IndexError):
        return None
    inner: dict[Variable, Variable] = {}
    while waiting:
        found, expected = waiting.pop()
        if found is expected or inner.get(found) is expected:
            continue
        if isinstance(found, Constant) and isinstance(expected, Constant):
            if not np.array_equal(found.data, expected.data):
                return None
        elif found.op is None or str(found.op) != str(expected.op):
            return None
        elif len(found.inputs) != len(expected.inputs):
            return None
        inner[found] = expected
        waiting += zip(found.inputs, expected.inputs)
    return list(inner)
