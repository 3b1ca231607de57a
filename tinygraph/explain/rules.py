"""The gradient rules that textbooks give for composed functions.

A rule takes the incoming gradient g, the result y, the operands and the call's settings. It returns
the operands' gradients, or None for a case that it does not cover. `grad` does not use these: it
differentiates the function's ops one by one, and the tests check that the two agree.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

import tinygraph.tensor as T
from tinygraph.explain import vocabulary as words
from tinygraph.graph.variable import Variable
from tinygraph.ops.broadcast import spread
from tinygraph.ops.reduce import restore_axes
from tinygraph.tensor.nlinalg import matrix_inverse
from tinygraph.tensor.signal.pool import pool_2d, pool_3d

Gradients = list[Variable | None] | None

NORMALISED = "xhat"  # the name that the rule of batch normalisation gives to its normalised input

# Functions whose rule multiplies by a slope, element by element, and so serves both directions
ELEMENTWISE = {
    *("relu", "elu", "selu", "hard_sigmoid", "softsign", "clip", "step"),
    *("binary_crossentropy", "sigmoid_binary_crossentropy"),
}
_LINEAR = {
    *("mean", "trace", "flatten", "diagonal", "diag", "flip"),
    *("outer", "tensordot", "batched_dot", "conv2d", "conv3d"),
}

# What a reader may not know about a rule, by the function and the operand that gets the gradient
NOTES = {
    ("relu", 0): "step is 1 above 0, 0 below, and 1/2 at 0",
    ("conv2d", 0): "conv_transpose sends each gradient back through its filter to the pixels",
    (
        "conv2d",
        1,
    ): "correlate(x, g)[f, c, i, j] sums x[b, c, r + i, s + j]*g[b, f, r, s] over b, r, s",
    ("pool_2d", 0): "unpool sends each gradient back to its window; in max pooling, to the maximum",
}


def is_linear(name: str, settings: Mapping[str, Any]) -> bool:
    """Whether the function is linear in each of its operands."""
    return name in _LINEAR or name.startswith("pool_") and settings.get("mode", "max") != "max"


def relu(g: Variable, y: Variable, x: Variable, *given: Variable, alpha: float = 0) -> Gradients:
    if given:
        return [g * (given[0] + (1 - given[0]) * words.step(x)), g * T.minimum(x, 0)]
    if np.ndim(alpha):
        return None
    return [g * (alpha * words.step(-x) + words.step(x)) if alpha else g * words.step(x)]


def _axes(x: Variable, axis: Any) -> tuple[int, ...]:
    listed = range(x.ndim) if axis is None else np.ravel(axis)
    return tuple(sorted({int(one) % x.ndim for one in listed}))


def _count(x: Variable, axes: tuple[int, ...]) -> Variable:
    """How many elements are reduced to one."""
    return reduce(T.mul, [x.shape[axis] for axis in axes]) if axes else T.constant(1)


def _aligned(reduced: Variable, x: Variable, axes: tuple[int, ...]) -> Variable:
    """The reduced tensor with axes of length 1 wherever it needs them to broadcast against x."""
    are_leading = axes == tuple(range(len(axes)))
    return reduced if are_leading or reduced.ndim == x.ndim else restore_axes(reduced, axes)


def mean(g: Variable, y: Variable, x: Variable, axis: Any = None, **unused: Any) -> Gradients:
    axes = _axes(x, axis)
    return [spread(_aligned(g, x, axes) / _count(x, axes), x)]


def _deviation_by_count(x: Variable, axis: Any, ddof: int, keepdims: bool) -> Variable:
    axes = _axes(x, axis)
    count = _count(x, axes) - ddof if ddof else _count(x, axes)
    return (x - _aligned(T.mean(x, axis, keepdims=keepdims), x, axes)) / count


def var(
    g: Variable, y: Variable, x: Variable, axis: Any = None, ddof: int = 0, **unused: Any
) -> Gradients:
    deviation = _deviation_by_count(x, axis, ddof, keepdims=y.ndim == x.ndim)
    return [2 * _aligned(g, x, _axes(x, axis)) * deviation]


def std(
    g: Variable, y: Variable, x: Variable, axis: Any = None, ddof: int = 0, **unused: Any
) -> Gradients:
    deviation = _deviation_by_count(x, axis, ddof, keepdims=y.ndim == x.ndim)
    return [_aligned(g / y, x, _axes(x, axis)) * deviation]


def norm(
    g: Variable,
    y: Variable,
    x: Variable,
    *given: Variable,
    L: float = 0,
    axis: Any = None,
    **unused: Any,
) -> Gradients:
    axes = _axes(x, axis)
    if L == 1:
        return [_aligned(g, x, axes) * T.sgn(x)]
    return [_aligned(g / y, x, axes) * x] if L == 2 else None


def batch_normalization_train(
    g: Variable,
    y: Variable,
    x: Variable,
    gamma: Variable,
    beta: Variable,
    *given: Variable,
    axes: Any = "per-activation",
    epsilon: float = 1e-4,
    **unused: Any,
) -> Gradients:
    spatial = (0, *range(2, x.ndim))
    axis = 0 if axes == "per-activation" else spatial if axes == "spatial" else axes
    averaged = _axes(x, axis)
    if given or not gamma.ndim == beta.ndim == x.ndim - len(averaged):
        return None

    def average(values: Variable) -> Variable:
        return _aligned(T.mean(values, axis), x, averaged)

    deviation = T.sqrt(_aligned(T.var(x, axis), x, averaged) + epsilon)
    normalised = (x - average(x)) / deviation
    normalised.name = NORMALISED
    centred = g - average(g) - normalised * average(g * normalised)
    for_x = _aligned(gamma, x, averaged) / deviation * centred
    return [for_x, T.sum(g * normalised, axis), T.sum(g, axis)]


def binary_crossentropy(g: Variable, y: Variable, p: Variable, truth: Variable) -> Gradients:
    return [g * ((1 - truth) / (1 - p) - truth / p), g * (T.log(1 - p) - T.log(p))]


def sigmoid_binary_crossentropy(
    g: Variable, y: Variable, logits: Variable, truth: Variable
) -> Gradients:
    return [g * (T.nnet.sigmoid(logits) - truth), -g * logits]


def categorical_crossentropy(g: Variable, y: Variable, p: Variable, truth: Variable) -> Gradients:
    if truth.ndim == p.ndim:
        each_row = _aligned(g, p, (p.ndim - 1,))
        return [-each_row * truth / p, -each_row * T.log(p)]
    chosen = p[T.arange(truth.shape[0]), truth]
    return [-restore_axes(g / chosen, (1,)) * words.onehot(truth, p)]


def softmax_crossentropy(g: Variable, y: Variable, logits: Variable, truth: Variable) -> Gradients:
    p, each_row = T.nnet.softmax(logits), restore_axes(g, (1,))
    if truth.ndim == 1:
        return [each_row * (p - words.onehot(truth, logits))]
    total = truth.sum(axis=1, keepdims=True)  # 1, if each row is a distribution
    return [each_row * (p * total - truth), -each_row * T.nnet.logsoftmax(logits)]


def trace(g: Variable, y: Variable, x: Variable) -> Gradients:
    return [g * words.identity_like(x)] if x.ndim == 2 else None


def det(g: Variable, y: Variable, x: Variable) -> Gradients:
    return [g * y * matrix_inverse(x).T]


def inverse(g: Variable, y: Variable, x: Variable) -> Gradients:
    return [-T.dot(T.dot(y.T, g), y.T)]


def flatten(g: Variable, y: Variable, x: Variable, **unused: Any) -> Gradients:
    return [words.reshape_like(g, x)]


def outer(g: Variable, y: Variable, a: Variable, b: Variable) -> Gradients:
    return [T.dot(g, b), T.dot(g.T, a)] if a.ndim == b.ndim == 1 else None


def tensordot(g: Variable, y: Variable, a: Variable, b: Variable, axes: Any = 2) -> Gradients:
    if isinstance(axes, int):
        axes = range(a.ndim - axes, a.ndim), range(axes)
    inner_a, inner_b = ([int(i) % x.ndim for i in np.ravel(side)] for x, side in zip((a, b), axes))
    outer_a = [axis for axis in range(a.ndim) if axis not in inner_a]
    outer_b = [axis for axis in range(b.ndim) if axis not in inner_b]
    from_a, from_b = list(range(len(outer_a))), list(range(len(outer_a), g.ndim))
    # Each product leaves the summed axes in the other operand's order, so put them back.
    order_a = outer_a + [inner_a[place] for place in np.argsort(inner_b)]
    order_b = [inner_b[place] for place in np.argsort(inner_a)] + outer_b
    for_a = _in_order(T.tensordot(g, b, (from_b, outer_b)), order_a)
    if (b.ndim, inner_a, inner_b) == (2, [a.ndim - 1], [0]):
        for_a = T.dot(g, b.T)
    return [for_a, _in_order(T.tensordot(a, g, (outer_a, from_a)), order_b)]


def _in_order(x: Variable, axes: list[int]) -> Variable:
    return x if axes == sorted(axes) else x.dimshuffle(np.argsort(axes).tolist())


def convolution(
    g: Variable,
    y: Variable,
    images: Variable,
    filters: Variable,
    filter_flip: bool = True,
    num_groups: int = 1,
    **geometry: Any,
) -> Gradients:
    if num_groups != 1:
        return None
    # In a plain convolution, the sizes of g and of one operand tell that of the other.
    like_images, like_filters = (images, filters) if geometry else (None, None)
    for_images = words.conv_transpose(g, filters, like_images, filter_flip=filter_flip, **geometry)
    for_filters = words.correlate(images, g, like_filters, **geometry)
    return [for_images, words.flip(for_filters) if filter_flip else for_filters]


def _pooling(count: int) -> Callable[..., Gradients]:
    def rule(g: Variable, y: Variable, x: Variable, ws: Any, **settings: Any) -> Gradients:
        return [words.unpool(g, x, np.broadcast_to(ws, count).tolist(), **settings)]

    return rule


def unpool(g: Variable, y: Variable, values: Variable, x: Variable, **settings: Any) -> Gradients:
    if settings.get("mode", "max") == "max":
        return [words.at_maxima(g, x, **settings)]
    return [(pool_3d if np.size(settings["ws"]) == 3 else pool_2d)(g, **settings)]


def _constant(*operands: Variable, **settings: Any) -> Gradients:
    return []


GRADIENTS: dict[str, Callable[..., Gradients]] = {
    **{rule.__name__: rule for rule in (relu, mean, var, std, norm, batch_normalization_train)},
    **{rule.__name__: rule for rule in (binary_crossentropy, sigmoid_binary_crossentropy)},
    **{rule.__name__: rule for rule in (categorical_crossentropy, softmax_crossentropy)},
    **{rule.__name__: rule for rule in (trace, det, flatten, outer, tensordot, unpool)},
    **dict.fromkeys(("step", "onehot", "identity_like", "eye"), _constant),
    "matrix_inverse": inverse,
    "diag": lambda g, y, x, **settings: [T.diag(g, **settings)] if x.ndim == 1 else None,
    "reshape_like": lambda g, y, x, like: [words.reshape_like(g, x)],
    "flip": lambda g, y, x: [words.flip(g)],
    "conv2d": convolution,
    "conv3d": convolution,
    "pool_2d": _pooling(2),
    "pool_3d": _pooling(3),
    "at_maxima": lambda g, y, values, x, **settings: [words.unpool(g, x, **settings)],
}
