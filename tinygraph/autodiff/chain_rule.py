"""The chain rule, from the cost back to the leaves.

A *sweep* is one such pass over a graph, and gives each node one *turn*. In its turn a node adds up
the *shares* of gradient that its users sent it, and its op makes of that sum a share for each of
its inputs. All of it is ordinary graph, so it can be differentiated again.

>>> x = T.dscalar("x")
>>> for turn in Sweep({T.exp(T.sin(x)): T.dscalar("g")}, wrt=[x]):
...     print(turn.node, "gets", turn.gradient)
exp(sin(x)) gets g
sin(x) gets g*exp(sin(x))
x gets g*exp(sin(x))*cos(x)
"""

import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from tinygraph.graph.origin import derived_from
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Variable
from tinygraph.ops.broadcast import spread
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.reduce import restore_axes, sum_over
from tinygraph.ops.scalar import add, cast


class Share(NamedTuple):
    """What `sender` adds to the gradient of `receiver`."""

    sender: Variable | None  # None for a gradient that the sweep starts from
    receiver: Variable
    raw: Any  # as the op's rule gave it; None for zero
    gradient: Any  # summed back to the receiver's shape
    position: int | None = None  # which of the sender's inputs the receiver is


class Turn(NamedTuple):
    """What happened at one node."""

    node: Variable
    received: list[Share]
    gradient: Any  # the sum of what it received; None for zero
    sent: list[Share]
    stabilised: Any = None  # the `Rewrite`, if backward.py went on from an equal, stable formula


def data_inputs(node: Variable) -> Sequence[Variable]:
    """The inputs through which a gradient can flow. The others are sizes and indices."""
    return node.inputs[: node.op.data_inputs] if node.op is not None else ()


class Sweep:
    """The turn of each node on a path from `seeds` back to `wrt`, after those of all its users.

    `seeds` gives the gradients to start from, such as {cost: 1}. Nothing flows through `constants`.
    For a node in `known` the seed is the whole gradient, whatever its users send.
    """

    def __init__(
        self,
        seeds: Mapping[Variable, Variable],
        wrt: Collection[Variable],
        constants: Collection[Variable] = (),
        known: Collection[Variable] = (),
    ) -> None:
        self.seeds, self.known = seeds, known
        self.wrt, self.constants = set(wrt), set(constants)
        self.depends: dict[Variable, bool] = {}  # whether a node's value depends on wrt
        self.waiting: list[Variable] = []  # each after its inputs, so the last one is next

    def __iter__(self) -> Iterator[Turn]:
        self.reach(self.seeds)
        received = {node: [Share(None, node, g, g)] for node, g in self.seeds.items()}
        while self.waiting:
            node = self.waiting.pop()
            if node not in received or not self.depends[node]:
                continue
            shares = received.pop(node)
            with derived_from(node, "gradient"):
                g = _total([share.gradient for share in shares])
                if self.passes_on(node):
                    turn = self.send_back(node, shares, _in_dtype_of(node, g))
                else:
                    turn = Turn(node, shares, g, sent=[])
            for share in turn.sent:
                if share.receiver not in self.known:
                    received.setdefault(share.receiver, []).append(share)
            yield turn

    def reach(self, roots: Collection[Variable]) -> list[Variable]:
        """Line up `roots` and the nodes below them for their turns. Returns those that are new."""
        nodes = [node for node in toposort(roots, stop=self.depends) if node not in self.depends]
        for node in nodes:
            self.depends[node] = node in self.wrt or self.passes_on(node)
        self.waiting += nodes
        return nodes

    def passes_on(self, node: Variable) -> bool:
        """Whether any of the gradient of `node` is needed further down."""
        return node not in self.constants and any(self.depends[x] for x in data_inputs(node))

    def send_back(self, node: Variable, received: list[Share], g: Any) -> Turn:
        """From the gradient `g` of `node`, a share for each input that leads to `wrt`."""
        wanted = [self.depends[x] for x in data_inputs(node)]
        is_integer = isinstance(node.type, TensorType) and not is_float(node.dtype)
        if g is None or is_integer:  # an integer moves only in jumps, and is flat between them
            gradients: Sequence[Any] = [None] * len(wanted)
        else:
            gradients = self.apply_rule(node, g, wanted)
        sent = []
        for position, (x, raw, is_wanted) in enumerate(zip(node.inputs, gradients, wanted)):
            if is_wanted:
                sent.append(Share(node, x, raw, _undo_broadcast(raw, x, node), position))
        return Turn(node, received, g, sent)

    def apply_rule(self, node: Variable, g: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        """The op's own rule."""
        return node.op.wanted_grads(g, node, wanted)


def _total(gradients: list[Any]) -> Any:
    gradients = [g for g in gradients if g is not None]
    if not gradients:
        return None
    if isinstance(gradients[0], dict):  # an op with several results has one for each position
        positions = sorted({position for g in gradients for position in g})
        return {position: _total([g.get(position) for g in gradients]) for position in positions}
    return reduce(add if _is_tensor(gradients[0]) else operator.add, gradients)


def _is_tensor(g: Any) -> bool:
    return isinstance(g, Variable) and isinstance(g.type, TensorType)


def _in_dtype_of(x: Variable, g: Any) -> Any:
    """As in Theano, a float64 cost above float32 layers does not widen the gradients within."""
    return cast(g, x.dtype) if _is_tensor(g) and is_float(x.dtype) else g


def _undo_broadcast(g: Any, x: Variable, user: Variable) -> Any:
    """In `matrix + b`, each element of b is used in every row, so it gets the sum over the rows."""
    if not _is_tensor(g) or g.broadcastable == x.broadcastable:
        return g
    added_in_front = tuple(range(g.ndim - x.ndim))
    g = sum_over(g, added_in_front)
    last_axes = x.broadcastable[x.ndim - g.ndim :]  # a rule may also give fewer axes than x has
    stretched = tuple(
        axis for axis in range(g.ndim) if last_axes[axis] and not g.broadcastable[axis]
    )
    g = restore_axes(sum_over(g, stretched), stretched)
    if isinstance(user.op, Elemwise) and x.ndim < user.ndim:
        g = _in_dtype_of(x, g)  # Theano adds the missing axes by a node, which has the dtype of x
    return g if g.broadcastable == x.broadcastable else spread(g, x)
