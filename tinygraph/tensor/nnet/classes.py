"""More ways from scores to classes: a softmax in two levels, and Theano's fused losses."""

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.scalar import cast, eq
from tinygraph.ops.shape import concatenate
from tinygraph.tensor.extra_ops import Unique
from tinygraph.tensor.nnet.activations import softmax
from tinygraph.tensor.nnet.losses import categorical_crossentropy
from tinygraph.tensor.products import batched_dot, dot, tensordot
from tinygraph.tensor.shapes import alloc, arange

__all__ = [
    "confusion_matrix", "crossentropy_softmax_1hot", "crossentropy_softmax_1hot_with_bias",
    "crossentropy_softmax_argmax_1hot_with_bias", "crossentropy_softmax_max_and_argmax_1hot",
    "crossentropy_softmax_max_and_argmax_1hot_with_bias", "h_softmax", "prepend_0_to_each_row",
    "prepend_1_to_each_row", "prepend_scalar_to_each_row", "softmax_with_bias",
]  # fmt: skip


def h_softmax(
    x: TensorLike,
    batch_size: TensorLike,
    n_outputs: TensorLike,
    n_classes: TensorLike,
    n_outputs_per_class: TensorLike,
    W1: TensorLike,
    b1: TensorLike,
    W2: TensorLike,
    b2: TensorLike,
    target: TensorLike | None = None,
) -> Variable:
    """An output's chance is that of its class times its own within the class.

    x is (batch, feature), W1 (feature, class) and W2 (class, feature, output in the class). The
    result is (batch, output). With `target` it is (batch,), and only the targets' classes cost time.
    """
    of_class = softmax(dot(x, W1) + b1)
    if target is None:
        scores = tensordot(x, W2, (1, 1)) + b2
        within = softmax(scores.reshape([-1, n_outputs_per_class])).reshape(
            [batch_size, n_classes, -1]
        )
        return (of_class.dimshuffle(0, 1, "x") * within).flatten(2)[:, :n_outputs]
    classes, members = divmod(as_variable(target).flatten(), n_outputs_per_class)
    within = softmax(batched_dot(x, as_variable(W2)[classes]) + as_variable(b2)[classes])
    rows = arange(batch_size)
    return of_class[rows, classes] * within[rows, members]


def softmax_with_bias(x: TensorLike, b: TensorLike) -> Variable:
    """softmax(x + b)"""
    return softmax(as_variable(x) + b)


def crossentropy_softmax_1hot(x: TensorLike, y_idx: TensorLike) -> list[Variable]:
    """For scores (n, class) and labels (n,): each row's loss, and the softmax."""
    chances = softmax(x)
    return [categorical_crossentropy(chances, y_idx), chances]


def crossentropy_softmax_1hot_with_bias(
    x: TensorLike, b: TensorLike, y_idx: TensorLike
) -> list[Variable]:
    """`crossentropy_softmax_1hot` of x + b."""
    return crossentropy_softmax_1hot(as_variable(x) + b, y_idx)


def crossentropy_softmax_argmax_1hot_with_bias(
    x: TensorLike, b: TensorLike, y_idx: TensorLike
) -> list[Variable]:
    """The loss, the softmax and the likeliest class, in the dtype of the labels."""
    loss, chances = crossentropy_softmax_1hot_with_bias(x, b, y_idx)
    return [loss, chances, cast(chances.argmax(axis=1), as_variable(y_idx).dtype)]


def crossentropy_softmax_max_and_argmax_1hot(x: TensorLike, y_idx: TensorLike) -> list[Variable]:
    """The loss, the softmax, the largest chance and its class."""
    loss, chances = crossentropy_softmax_1hot(x, y_idx)
    return [loss, chances, chances.max(axis=1), chances.argmax(axis=1)]


def crossentropy_softmax_max_and_argmax_1hot_with_bias(
    x: TensorLike, b: TensorLike, y_idx: TensorLike
) -> list[Variable]:
    """`crossentropy_softmax_max_and_argmax_1hot` of x + b."""
    return crossentropy_softmax_max_and_argmax_1hot(as_variable(x) + b, y_idx)


def confusion_matrix(actual: TensorLike, pred: TensorLike) -> list[Variable]:
    """How often each class (a row) was taken for each (a column), and the classes that occur."""
    actual, pred = as_variable(actual), as_variable(pred)
    if actual.ndim != 1 or pred.ndim != 1:
        raise ValueError(f"confusion_matrix takes two vectors, not {actual.type} and {pred.type}")
    classes = Unique()(concatenate([actual, pred]))
    is_actual, is_taken = (cast(eq(y.dimshuffle(0, "x"), classes), "int64") for y in (actual, pred))
    return [dot(is_actual.T, is_taken), classes]


def prepend_scalar_to_each_row(val: TensorLike, mat: TensorLike) -> Variable:
    """The matrix with a first column of `val`: (n, m) -> (n, 1 + m)."""
    mat = as_variable(mat)
    return concatenate([alloc(cast(val, mat.dtype), mat.shape[0], 1), mat], axis=1)


def prepend_0_to_each_row(mat: TensorLike) -> Variable:
    """The matrix with a first column of zeros."""
    return prepend_scalar_to_each_row(0, mat)


def prepend_1_to_each_row(mat: TensorLike) -> Variable:
    """The matrix with a first column of ones."""
    return prepend_scalar_to_each_row(1, mat)
