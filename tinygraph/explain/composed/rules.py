"""The rules that textbooks give for composed functions. table.py says whose each one is.

A gradient rule takes the incoming gradient g, the result y, the operands and the call's settings.
It returns the operands' gradients, or None for a case that it does not cover. `grad` does not use
these: it differentiates the function's ops one by one, and the tests check that the two agree.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, cast

import numpy as np

import tinygraph.tensor as T
from tinygraph.autodiff import forward
from tinygraph.explain import vocabulary as words
from tinygraph.graph.variable import Variable
from tinygraph.ops.broadcast import spread
from tinygraph.ops.reduce import restore_axes
from tinygraph.tensor.nlinalg import matrix_inverse
from tinygraph.tensor.signal.pool import pool_2d, pool_3d

if TYPE_CHECKING:
    from tinygraph.explain.composed.folding import Called

Gradients = list[Variable | None] | None
Tangents = Sequence[Variable | None]
Axes = int | Sequence[int] | None

NORMALISED = "xhat"  # the name that the rules of normalisation give to the normalised input


# Tangents


def by_slope(y: Variable, tangents: Tangents) -> Variable | None:
    """An elementwise rule multiplies by a slope, and so serves both directions."""
    every = [True] * len(tangents)
    terms = []
    for place, tangent in enumerate(tangents):
        if tangent is not None:
            terms.append(y.op.wanted_grads(tangent, y, every)[place])
    return forward.total(terms)


def by_linearity(y: Variable, tangents: Tangents) -> Variable | None:
    """A function that is linear in each operand is called with each tangent in its place."""
    terms = []
    for place, tangent in enumerate(tangents):
        if tangent is not None:
            terms.append(y.op(*y.inputs[:place], tangent, *y.inputs[place + 1 :]))
    return forward.total(terms)


def tangent_of_pooling(y: Variable, tangents: Tangents) -> Variable | None:
    """Sums and averages are linear, and a maximum is not."""
    if dict(cast("Called", y.op).settings).get("mode", "max") == "max":
        return forward.transposed_rule(y, tangents)
    return by_linearity(y, tangents)


# Gradients


def no_gradient(*operands: Variable, **unused: object) -> Gradients:
    return []


def relu(g: Variable, y: Variable, x: Variable, *given: Variable, alpha: float = 0) -> Gradients:
    if given:
        return [g * (given[0] + (1 - given[0]) * words.step(x)), g * T.minimum(x, 0)]
    if np.ndim(alpha):
        return None
    return [g * (alpha * words.step(-x) + words.step(x)) if alpha else g * words.step(x)]


def reduced_axes(x: Variable, axis: Axes) -> tuple[int, ...]:
    listed = range(x.ndim) if axis is None else np.ravel(axis)
    return tuple(sorted({int(one) % x.ndim for one in listed}))


def _count(x: Variable, axes: tuple[int, ...]) -> Variable:
    """How many elements are reduced to one."""
    return reduce(T.mul, [x.shape[axis] for axis in axes]) if axes else T.constant(1)


def _aligned(reduced: Variable, x: Variable, axes: tuple[int, ...]) -> Variable:
    """The reduced tensor with axes of length 1 wherever it needs them to broadcast against x."""
    are_leading = axes == tuple(range(len(axes)))
    return reduced if are_leading or reduced.ndim == x.ndim else restore_axes(reduced, axes)


def mean(g: Variable, y: Variable, x: Variable, axis: Axes = None, **unused: object) -> Gradients:
    axes = reduced_axes(x, axis)
    return [spread(_aligned(g, x, axes) / _count(x, axes), x)]


def _deviation_by_count(x: Variable, axis: Axes, ddof: int, keepdims: bool) -> Variable:
    axes = reduced_axes(x, axis)
    count = _count(x, axes) - ddof if ddof else _count(x, axes)
    return (x - _aligned(T.mean(x, axis, keepdims=keepdims), x, axes)) / count


def var(
    g: Variable, y: Variable, x: Variable, axis: Axes = None, ddof: int = 0, **unused: object
) -> Gradients:
    deviation = _deviation_by_count(x, axis, ddof, keepdims=y.ndim == x.ndim)
    return [2 * _aligned(g, x, reduced_axes(x, axis)) * deviation]


def std(
    g: Variable, y: Variable, x: Variable, axis: Axes = None, ddof: int = 0, **unused: object
) -> Gradients:
    deviation = _deviation_by_count(x, axis, ddof, keepdims=y.ndim == x.ndim)
    return [_aligned(g / y, x, reduced_axes(x, axis)) * deviation]


def norm(
    g: Variable,
    y: Variable,
    x: Variable,
    *given: Variable,
    L: float = 0,
    axis: Axes = None,
    **unused: object,
) -> Gradients:
    axes = reduced_axes(x, axis)
    if L == 1:
        return [_aligned(g, x, axes) * T.sgn(x)]
    return [_aligned(g / y, x, axes) * x] if L == 2 else None


def batch_normalization(
    g: Variable,
    y: Variable,
    x: Variable,
    gamma: Variable,
    beta: Variable,
    *given: Variable,
    axes: Any = "per-activation",
    epsilon: float = 1e-4,
    **unused: object,
) -> Gradients:
    axis = axes
    if axes == "per-activation":
        axis = 0
    elif axes == "spatial":
        axis = (0, *range(2, x.ndim))
    averaged = reduced_axes(x, axis)
    if given or not gamma.ndim == beta.ndim == x.ndim - len(averaged):
        return None

    normalised, deviation = _normalised(x, axis, epsilon)
    for_x = _aligned(gamma, x, averaged) / deviation * _without_moments(g, normalised, axis)
    return [for_x, T.sum(g * normalised, axis), T.sum(g, axis)]


def _average(x: Variable, axis: Axes) -> Variable:
    return _aligned(T.mean(x, axis), x, reduced_axes(x, axis))


def _normalised(x: Variable, axis: Axes, epsilon: Variable | float | None) -> list[Variable]:
    """xhat, and the deviation by which it was divided."""
    axes = reduced_axes(x, axis)
    if epsilon is None:
        deviation = _aligned(T.std(x, axis), x, axes)
    else:
        deviation = T.sqrt(_aligned(T.var(x, axis), x, axes) + epsilon)
    normalised = (x - _average(x, axis)) / deviation
    normalised.name = NORMALISED
    return [normalised, deviation]


def _without_moments(g: Variable, normalised: Variable, axis: Axes) -> Variable:
    """No change of x can move the mean or the variance of xhat, so those parts of g are dropped."""
    return g - _average(g, axis) - normalised * _average(g * normalised, axis)


def normalise_in_full(x: Variable, epsilon: Variable | None = None, axis: Axes = None) -> Variable:
    return _normalised(x, axis, epsilon)[0]


def normalise(
    g: Variable, y: Variable, x: Variable, epsilon: Variable | None = None, axis: Axes = None
) -> Gradients:
    normalised, deviation = _normalised(x, axis, epsilon)
    for_x = _without_moments(g, normalised, axis) / deviation
    return [for_x] if epsilon is None else [for_x, -T.sum(g * normalised / deviation**2) / 2]


def softmax(g: Variable, y: Variable, x: Variable) -> Gradients:
    return [y * (g - T.sum(g * y))]


def logsoftmax(g: Variable, y: Variable, x: Variable) -> Gradients:
    return [g - words.softmax_of_vector(x) * T.sum(g)]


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


def flatten(g: Variable, y: Variable, x: Variable, **unused: object) -> Gradients:
    return [words.reshape_like(g, x)]


def reshape_like(g: Variable, y: Variable, x: Variable, like: Variable) -> Gradients:
    return [words.reshape_like(g, x)]


def diag(g: Variable, y: Variable, x: Variable, **settings: int) -> Gradients:
    return [T.diag(g, **settings)] if x.ndim == 1 else None


def outer(g: Variable, y: Variable, a: Variable, b: Variable) -> Gradients:
    return [T.dot(g, b), T.dot(g.T, a)] if a.ndim == b.ndim == 1 else None


def tensordot(g: Variable, y: Variable, a: Variable, b: Variable, axes: Any = 2) -> Gradients:
    if isinstance(axes, int):
        axes = range(a.ndim - axes, a.ndim), range(axes)
    inner_a = [int(axis) % a.ndim for axis in np.ravel(axes[0])]
    inner_b = [int(axis) % b.ndim for axis in np.ravel(axes[1])]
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


def pooling(count: int) -> Callable[..., Gradients]:
    """The rule for windows over `count` axes."""

    def rule(g: Variable, y: Variable, x: Variable, ws: Any, **settings: Any) -> Gradients:
        return [words.unpool(g, x, np.broadcast_to(ws, count).tolist(), **settings)]

    return rule


def unpool(g: Variable, y: Variable, values: Variable, x: Variable, **settings: Any) -> Gradients:
    if settings.get("mode", "max") == "max":
        return [words.at_maxima(g, x, **settings)]
    return [(pool_3d if np.size(settings["ws"]) == 3 else pool_2d)(g, **settings)]


def at_maxima(
    g: Variable, y: Variable, values: Variable, x: Variable, **settings: object
) -> Gradients:
    return [words.unpool(g, x, **settings)]


def flip(g: Variable, y: Variable, x: Variable) -> Gradients:
    return [words.flip(g)]
