"""`T.fft`: Fourier transforms of real signals, over all axes but the first. NumPy computes them.

A tensor cannot hold complex numbers, so a spectrum has a last axis of two: the real part and the
imaginary part.
"""

import numpy as np

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.elemwise import floating
from tinygraph.ops.external import host_call
from tinygraph.ops.scalar import cast, gt, lt, sqrt, switch
from tinygraph.ops.shape import lengths, stack
from tinygraph.tensor.shapes import arange

__all__ = ["irfft", "irfft_op", "rfft", "rfft_op"]


def rfft(inp: TensorLike, norm: str | None = None) -> Variable:
    """The spectrum: (batch, ..., n) -> (batch, ..., n // 2 + 1, 2).

    With `norm="ortho"` it is divided by the root of the number of points.
    """
    _check(norm)
    signal = as_variable(inp)
    spectrum = rfft_op(signal)
    if norm != "ortho":
        return spectrum
    return spectrum / sqrt(cast(signal.shape[1:].prod(), spectrum.dtype))


def irfft(inp: TensorLike, norm: str | None = None, is_odd: bool = False) -> Variable:
    """The inverse of `rfft`: (batch, ..., m, 2) -> (batch, ..., 2 * (m - 1) + is_odd).

    With `norm="no_norm"` it is not divided by the number of points.
    """
    _check(norm)
    if is_odd not in (True, False):
        raise ValueError(f"is_odd must be True or False, not {is_odd!r}")
    spectrum = as_variable(inp)
    signal = irfft_op(spectrum, _signal_shape(spectrum, is_odd))
    points = cast(signal.shape[1:].prod(), signal.dtype)
    return signal if norm == "no_norm" else signal / (sqrt(points) if norm else points)


def rfft_op(a: TensorLike, s: TensorLike | None = None) -> Variable:
    """`rfft` of signals that have the shape `s`."""
    a = as_variable(a)
    if a.ndim < 2:
        raise TypeError(f"rfft takes a batch of signals, but {a} is {a.type}")
    kind = TensorType(floating(a.dtype)[1], [False] * (a.ndim + 1))
    return host_call("rfft", _forward, [a, a.shape[1:] if s is None else s], [kind], _for_signal)[0]


def irfft_op(a: TensorLike, s: TensorLike | None = None) -> Variable:
    """`irfft` to signals of the shape `s`, not divided by the number of points."""
    a = as_variable(a)
    if a.ndim < 3:
        raise TypeError(
            f"irfft takes a batch of spectra with a last axis of 2, but {a} is {a.type}"
        )
    kind = TensorType(floating(a.dtype)[1], [False] * (a.ndim - 1))
    shape = _signal_shape(a, False) if s is None else s
    return host_call("irfft", _backward, [a, shape], [kind], _for_spectrum)[0]


def _check(norm: str | None) -> None:
    if norm not in (None, "ortho", "no_norm"):
        raise ValueError(f"norm must be None, 'ortho' or 'no_norm', not {norm!r}")


def _signal_shape(spectrum: Variable, is_odd: bool) -> Variable:
    if spectrum.ndim < 3:
        raise TypeError(f"irfft takes at least 3 dimensions, but {spectrum} is {spectrum.type}")
    *others, last = lengths(spectrum)[1:-1]
    return stack([*others, 2 * (last - 1) + int(is_odd)])


def _forward(signal: np.ndarray, shape: np.ndarray) -> np.ndarray:
    spectrum = np.fft.rfftn(signal.astype("float64"), shape.tolist(), range(-len(shape), 0))
    return np.stack([spectrum.real, spectrum.imag], axis=-1)


def _backward(parts: np.ndarray, shape: np.ndarray) -> np.ndarray:
    spectrum = parts[..., 0].astype("float64") + 1j * parts[..., 1]
    return np.fft.irfftn(spectrum, shape.tolist(), range(-len(shape), 0), norm="forward")


def _copies(shape: Variable, dtype: str) -> Variable:
    """How often each frequency occurs in the whole spectrum, of which rfft keeps one half."""
    frequency = arange(shape[-1] // 2 + 1)
    has_mirror_image = gt(frequency, 0) & lt(2 * frequency, shape[-1])
    return cast(switch(has_mirror_image, 2, 1), dtype).dimshuffle(0, "x")


def _for_signal(g: list[Variable], y: list[Variable], a: Variable, shape: Variable) -> list:
    return [irfft_op(g[0] / _copies(shape, g[0].dtype), shape), None]


def _for_spectrum(g: list[Variable], y: list[Variable], a: Variable, shape: Variable) -> list:
    return [rfft_op(g[0], shape) * _copies(shape, g[0].dtype), None]
