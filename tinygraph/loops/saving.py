"""What a loop saves for its gradient. The backward step computes everything else again from that."""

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
    """Recall()(history, t) is the value at step t."""

    data_inputs = 0

    def infer_type(self, history: Variable, step: Variable) -> Any:
        return history.type.item

    def perform(self, xp: Any, history: list, step: Any) -> Any:
        return history[int(step)]


def worth_saving(body: Body, recorded: Sequence[Variable]) -> list[Variable]:
    """The states, and the costly nodes (products, sums, draws) that can be stacked."""
    roots = [*recorded, *body.following]
    saved = list(body.states)
    needed = always_needed(roots)
    varies, reshapes = (
        {*body.rows, *body.states},
        set[Variable](),
    )  # from step to step: in value, and in shape
    for node in toposort(roots):
        if node.op is None:
            continue
        sizing = node.op.sizing_inputs(node.inputs)
        if sizing is None or not varies.isdisjoint(sizing) or not reshapes.isdisjoint(node.inputs):
            reshapes.add(node)
        if not (reshapes if isinstance(node.op, ShapeOf) else varies).isdisjoint(node.inputs):
            varies.add(node)
            costly = (
                isinstance(node.op, Pick) or node.op.fresh and not isinstance(node.op, Elemwise)
            )
            if (
                costly
                and node in needed
                and node not in reshapes
                and isinstance(node.type, TensorType)
            ):
                saved.append(node)
    return saved
