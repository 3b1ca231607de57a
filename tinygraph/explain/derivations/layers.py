"""How large the gradient is at each layer of a stack, which shows it vanishing with depth."""

from collections.abc import Container, Mapping, Sequence
from typing import cast

import numpy as np

from tinygraph.autodiff.chain_rule import Turn
from tinygraph.explain.composed.folding import Called, record_of
from tinygraph.explain.composed.recognising import STABLE_FORMS
from tinygraph.explain.derivations.numbers import evaluated
from tinygraph.explain.steps.record import Worked
from tinygraph.explain.values import norm
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops import nnet, scalar
from tinygraph.ops.broadcast import DimShuffle
from tinygraph.ops.linalg import dot
from tinygraph.rewrite.engine import first_rewrite
from tinygraph.rewrite.patterns import beneath_views, negated

_SQUASHING = (scalar.sigmoid, scalar.tanh, scalar.softplus, nnet.softmax, nnet.logsoftmax)
_PRODUCTS = ("conv2d", "conv3d", "tensordot")


def norms(worked: Worked) -> dict[str, np.ndarray]:
    """By layer, from the input up. It is empty without values, or without layers."""
    if worked.is_forward or not worked.values:
        return {}
    turns = cast(Sequence[Turn], worked.sweeps[0])
    gradients = {turn.node: turn.gradient for turn in turns if turn.gradient is not None}
    layers = _layers(toposort([worked.cost]), gradients)
    if not layers:
        return {}

    series = {"da[layer]": layers}
    weights = [_weights_of(layer, layers, worked.wrt) for layer in layers]
    if all(x in gradients for x in weights):
        series["dW[layer]"] = [x for x in weights if x is not None]
    found = {}
    for name, members in series.items():
        values = evaluated(worked, [gradients[x] for x in members])
        found[name] = np.array([norm(g) for g in values])
    return found


def _layers(nodes: Sequence[Variable], reached: Container[Variable]) -> list[Variable]:
    """What goes into each layer's activation, among the nodes that the gradient has `reached`.

    Each product with weights makes a layer, whatever follows it. So does an activation on its own.
    """
    users: dict[Variable, list[Variable]] = {node: [] for node in nodes}
    for node in nodes:
        if node in reached:
            for x in dict.fromkeys(node.inputs):
                users[x].append(node)
    activations = {node: a for node in nodes if (a := _activated_by(node)) is not None}
    activated = set(activations.values())
    products = [x for x in nodes if x in reached and _is_weighted(x)]
    layers = {_end_of_layer(product, users, activated) for product in products}

    # The tanh within a written-out gelu is a part of that layer's activation, and no new layer.
    within = set(layers)
    for node in nodes:
        if node not in activations and not within.isdisjoint(node.inputs):
            within.add(node)
    layers |= activated - within
    found = [x for x in nodes if x in layers and x in reached]
    return found or [x for x in nodes if _is_product(x) and x in reached]


def _end_of_layer(
    product: Variable, users: Mapping[Variable, list[Variable]], activated: Container[Variable]
) -> Variable:
    """What goes into a known activation, if all of the product does. Or else product plus bias."""
    path = [product]
    while path[-1] not in activated and len(users[path[-1]]) == 1:
        (user,) = users[path[-1]]
        if _is_weighted(user):
            break
        path.append(user)
    if path[-1] in activated:
        return path[-1]
    end = product
    for node in path[1:]:
        if node.op not in (scalar.add, scalar.sub) and not isinstance(node.op, DimShuffle):
            break
        end = node
    return end


def _is_weighted(node: Variable) -> bool:
    """Whether it multiplies by weights, unlike dot(W.T, W) in a penalty or dot(y, log(p)) in a loss."""
    if not (_is_product(node) or node.op is scalar.mul and not node.ndim):
        return False
    operands = [beneath_views(x)[0] for x in node.inputs]
    if operands[0] is operands[1]:
        return False
    return node.ndim > 0 or any(_looks_like_weights(x) for x in operands)


def _looks_like_weights(x: Variable) -> bool:
    return isinstance(x, SharedVariable) or (x.name or "").lower().startswith("w")


def _activated_by(node: Variable) -> Variable | None:
    """a, if the node is an activation of a, by name or written out."""
    if node.op in (scalar.div, scalar.inv) and (written_out := first_rewrite(node, STABLE_FORMS)):
        node = written_out.after
    if node.op is scalar.maximum:  # relu, written out
        varying = [x for x in node.inputs if not isinstance(x, Constant)]
        return varying[0] if len(varying) == 1 else None
    name = node.op.name if isinstance(node.op, Called) else ""
    is_loss = name.endswith("crossentropy")
    is_called = name.endswith("softmax") or record_of(node).is_elementwise and not is_loss
    if not (node.op in _SQUASHING or is_called and name not in ("clip", "step")):
        return None
    a = node.inputs[0]
    twice_negated = negated(negated(a) or a)  # as 1/(1 + exp(-a)) gives it
    return twice_negated if negated(a) and twice_negated else a


def _is_product(node: Variable) -> bool:
    return node.op == dot or isinstance(node.op, Called) and node.op.name in _PRODUCTS


def _weights_of(
    layer: Variable, layers: Sequence[Variable], wrt: Container[Variable]
) -> Variable | None:
    """The variable by which this layer multiplies what comes from below."""
    below = set(layers) - {layer}
    for node in reversed(toposort([layer], stop=below)):
        if node not in below and (_is_product(node) or node.op is scalar.mul and not layer.ndim):
            operands = [beneath_views(x)[0] for x in node.inputs]
            if chosen := [x for x in operands if x in wrt]:
                return max(chosen, key=_likeness_to_weights)
    return None


def _likeness_to_weights(x: Variable) -> tuple[bool, int, bool]:
    """The first layer's data may be among the variables too."""
    return isinstance(x, SharedVariable), x.ndim, str(x).lower().startswith("w")
