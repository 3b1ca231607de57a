"""The switches that a sweep adds to stay finite. A textbook has none of them."""

from tinygraph.graph.variable import Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, Scatter
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.shape import Join, Rebroadcast, Reshape
from tinygraph.rewrite.patterns import is_number

_MOVING = (Index, Scatter, DimShuffle, Rebroadcast, Reshape, Join, Reduce)


def unguarded(switch: Variable) -> Variable | None:
    """The usual case of a switch that a sweep added only to keep 0 * inf from being NaN."""
    condition, if_true, if_false = switch.inputs
    source = _made_for(switch)
    if source is None or source.op is scalar.switch:
        return None
    guarded = _made_for(condition)
    if guarded is not None and guarded.op is scalar.power:  # at a base or an exponent of 0
        return if_false
    return if_true if _is_mask(condition) and is_number(if_false, 0) else None


def _made_for(node: Variable) -> Variable | None:
    """The node whose rule made this one."""
    return node.origin.source if node.origin.rule in ("gradient", "tangent") else None


def _is_mask(condition: Variable) -> bool:
    """Whether it marks the elements that the cost reads. The others' gradient is 0 anyway."""
    source = _made_for(condition)
    if source is None:
        return False
    if condition.op in (scalar.and_, scalar.or_):
        return any(map(_is_mask, condition.inputs))
    if isinstance(source.op, Elemwise):
        return source.op is scalar.switch
    return condition.op is scalar.neq and isinstance(source.op, _MOVING)
