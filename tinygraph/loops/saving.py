"""What a loop saves for its gradient. The backward loop computes everything else again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tinygraph.graph.op import Op, Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.loops.body import Body
from tinygraph.loops.branch import always_needed
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.shape import ShapeOf


@dataclass(frozen=True)
class Recall(Op):
    """Recall()(history, t) is the value in iteration t."""

    data_inputs = 0

    def infer_type(self, history: Variable, t: Variable) -> Any:
        return history.type.item

    def perform(self, xp: Any, history: list, t: Any) -> Any:
        return history[int(t)]


def worth_saving(body: Body, recorded: Sequence[Variable]) -> list[Variable]:
    """The states, and of the nodes that can be stacked the results and the costly ones."""
    roots = [*recorded, *body.following]
    saved, needed = list(body.states), always_needed(roots)
    varying = {*body.rows, *body.states}  # the nodes whose value differs between iterations
    reshaping: set[Variable] = set()  # those whose shape may differ too
    for node in toposort(roots):
        if node.op is None:
            continue
        sizing = node.op.sizing_inputs(node.inputs)
        if sizing is None or not varying.isdisjoint(sizing) or reshaping.intersection(node.inputs):
            reshaping.add(node)
        if (reshaping if isinstance(node.op, ShapeOf) else varying).isdisjoint(node.inputs):
            continue
        varying.add(node)
        can_be_stacked = node not in reshaping and isinstance(node.type, TensorType)
        if can_be_stacked and node in needed and (node in roots or _is_costly(node)):
            saved.append(node)
    return saved


def _is_costly(node: Variable) -> bool:
    """Products, sums and draws are. Views and elementwise ops are not."""
    return isinstance(node.op, Pick) or (node.op.fresh and not isinstance(node.op, Elemwise))
