"""Checking a gradient against finite differences, in Theano's manner."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygraph.autodiff.backward import sweep
from tinygraph.compile.function import function
from tinygraph.graph.leaves import constant
from tinygraph.graph.variable import Variable

__all__ = ["GradientError", "numeric_grad", "verify_grad"]

_STEPS = {"float64": 1e-7, "float32": 3e-4, "float16": 0.1}
_TOLERANCES = {"float64": 1e-4, "float32": 1e-2, "float16": 5e-2}


class GradientError(Exception):
    """A gradient differs from its finite differences."""


class numeric_grad:
    """`numeric_grad(f, arrays).gf` is the gradient of the scalar `f(*arrays)` for each array."""

    def __init__(
        self, f: Callable[..., Any], pt: Any, eps: float | None = None, out_type: Any = None
    ) -> None:
        is_one_array = not isinstance(pt, list | tuple)
        point = [np.array(x) for x in ([pt] if is_one_array else pt)]
        step = eps or max(_STEPS[x.dtype.name] for x in point)
        here = f(*[x.copy() for x in point])
        gradients = [np.empty_like(x) for x in point]
        for position, gradient in enumerate(gradients):
            for element in np.ndindex(gradient.shape):
                moved = [x.copy() for x in point]
                moved[position][element] += step
                gradient[element] = (f(*moved) - here) / step
        self.gf: Any = gradients[0] if is_one_array else gradients


def verify_grad(
    fun: Callable[..., Variable],
    pt: Sequence[Any],
    n_tests: int = 2,
    rng: Any = None,
    eps: float | None = None,
    out_type: Any = None,
    abs_tol: float | None = None,
    rel_tol: float | None = None,
    mode: Any = None,
    cast_to_output_type: bool = False,
    no_debug_ref: bool = True,
) -> None:
    """Raise GradientError unless the gradient of `fun` at the arrays `pt` is its slope.

    Each of `n_tests` tests sums the result with random weights. An element is wrong if both its
    absolute and its relative error pass their tolerances.
    """
    point = [np.array(x) for x in pt]
    if any(x.dtype.name not in _STEPS for x in point):
        raise TypeError(f"verify_grad takes arrays of floats, not {[x.dtype.name for x in point]}")
    tolerance = max(_TOLERANCES[x.dtype.name] for x in point)
    abs_tol = tolerance if abs_tol is None else abs_tol
    rel_tol = tolerance if rel_tol is None else rel_tol
    rng = rng or np.random.RandomState(0)

    inputs = [constant(x).type(f"input {position}") for position, x in enumerate(point)]
    output = fun(*inputs)
    if not isinstance(output, Variable):
        raise NotImplementedError("verify_grad takes a function with one result")
    weights = output.type.clone("float64")("weights")
    found = {turn.node: turn.gradient for turn in sweep({output: weights}, inputs)}
    gradients = [x.zeros_like() if found.get(x) is None else found[x] for x in inputs]
    value = function(inputs, output, mode, on_unused_input="ignore")
    slopes = function([*inputs, weights], gradients, mode, on_unused_input="ignore")

    for _ in range(n_tests):
        drawn = np.asarray(rng.uniform(0.5, 1.5, value(*point).shape))
        measured = numeric_grad(lambda *x, drawn=drawn: (value(*x) * drawn).sum(), point, eps).gf
        for position, (claimed, slope) in enumerate(zip(slopes(*point, drawn), measured)):
            _compare(position, claimed, slope, abs_tol, rel_tol)


def _compare(position: int, claimed: Any, measured: Any, abs_tol: float, rel_tol: float) -> None:
    if claimed.shape != measured.shape:
        raise ValueError(
            f"input {position} has the shape {measured.shape}, and its gradient {claimed.shape}"
        )
    error = abs(claimed - measured)
    is_right = (error <= abs_tol) | (error <= rel_tol * (abs(claimed) + abs(measured)))
    for element in np.ndindex(error.shape):
        if not (is_right[element] and np.isfinite(error[element])):
            raise GradientError(
                f"for element {element} of input {position}, the gradient is {claimed[element]}, "
                f"but finite differences give {measured[element]}"
            )
