"""The backward sweep that `grad` runs: chain_rule.py, kept finite wherever the mathematics is.

The plain chain rule can give NaN for a slope that exists, in two ways:

- The slope of log(sigmoid(a)) is near 1 at a = -800, but the rule divides by sigmoid(a), which
  has rounded to 0. So the sweep goes on from an equal, stable formula (rewrite/stabilise.py).
- In switch(x > 0, log(x), 0) at x = 0, it multiplies a gradient of 0 by an infinite slope. So
  elements that the cost discards get 0 whatever their slope (discards.py).
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from tinygraph.autodiff.chain_rule import Share, Sweep, Turn, data_inputs
from tinygraph.autodiff.discards import Discards
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.markers import Bypass
from tinygraph.ops.scalar import cast, is_cast, switch
from tinygraph.rewrite.engine import Rewrite, Rule, first_rewrite
from tinygraph.rewrite.patterns import is_number
from tinygraph.rewrite.stabilise import FOR_GRADIENTS


def sweep(
    seeds: Mapping[Variable, Variable],
    wrt: Collection[Variable],
    constants: Collection[Variable] = (),
    rules: Sequence[Rule] = FOR_GRADIENTS,
    known: Collection[Variable] = (),
) -> Iterator[Turn]:
    """The turns of a `Sweep` with these arguments. `rules` find the stable formulas."""
    return iter(_FiniteSweep(seeds, wrt, constants, known, rules))


class _FiniteSweep(Sweep):
    def __init__(
        self,
        seeds: Mapping[Variable, Variable],
        wrt: Collection[Variable],
        constants: Collection[Variable],
        known: Collection[Variable],
        rules: Sequence[Rule],
    ) -> None:
        super().__init__(seeds, wrt, constants, known)
        self.rules = rules
        self.named = {*seeds, *self.wrt, *self.constants}  # a stable formula must not skip these
        self.discards = Discards()
        for node in seeds:
            self.discards.receive(node, None)

    def reach(self, roots: Collection[Variable]) -> list[Variable]:
        nodes = super().reach(roots)
        for node in nodes:
            if self.depends[node]:
                self.discards.meet(node)
        return nodes

    def send_back(self, node: Variable, received: list[Share], g: Any) -> Turn:
        """Where `node` has a stable formula, its whole gradient goes to that."""
        stabilised = None if g is None else first_rewrite(node, self.rules)
        if stabilised is None:
            return super().send_back(node, received, g)
        skipped = _skipped(stabilised, self.depends)
        if not self.named.isdisjoint(skipped):
            return super().send_back(node, received, g)

        stable = stabilised.after
        self.reach([stable])
        self.discards.receive(stable, self.discards.kept(node))
        carried = Bypass()(g, *skipped) if skipped else g
        return Turn(node, received, g, [Share(node, stable, g, carried)], stabilised)

    def apply_rule(self, node: Variable, g: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        """The op's rule, with 0 for the elements that the cost discards."""
        kept = self.discards.kept(node)
        gradients = list(_rule_behind_switch(node, g, wanted))
        for position, (gradient, is_wanted) in enumerate(zip(gradients, wanted)):
            if is_wanted and gradient is not None:
                gradients[position] = self.discards.cleared(node, kept, gradient)
                kept_of_input = self.discards.of_input(node, kept, position)
                self.discards.receive(node.inputs[position], kept_of_input)
        return gradients


def _rule_behind_switch(node: Variable, g: Any, wanted: Sequence[bool]) -> Sequence[Any]:
    """If g is `switch(c, kept, 0)`, an infinite slope times its zeros would be NaN.

    So apply the op's rule to `kept`, and switch afterwards.
    """
    if not isinstance(node.op, Elemwise) or node.op is switch:
        return node.op.wanted_grads(g, node, wanted)
    choice = g.inputs[0] if is_cast(g.op) else g
    if choice.op is not switch:
        return node.op.wanted_grads(g, node, wanted)
    condition, if_true, if_false = choice.inputs
    keeps_where_true, keeps_where_false = is_number(if_false, 0), is_number(if_true, 0)
    if keeps_where_true == keeps_where_false:
        return node.op.wanted_grads(g, node, wanted)

    kept = cast(if_true if keeps_where_true else if_false, g.dtype)

    def switched(gradient: Variable | None) -> Variable | None:
        if gradient is None:
            return None
        if gradient is kept:  # the rule passed it on unchanged, as that of + does
            return g
        if keeps_where_true:
            return switch(condition, gradient, 0)
        return switch(condition, 0, gradient)

    return [switched(gradient) for gradient in node.op.wanted_grads(kept, node, wanted)]


def _skipped(stabilised: Rewrite, old_nodes: Collection[Variable]) -> list[Variable]:
    """The nodes of the written formula that the stable one does without."""
    kept = set(toposort([stabilised.after], stop=old_nodes))
    written = toposort(data_inputs(stabilised.before), data_inputs, stop=kept)
    return [node for node in written if node not in kept and node.op is not None]
