"""What a derivation knows about each composed function. To teach it another, add a record here.

    "outer": Composed(gradient=rules.outer, tangent=rules.by_linearity, scales_with=(0, 1))

A function that has `@composed` and no record still prints by its name, and the sweep over its own
ops makes its rule.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tinygraph.autodiff import forward
from tinygraph.explain.composed import layouts, rules
from tinygraph.graph.op import Op
from tinygraph.graph.variable import Variable
from tinygraph.ops.nnet import softmax
from tinygraph.ops.scalar import sigmoid
from tinygraph.printing.notation import ATOM, MODULO, POWER, Layout


class FromLogits(NamedTuple):
    """A loss of `activation(a)` is the call `name(a, truth)`, with these names of `operands`."""

    activation: Op
    name: str
    operands: tuple[str, str]


@dataclass(frozen=True)
class Composed:
    """One function's record. Operands are counted from 0."""

    # Its rules
    gradient: Callable[..., rules.Gradients] | None = None
    tangent: Callable[[Variable, rules.Tangents], Variable | None] = forward.transposed_rule
    rule_holds: Callable[..., bool] | None = None  # at the operands' values, if not at all values
    notes: Mapping[int, str] = field(default_factory=dict)  # on the rule, by operand
    reads_gradient_twice: bool = False  # so that gradient is worth a name

    # Whether a call stays one node
    can_unfold: bool = True  # false if its ops only lay it out in memory, or hand it to NumPy
    is_stable: bool = False  # it is a stable form itself
    from_logits: FromLogits | None = None

    # What tidying may use
    scales_with: tuple[int, ...] = ()  # f(c*x) = c*f(x) for these operands
    keeps_uniform: bool = False  # if all elements of x are c, so are those of f(x)
    ignores_transpose: bool = False  # f(A.T) = f(A)
    of_square_matrix: bool = False
    reads_only_shape: bool = False
    in_full: Callable[..., Variable] | None = None  # the formula that results show in its place

    # How it is written
    latex: tuple[str, int] | None = None  # a textbook's sign, and how tightly that binds
    latex_transposed: str | None = None
    unwritten: tuple[str, ...] = ()  # the operands that are left out
    layout: Callable[[Variable], Layout | None] | None = None  # if not as a call by its name
    numpy: str | None = None  # the function that it hands its operand to

    @property
    def is_elementwise(self) -> bool:
        return self.tangent is rules.by_slope


def _is_far_from_singular(matrix: np.ndarray) -> bool:
    """Near a singular matrix the inverse is huge, and the terms of a second derivative cancel."""
    rows, columns = matrix.shape
    if rows != columns or not matrix.size or not np.isfinite(matrix).all():
        return True  # no other rule would do better
    precision = np.finfo(np.result_type(matrix, "float32")).eps
    worst = precision**-0.25  # with this condition number, a quarter of the digits are lost
    return bool(np.linalg.cond(matrix.astype("float64")) < worst)


_ELEMENTWISE = Composed(tangent=rules.by_slope)
_LINEAR = Composed(tangent=rules.by_linearity)
_CONVOLUTION = Composed(rules.convolution, rules.by_linearity, can_unfold=False)

TABLE: dict[str, Composed] = {
    # Element by element
    "relu": Composed(
        rules.relu, rules.by_slope, notes={0: "step is 1 above 0, 0 below, and 1/2 at 0"}
    ),
    "step": Composed(rules.no_gradient, rules.by_slope),
    "elu": _ELEMENTWISE,
    "selu": _ELEMENTWISE,
    "hard_sigmoid": _ELEMENTWISE,
    "softsign": _ELEMENTWISE,
    "clip": _ELEMENTWISE,
    # Of a vector
    "softmax": Composed(rules.softmax, can_unfold=False, reads_gradient_twice=True),
    "logsoftmax": Composed(rules.logsoftmax, can_unfold=False),
    # Losses
    "binary_crossentropy": Composed(
        rules.binary_crossentropy,
        rules.by_slope,
        from_logits=FromLogits(sigmoid, "sigmoid_binary_crossentropy", ("output", "target")),
    ),
    "sigmoid_binary_crossentropy": Composed(
        rules.sigmoid_binary_crossentropy, rules.by_slope, is_stable=True
    ),
    "categorical_crossentropy": Composed(
        rules.categorical_crossentropy,
        from_logits=FromLogits(softmax, "softmax_crossentropy", ("logits", "truth")),
    ),
    "softmax_crossentropy": Composed(rules.softmax_crossentropy, is_stable=True),
    "onehot": Composed(rules.no_gradient, unwritten=("like",)),
    # Statistics
    "mean": Composed(rules.mean, rules.by_linearity, scales_with=(0,), keeps_uniform=True),
    "var": Composed(rules.var),
    "std": Composed(rules.std),
    "norm": Composed(rules.norm),
    "batch_normalization_train": Composed(rules.batch_normalization, reads_gradient_twice=True),
    "normalise": Composed(
        rules.normalise, reads_gradient_twice=True, in_full=rules.normalise_in_full
    ),
    # Shapes
    "flatten": Composed(rules.flatten, rules.by_linearity, scales_with=(0,), keeps_uniform=True),
    "reshape_like": Composed(
        rules.reshape_like, scales_with=(0,), keeps_uniform=True, layout=layouts.reshape_like
    ),
    "diag": Composed(rules.diag, rules.by_linearity, scales_with=(0,)),
    "diagonal": _LINEAR,
    "eye": Composed(rules.no_gradient, layout=layouts.eye),
    "identity_like": Composed(rules.no_gradient, reads_only_shape=True, latex=("I", ATOM)),
    # Matrices
    "trace": Composed(
        rules.trace,
        rules.by_linearity,
        scales_with=(0,),
        ignores_transpose=True,
        of_square_matrix=True,
        latex=(r"\mathrm{{tr}}({0})", ATOM),
    ),
    "det": Composed(
        rules.det,
        rule_holds=_is_far_from_singular,
        can_unfold=False,
        ignores_transpose=True,
        of_square_matrix=True,
        latex=(r"\det({0})", ATOM),
        numpy="np.linalg.det",
    ),
    "matrix_inverse": Composed(
        rules.inverse,
        can_unfold=False,
        of_square_matrix=True,
        latex=("{0:6}^{{-1}}", POWER),
        latex_transposed=r"{0:6}^{{-\top}}",
        numpy="np.linalg.inv",
    ),
    "outer": Composed(
        rules.outer, rules.by_linearity, scales_with=(0, 1), latex=(r"{0:5}\,{1:6}^\top", MODULO)
    ),
    "tensordot": Composed(
        rules.tensordot, rules.by_linearity, scales_with=(0, 1), layout=layouts.tensordot
    ),
    "batched_dot": _LINEAR,
    # Convolution
    "conv2d": replace(
        _CONVOLUTION,
        notes={
            0: "conv_transpose sends each gradient back through its filter to the pixels",
            1: "correlate(x, g)[f, c, i, j] sums x[b, c, r + i, s + j]*g[b, f, r, s] over b, r, s",
        },
        scales_with=(0, 1),
        latex=(r"{0:5} \ast {1:5}", MODULO),
    ),
    "conv3d": _CONVOLUTION,
    "correlate": Composed(
        can_unfold=False, scales_with=(0, 1), latex=(r"{0:5} \star {1:5}", MODULO)
    ),
    "conv_transpose": Composed(can_unfold=False, scales_with=(0, 1)),
    "flip": Composed(rules.flip, rules.by_linearity, can_unfold=False, scales_with=(0,)),
    # Pooling
    "pool_2d": Composed(
        rules.pooling(2),
        rules.tangent_of_pooling,
        notes={0: "unpool sends each gradient back to its window; in max pooling, to the maximum"},
        can_unfold=False,
    ),
    "pool_3d": Composed(rules.pooling(3), rules.tangent_of_pooling, can_unfold=False),
    "unpool": Composed(rules.unpool, can_unfold=False, scales_with=(0,)),
    "at_maxima": Composed(rules.at_maxima, can_unfold=False, scales_with=(0,)),
}

PLAIN = Composed()  # for a function without a record, and for a node that is no call
