"""Which elements of a node the cost does not read.

In `switch(x > 0, log(x), 0)` and in `sqrt(x)[1:]`, some elements are computed and then discarded.
The gradient's condition (conditions.py) is then a *mask*, which is true for the elements that are
kept. After an op whose slope can be infinite, the gradient is set to 0 outside the mask. No mask is
made where no such op follows, so that ordinary networks pay nothing.
"""

from collections.abc import Sequence
from typing import Any

from tinygraph.autodiff.conditions import Condition, Conditions, Sides
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, Scatter, Slice
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.scalar import cast, eq, is_cast, neq, switch
from tinygraph.ops.shape import Join, Rebroadcast, Reshape
from tinygraph.rewrite.patterns import is_number

Mask = Condition  # None keeps every element

_PASSING_ON = (scalar.add, scalar.sub, scalar.neg, switch)  # their rules multiply by nothing
_BOUNDED = (
    scalar.sigmoid,
    scalar.tanh,
    scalar.softplus,
    scalar.absolute,
    scalar.maximum,
    scalar.minimum,
)


class Discards:
    """The masks of one backward sweep."""

    def __init__(self) -> None:
        self._risky: set[Variable] = set()  # the nodes at or below which a slope can be infinite
        self._masks: dict[Variable, list[Mask]] = {}  # one for each gradient that a node received
        self._conditions = Conditions(_both_sides)

    def meet(self, node: Variable) -> None:
        """Take note of a node, after its inputs."""
        passes_masks = isinstance(node.op, Elemwise) or _only_moves_elements(node)
        if _has_steep_slopes(node) or passes_masks and not self._risky.isdisjoint(node.inputs):
            self._risky.add(node)

    def receive(self, node: Variable, mask: Mask) -> None:
        """Take note of a gradient for `node`, which is 0 outside `mask`."""
        self._masks.setdefault(node, []).append(mask)

    def kept(self, node: Variable) -> Mask:
        """The elements of `node` that any of its users keeps."""
        masks = self._masks.pop(node, [None])
        return self._conditions.any_of(masks) if node in self._risky else None

    def apply_rule(self, node: Variable, g: Any, wanted: Sequence[bool]) -> list[Any]:
        """The op's rule, with 0 for the elements that the cost discards."""
        kept = self.kept(node)
        gradients = list(_rule_behind_switch(node, g, wanted))
        for position, (gradient, is_wanted) in enumerate(zip(gradients, wanted)):
            if is_wanted and gradient is not None:
                gradients[position] = self._cleared(node, kept, gradient)
                self.receive(node.inputs[position], self._of_input(node, kept, position))
        return gradients

    def _of_input(self, node: Variable, mask: Mask, position: int) -> Mask:
        """The mask of one input, given that of `node`."""
        x = node.inputs[position]
        if x not in self._risky:
            return None
        if node.op is switch:
            mask = self._conditions.side(mask, node.inputs[0], holds=position != 2)
        elif _only_moves_elements(node) and (mask is not None or _drops_elements(node, position)):
            # The op's own rule knows where each element came from.
            ones = Fill()(cast(1 if mask is None else mask, node.dtype), node)
            mask = neq(node.op.grad(ones, node, *node.inputs)[position], 0)
        elif not isinstance(node.op, Elemwise):
            return None
        return mask if mask is not None and _fits(mask, x) else None

    def _cleared(self, node: Variable, mask: Mask, gradient: Any) -> Any:
        """What the rule of `node` gave, with 0 outside `mask`."""
        multiplies = isinstance(node.op, Elemwise) and node.op not in _PASSING_ON
        if mask is None or gradient is None or not multiplies or is_cast(node.op):
            return gradient
        if gradient.op is switch:
            condition, if_true, if_false = gradient.inputs
            sides = self._conditions.divided.get((None, condition), ())
            for side, other in zip(sides, (if_false, if_true)):
                if side is mask and is_number(other, 0):
                    return gradient  # it is 0 there already
        return switch(mask, gradient, 0)


def _both_sides(mask: Mask, test: Variable) -> Sides:
    holds, fails = cast(test, "bool"), eq(test, 0)
    return (holds, fails) if mask is None else (mask & holds, mask & fails)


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


def _has_steep_slopes(node: Variable) -> bool:
    """Whether a slope of this node can be infinite, or NaN where a datum is missing."""
    op = node.op
    if not isinstance(op, Elemwise) or op.derivative is None or is_cast(op):
        return False
    if op is scalar.mul:
        return not any(isinstance(x, Constant) and x.ndim == 0 for x in node.inputs)
    return op not in _PASSING_ON and op not in _BOUNDED


def _only_moves_elements(node: Variable) -> bool:
    """Whether each element of the result is an element of an input, or a sum of some."""
    if isinstance(node.op, Reduce):
        return node.op.kind == "sum"
    return isinstance(node.op, DimShuffle | Rebroadcast | Reshape | Index | Scatter | Join)


def _drops_elements(node: Variable, position: int) -> bool:
    if isinstance(node.op, Scatter):
        return node.op.mode == "set" and position == 0
    return isinstance(node.op, Index) and not _takes_everything(node.op.form, node.inputs[1:])


def _takes_everything(form: Sequence[Any], indices: Sequence[Variable]) -> bool:
    """Whether a key only adds axes or reverses them."""
    whole = (None, Slice(False, False, False), Slice(False, False, True))
    return all(kind in whole for kind in form) and all(is_number(step, -1) for step in indices)


def _fits(mask: Variable, x: Variable) -> bool:
    """Whether `mask` can be broadcast to the shape of x."""
    pairs = zip(reversed(mask.broadcastable), reversed(x.broadcastable))
    return mask.ndim <= x.ndim and all(
        mask_is_single or not single for mask_is_single, single in pairs
    )
