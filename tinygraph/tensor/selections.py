"""Functions that pick, order or repeat elements. They are all indexing, so their gradients come free."""

from itertools import accumulate, pairwise
from typing import Any

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.variable import Variable
from tinygraph.ops.index import set_subtensor
from tinygraph.ops.integers import ArgSort, Nonzero, RepeatedRange
from tinygraph.ops.scalar import cast, eq, maximum, minimum, switch
from tinygraph.ops.shape import lengths, normal_axis, patternbroadcast, shape_padleft
from tinygraph.tensor.shapes import alloc, arange, sizes_of, specify_shape, zeros


def _along(x: Any, axis: Any) -> tuple[Variable, int]:
    """An axis of None stands for the flattened tensor."""
    x = as_variable(x)
    return (x.flatten(), 0) if axis is None else (x, normal_axis(axis, x.ndim))


def take(a: Any, indices: Any, axis: Any = None, mode: str = "raise") -> Variable:
    (a, axis), indices = _along(a, axis), as_variable(indices)
    if mode == "wrap":
        indices = indices % a.shape[axis]
    elif mode == "clip":
        indices = indices.clip(0, a.shape[axis] - 1)
    elif mode != "raise":
        raise ValueError(f"mode must be raise, wrap or clip, not {mode!r}")
    return a[(slice(None),) * axis + (indices,)]


def argsort(a: Any, axis: Any = -1, kind: str = "quicksort", order: None = None) -> Variable:
    a, axis = _along(a, axis)
    return ArgSort(axis)(a)


@composed(1)
def sort(a: Any, axis: Any = -1, kind: str = "quicksort", order: None = None) -> Variable:
    a, axis = _along(a, axis)
    key = [
        arange(size).dimshuffle([0 if other == one else "x" for other in range(a.ndim)])
        for one, size in enumerate(lengths(a))
    ]
    key[axis] = argsort(a, axis)
    return patternbroadcast(a[tuple(key)], a.broadcastable)


def nonzero(a: Any, return_matrix: bool = False) -> Any:
    positions = Nonzero()(a)
    return (
        positions
        if return_matrix
        else tuple(positions[axis] for axis in range(as_variable(a).ndim))
    )


def flatnonzero(a: Any) -> Variable:
    return nonzero(as_variable(a).flatten())[0]


def nonzero_values(a: Any) -> Variable:
    return as_variable(a).flatten()[flatnonzero(a)]


def split(x: Any, splits_size: Any, n_splits: int, axis: Any = 0) -> Any:
    """Consecutive parts of these lengths, which must add up to the axis."""
    (x, axis), sizes = _along(x, axis), sizes_of(splits_size, n_splits)
    if len(sizes) != n_splits:
        raise ValueError(f"expected {n_splits} lengths, got {len(sizes)}")
    ends = list(accumulate(sizes, initial=constant(0, dtype="int64")))
    x = specify_shape(x, [ends[-1] if one == axis else size for one, size in enumerate(lengths(x))])
    parts = [x[(slice(None),) * axis + (slice(start, stop),)] for start, stop in pairwise(ends)]
    return parts[0] if n_splits == 1 else parts


def repeat(x: Any, repeats: Any, axis: Any = None) -> Variable:
    (x, axis), repeats = _along(x, axis), as_variable(repeats)
    if repeats.ndim:
        return take(x, RepeatedRange()(x.shape[axis], repeats), axis)
    sizes, after = lengths(x), axis + 1
    copies = alloc(
        x.dimshuffle(*range(after), "x", *range(after, x.ndim)),
        *sizes[:after],
        repeats,
        *sizes[after:],
    )
    return copies.reshape([*sizes[:axis], sizes[axis] * repeats, *sizes[after:]])


def tile(x: Any, reps: Any, ndim: int | None = None) -> Variable:
    x, counts = as_variable(x), sizes_of(reps, ndim)
    x = shape_padleft(x, max(0, max(len(counts), ndim or 0) - x.ndim))
    pairs = list(zip([as_variable(1)] * (x.ndim - len(counts)) + counts, lengths(x)))
    spaced = x.dimshuffle([entry for axis in range(x.ndim) for entry in ("x", axis)])
    return alloc(spaced, *[size for pair in pairs for size in pair]).reshape(
        [count * size for count, size in pairs]
    )


def roll(x: Any, shift: Any, axis: Any = None) -> Variable:
    flat, along = _along(x, axis)
    rolled = take(flat, arange(flat.shape[along]) - shift, along, mode="wrap")
    return rolled.reshape(lengths(as_variable(x))) if axis is None else rolled


def _offsets(rows: Any, columns: Any) -> Variable:
    """How far each element of a matrix lies above the diagonal."""
    return arange(rows if columns is None else columns) - arange(rows)[:, None]


@composed(0)
def eye(n: Any, m: Any = None, k: Any = 0, dtype: Any = None) -> Variable:
    return cast(eq(_offsets(n, m), k), dtype or "floatX")


def identity_like(x: Variable) -> Variable:
    return eye(x.shape[0], x.shape[1], dtype=x.dtype)


def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Variable:
    return cast(_offsets(N, M) <= k, dtype or "floatX")


def tril(m: Any, k: Any = 0) -> Variable:
    m = as_variable(m)
    return switch(_offsets(m.shape[-2], m.shape[-1]) <= k, m, m.zeros_like())


def triu(m: Any, k: Any = 0) -> Variable:
    m = as_variable(m)
    return switch(_offsets(m.shape[-2], m.shape[-1]) >= k, m, m.zeros_like())


@composed(1)
def diagonal(a: Any, offset: Any = 0, axis1: int = 0, axis2: int = 1) -> Variable:
    a = as_variable(a)
    pair = [normal_axis(axis1, a.ndim), normal_axis(axis2, a.ndim)]
    a = a.dimshuffle([axis for axis in range(a.ndim) if axis not in pair] + pair)
    row, column = maximum(-offset, 0), maximum(offset, 0)
    steps = arange(minimum(a.shape[-2] - row, a.shape[-1] - column))
    return a[..., row + steps, column + steps]


@composed(1)
def diag(v: Any, k: int = 0) -> Variable:
    """The diagonal of a matrix, or a matrix with this diagonal."""
    v = as_variable(v)
    if v.ndim != 1:
        return diagonal(v, k)
    steps, size = arange(v.shape[0]), v.shape[0] + abs(k)
    return set_subtensor(zeros((size, size), v.dtype)[steps + max(-k, 0), steps + max(k, 0)], v)
