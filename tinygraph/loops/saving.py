"""What a loop saves for its gradient. The backward loop computes everything else again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tinygraph.graph.op import Op, Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.loops.body import Body, HistoryType
from tinygraph.loops.branch import always_needed
from tinygraph.loops.idle import only_for_iterations
from tinygraph.ops.broadcast import Fill
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index
from tinygraph.ops.shape import Rebroadcast, ShapeOf


@dataclass(frozen=True)
class Recall(Op):
    """Recall()(history, t) is the value in iteration t."""

    data_inputs = 0

    def infer_type(self, history: Variable, t: Variable) -> Any:
        assert isinstance(history.type, HistoryType)
        return history.type.item

    def perform(self, xp: Any, history: list, t: Any) -> Any:
        return history[int(t)]


def worth_saving(body: Body, recorded: Sequence[Variable]) -> list[Variable]:
    """The states, and of the nodes that can be stacked the results, the taps and the costly ones."""
    roots = [*recorded, *body.following]
    saved, needed = list(body.states), always_needed(roots) - only_for_iterations(roots)
    next_windows = _on_the_way_to_next_windows(body)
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
        is_tap = node.inputs[0] in body.windows and node.op == Index(("int",))
        is_worth_it = (node in roots or _is_costly(node)) and node not in next_windows
        if is_tap or (can_be_stacked and node in needed and is_worth_it):
            saved.append(node)
    return saved


def inputs_read(node: Variable) -> Sequence[Variable]:
    """The inputs whose values a node may read, and not only their shapes."""
    if isinstance(node.op, Fill):
        return node.inputs[:1]
    return () if isinstance(node.op, ShapeOf) else node.inputs


def _on_the_way_to_next_windows(body: Body) -> set[Variable]:
    """The nodes that hold a whole window for the next iteration."""
    nodes = set()
    for state, following in zip(body.states, body.following):
        if state in body.windows:
            nodes.add(following)
            if isinstance(following.op, Rebroadcast):
                nodes.update(following.inputs)
    return nodes


def _is_costly(node: Variable) -> bool:
    """Products, sums and draws are. Views and elementwise ops are not."""
    return isinstance(node.op, Pick) or (node.op.fresh and not isinstance(node.op, Elemwise))
