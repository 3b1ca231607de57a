"""The few calls that are not written by their own names."""

from typing import TYPE_CHECKING, cast

from tinygraph.graph.variable import Variable
from tinygraph.printing.notation import ATOM, MODULO, Layout

if TYPE_CHECKING:
    from tinygraph.explain.composed.folding import Called


def reshape_like(node: Variable) -> Layout:
    latex = r"\mathrm{{reshape}}({0}, {1:6}.\mathrm{{shape}})"
    return Layout(node.inputs, "reshape({0}, {1:6}.shape)", latex)


def eye(node: Variable) -> Layout | None:
    """In LaTeX, a square identity is I."""
    is_plain = len(node.inputs) == 1 and not getattr(node.op, "settings", ())
    return Layout(node.inputs, "eye({0})", "I") if is_plain else None


def tensordot(node: Variable) -> Layout | None:
    """As `dot`, if it sums the axes that `dot` does for tensors of a higher rank."""
    last_but_one = max(0, node.inputs[1].ndim - 2)
    axes_of_dot = (-1,), (last_but_one,)
    if dict(cast("Called", node.op).settings) != {"axes": axes_of_dot}:
        return None
    return Layout(node.inputs, "dot({0}, {1})", r"{0:5}\,{1:5}", ATOM, MODULO)
