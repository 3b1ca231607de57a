"""The backward sweep that `grad` runs: chain_rule.py, kept finite wherever the mathematics is.

The plain chain rule can give NaN for a slope that exists, in two ways:

- The slope of log(sigmoid(a)) is near 1 at a = -800, but the rule divides by sigmoid(a), which
  has rounded to 0. So the sweep goes on from an equal, stable formula (rewrite/stabilise.py).
- In switch(x > 0, log(x), 0) at x = 0, it multiplies a gradient of 0 by an infinite slope. So
  elements that the cost discards get 0 whatever their slope (conditions.py).
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from tinygraph.autodiff.chain_rule import Share, Sweep, Turn, data_inputs
from tinygraph.autodiff.discards import Discards
from tinygraph.graph.op import LazyOp
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.ops.markers import Bypass
from tinygraph.rewrite.engine import Rewrite, Rule, first_rewrite
from tinygraph.rewrite.stabilise import FOR_GRADIENTS


def gradients(
    seeds: Mapping[Variable, Variable],
    wrt: Collection[Variable],
    constants: Collection[Variable] = (),
    known: Collection[Variable] = (),
) -> dict[Variable, Any]:
    """The gradient for each of `wrt` that the sweep reaches. The arguments are those of `Sweep`."""
    wrt = set(wrt)
    turns = list(sweep(seeds, wrt, constants, known=known))
    found = {turn.node: turn.gradient for turn in turns if turn.node in wrt}
    for turn in turns:
        if isinstance(turn.node.op, LazyOp):  # only a graph with branches or loops needs guards
            from tinygraph.autodiff.guards import guarded

            return guarded(found, turns, turn.node.op.choice())
    return found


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
        return self.discards.apply_rule(node, g, wanted)


def _skipped(stabilised: Rewrite, old_nodes: Collection[Variable]) -> list[Variable]:
    """The nodes of the written formula that the stable one does without."""
    kept = set(toposort([stabilised.after], data_inputs, stop=old_nodes))
    written = toposort(data_inputs(stabilised.before), data_inputs, stop=kept)
    return [node for node in written if node not in kept and node.op is not None]
