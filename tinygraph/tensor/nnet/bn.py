"""Batch normalisation.

`axes` are those averaged over: "per-activation" (0), "spatial" (all but 1), or a list.
"""

from typing import Any

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.scalar import cast, number, sqrt
from tinygraph.ops.shape import patternbroadcast
from tinygraph.tensor.reductions import checked_axes
from tinygraph.tensor.shapes import addbroadcast

__all__ = ["batch_normalization", "batch_normalization_test", "batch_normalization_train"]


def batch_normalization(
    inputs: TensorLike,
    gamma: TensorLike,
    beta: TensorLike,
    mean: TensorLike,
    std: TensorLike,
    mode: str = "low_mem",
) -> Variable:
    """(inputs - mean) * gamma / std + beta. `mode` only tuned Theano."""
    return (as_variable(inputs) - mean) * (as_variable(gamma) / std) + beta


@composed(3)
def batch_normalization_train(
    inputs: TensorLike,
    gamma: TensorLike,
    beta: TensorLike,
    axes: Any = "per-activation",
    epsilon: float = 1e-4,
    running_average_factor: float = 0.1,
    running_mean: Any = None,
    running_var: Any = None,
) -> tuple[Variable, ...]:
    """The result, the batch's mean and 1 / its deviation.

    If a running mean and variance are given, their new values follow.
    """
    if (running_mean is None) != (running_var is None):
        raise ValueError("running_mean and running_var go together")
    x = as_variable(inputs)
    axes = _averaged(x, axes)
    mean, variance = x.mean(axes), x.var(axes)
    statistics = [mean, 1 / sqrt(variance + number(epsilon, x))]
    if running_mean is not None:
        count, rate = cast(x.size // mean.size, x.dtype), cast(running_average_factor, x.dtype)
        for old, new in [(running_mean, mean), (running_var, variance * count / (count - 1))]:
            statistics.append(
                patternbroadcast(
                    old * (1 - rate) + new.reshape(old.shape) * rate, old.broadcastable
                )
            )
    if as_variable(gamma).ndim == x.ndim:
        statistics[:2] = [_aligned(statistic, x, axes) for statistic in statistics[:2]]
    return batch_normalization_test(x, gamma, beta, mean, variance, axes, epsilon), *statistics


def batch_normalization_test(
    inputs: TensorLike,
    gamma: TensorLike,
    beta: TensorLike,
    mean: TensorLike,
    var: TensorLike,
    axes: Any = "per-activation",
    epsilon: float = 1e-4,
) -> Variable:
    """As in training, but with a given mean and variance."""
    x = as_variable(inputs)
    gamma, beta, mean, var = (
        _aligned(as_variable(one), x, _averaged(x, axes)) for one in (gamma, beta, mean, var)
    )
    return batch_normalization(x, gamma, beta, mean, sqrt(var + number(epsilon, x)))


def _averaged(x: Variable, axes: Any) -> tuple[int, ...]:
    if isinstance(axes, str) and axes not in ("per-activation", "spatial"):
        raise ValueError(f"axes must be per-activation, spatial or a list of axes, not {axes!r}")
    if isinstance(axes, str):
        axes = [0, *range(2, x.ndim)] if axes == "spatial" else 0
    return checked_axes(x, axes)


def _aligned(parameter: Variable, x: Variable, axes: tuple[int, ...]) -> Variable:
    """A parameter may lack the averaged axes, or have them with length 1."""
    if parameter.ndim == x.ndim - len(axes):
        kept = iter(range(parameter.ndim))
        return parameter.dimshuffle(["x" if axis in axes else next(kept) for axis in range(x.ndim)])
    if parameter.ndim != x.ndim:
        raise ValueError(
            f"{parameter} must have {x.ndim - len(axes)} or {x.ndim} dimensions, not {parameter.ndim}"
        )
    return addbroadcast(parameter, *axes)
