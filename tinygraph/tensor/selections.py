"""Functions that pick, order or repeat elements.

They are all written as indexing or broadcasting, so they need no gradient rules of their own.
"""

from functools import partial
from itertools import accumulate, pairwise
from typing import Any

from numpy.typing import DTypeLike

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.variable import Constant, TensorLike, Variable
from tinygraph.ops.checks import require
from tinygraph.ops.index import set_subtensor
from tinygraph.ops.integers import ArgSort, Nonzero, RepeatedRange
from tinygraph.ops.moving_axis import along_symbolic_axis, is_symbolic
from tinygraph.ops.scalar import cast, eq, ge, le, maximum, minimum, switch
from tinygraph.ops.shape import concatenate, lengths, normal_axis, patternbroadcast, shape_padleft
from tinygraph.tensor.shapes import alloc, arange, sizes_of, specify_shape, zeros


def _along(x: TensorLike, axis: int | None) -> tuple[Variable, int]:
    """The tensor, and the axis counted from 0. An axis of None stands for the flattened tensor."""
    x = as_variable(x)
    if axis is None:
        return x.flatten(), 0
    return x, normal_axis(axis, x.ndim)


def _indexed(x: Variable, axis: int, index: Variable | slice) -> Variable:
    """`x[:, :, index]`, with a colon for each earlier axis."""
    colons = (slice(None),) * axis
    return x[(*colons, index)]


def take(
    a: TensorLike, indices: TensorLike, axis: int | None = None, mode: str = "raise"
) -> Variable:
    """The elements at `indices` along `axis`: along axis 1, (n, m) and (k,) -> (n, k).

    With no axis, a is flattened first. `mode` says what an index out of range does: "raise",
    "wrap" around, or "clip" to the nearest end.
    """
    a, axis = _along(a, axis)
    indices = as_variable(indices)
    if mode == "wrap":
        indices = indices % a.shape[axis]
    elif mode == "clip":
        indices = indices.clip(0, a.shape[axis] - 1)
    elif mode != "raise":
        raise ValueError(f"mode must be raise, wrap or clip, not {mode!r}")
    return _indexed(a, axis, indices)


def argsort(
    a: TensorLike, axis: int | None = -1, kind: str = "quicksort", order: None = None
) -> Variable:
    """The positions that would sort a along `axis`. `kind` and `order` change nothing."""
    if is_symbolic(axis):
        return along_symbolic_axis(ArgSort(1), [as_variable(a)], axis)
    a, axis = _along(a, axis)
    return ArgSort(axis)(a)


@composed(1)
def sort(
    a: TensorLike, axis: int | None = -1, kind: str = "quicksort", order: None = None
) -> Variable:
    """The elements in rising order along `axis`. `kind` and `order` change nothing.

    >>> T.sort([[3, 1], [0, 2]]).eval().tolist()
    [[1, 3], [0, 2]]
    """
    if is_symbolic(axis):
        return along_symbolic_axis(partial(sort, axis=1), [as_variable(a)], axis)
    a, axis = _along(a, axis)
    # Along every other axis an element stays where it is, so its index there is 0, 1, 2, ...
    key = []
    for this_axis, size in enumerate(lengths(a)):
        pattern: list[int | str] = ["x"] * a.ndim
        pattern[this_axis] = 0
        key.append(arange(size).dimshuffle(pattern))
    key[axis] = argsort(a, axis)
    return patternbroadcast(a[tuple(key)], a.broadcastable)


def nonzero(a: TensorLike, return_matrix: bool = False) -> Any:
    """Where the elements are not zero: a tuple with a vector of positions for each axis.

    With `return_matrix` the result is one variable, of shape (a.ndim, count).
    """
    a = as_variable(a)
    positions = Nonzero()(a)
    if return_matrix:
        return positions
    return tuple(positions[axis] for axis in range(a.ndim))


def flatnonzero(a: TensorLike) -> Variable:
    """A vector of the positions, in the flattened tensor, of the elements that are not zero."""
    return nonzero(as_variable(a).flatten())[0]


def nonzero_values(a: TensorLike) -> Variable:
    """A vector of the elements that are not zero."""
    return as_variable(a).flatten()[flatnonzero(a)]


def split(x: TensorLike, splits_size: TensorLike, n_splits: int, axis: int = 0) -> Any:
    """A list of `n_splits` consecutive parts, whose lengths `splits_size` add up to the axis.

    As in Theano, a single part is returned without a list.

    >>> [part.eval().tolist() for part in T.split([1, 2, 3], [2, 1], 2)]
    [[1, 2], [3]]
    """
    sizes = [_not_negative(size) for size in sizes_of(splits_size, n_splits)]
    if len(sizes) != n_splits:
        raise ValueError(f"expected {n_splits} lengths, got {len(sizes)}")
    if is_symbolic(axis):
        takers = [partial(_part, sizes, position) for position in range(n_splits)]
        parts = [along_symbolic_axis(taker, [as_variable(x)], axis) for taker in takers]
        return parts[0] if n_splits == 1 else parts
    x, axis = _along(x, axis)
    start: Variable = constant(0, dtype="int64")
    ends = list(accumulate(sizes, initial=start))
    # A slice past the end is no error, so wrong lengths must be caught by checking the shape.
    expected_shape = lengths(x)
    expected_shape[axis] = ends[-1]
    x = specify_shape(x, expected_shape)
    parts = [_indexed(x, axis, slice(start, stop)) for start, stop in pairwise(ends)]
    return parts[0] if n_splits == 1 else parts


def _part(sizes: list[Variable], position: int, x: Variable) -> Variable:
    parts = split(x, sizes, len(sizes), axis=1)
    return parts if len(sizes) == 1 else parts[position]


def _not_negative(size: Variable) -> Variable:
    if isinstance(size, Constant) and size.data >= 0:
        return size
    return require(size, ge(size, 0), "the length of a part cannot be negative")


def _repetitions(reps: TensorLike, ndim: int | None) -> list[Variable]:
    """The counts for `tile`. A symbolic vector may be shorter than `ndim`, and is padded with 1."""
    if ndim is not None and isinstance(reps, Variable) and reps.ndim == 1:
        checked = require(reps, le(reps.shape[0], ndim), f"reps has more than {ndim} entries")
        padded = concatenate([[1] * ndim, checked])
        return [padded[axis] for axis in range(-ndim, 0)]
    counts = sizes_of(reps)
    if ndim is not None and len(counts) > ndim:
        raise ValueError(f"reps has {len(counts)} entries, which is more than ndim={ndim}")
    return counts


def repeat(x: TensorLike, repeats: TensorLike, axis: int | None = None) -> Variable:
    """Each element `repeats` times along `axis`. A vector gives each position its own count.

    >>> T.repeat([1, 2], 2).eval()
    array([1, 1, 2, 2])
    """
    x, axis = _along(x, axis)
    repeats = as_variable(repeats)
    if repeats.ndim:
        return take(x, RepeatedRange()(x.shape[axis], repeats), axis)
    # Broadcast along a new axis just after `axis`, and then merge the two.
    sizes = lengths(x)
    before, size, after = sizes[:axis], sizes[axis], sizes[axis + 1 :]
    spaced = x.dimshuffle(*range(axis + 1), "x", *range(axis + 1, x.ndim))
    copies = alloc(spaced, *before, size, repeats, *after)
    return copies.reshape([*before, size * repeats, *after])


def tile(x: TensorLike, reps: TensorLike, ndim: int | None = None) -> Variable:
    """The whole of x, `reps[i]` times along axis i: (n, m) and reps (a, b) -> (a * n, b * m).

    `ndim` is the rank of the result. It is needed if `reps` is a symbolic vector.

    >>> T.tile([1, 2], 2).eval()
    array([1, 2, 1, 2])
    """
    x = as_variable(x)
    if ndim is not None and ndim < x.ndim:
        raise ValueError(f"ndim is {ndim}, but {x} has {x.ndim} dimensions")
    counts = _repetitions(reps, ndim)
    rank = max(x.ndim, len(counts), ndim or 0)
    x = shape_padleft(x, rank - x.ndim)
    counts = [as_variable(1)] * (rank - len(counts)) + counts

    # Broadcast along a new axis just before each old one, and then merge each pair.
    pattern: list[int | str] = []
    paired_sizes, merged_sizes = [], []
    for axis, (count, size) in enumerate(zip(counts, lengths(x))):
        pattern += ["x", axis]
        paired_sizes += [count, size]
        merged_sizes.append(count * size)
    return alloc(x.dimshuffle(pattern), *paired_sizes).reshape(merged_sizes)


def roll(x: TensorLike, shift: TensorLike, axis: int | None = None) -> Variable:
    """The elements moved `shift` places along `axis`. Those that leave one end enter the other."""
    source, along = _along(x, axis)
    rolled = take(source, arange(source.shape[along]) - shift, along, mode="wrap")
    if axis is None:  # it was flattened
        return rolled.reshape(lengths(as_variable(x)))
    return rolled


def _offsets(rows: TensorLike, columns: TensorLike | None) -> Variable:
    """How far each element of a matrix lies above the diagonal."""
    columns = rows if columns is None else columns
    return arange(columns) - arange(rows)[:, None]


@composed(0)
def eye(
    n: TensorLike, m: TensorLike | None = None, k: TensorLike = 0, dtype: DTypeLike | None = None
) -> Variable:
    """An (n, m) matrix of zeros, with ones on the diagonal `k` places above the main one."""
    return cast(eq(_offsets(n, m), k), dtype or "floatX")


def identity_like(x: Variable) -> Variable:
    """An identity matrix with the shape and the dtype of x."""
    return eye(x.shape[0], x.shape[1], dtype=x.dtype)


def tri(
    N: TensorLike, M: TensorLike | None = None, k: TensorLike = 0, dtype: DTypeLike | None = None
) -> Variable:
    """An (N, M) matrix with ones on and below diagonal `k`, and zeros above it."""
    return cast(le(_offsets(N, M), k), dtype or "floatX")


def tril(m: TensorLike, k: TensorLike = 0) -> Variable:
    """The lower triangle: m with zeros above diagonal `k`."""
    m = as_variable(m)
    return switch(le(_offsets(m.shape[-2], m.shape[-1]), k), m, m.zeros_like())


def triu(m: TensorLike, k: TensorLike = 0) -> Variable:
    """The upper triangle: m with zeros below diagonal `k`."""
    m = as_variable(m)
    return switch(ge(_offsets(m.shape[-2], m.shape[-1]), k), m, m.zeros_like())


@composed(1)
def diagonal(a: TensorLike, offset: TensorLike = 0, axis1: int = 0, axis2: int = 1) -> Variable:
    """The diagonal `offset` places above the main one: (n, n) -> (n - abs(offset),).

    Of a larger tensor, the two axes are removed and the diagonal becomes the last axis.
    """
    a = as_variable(a)
    pair = [normal_axis(axis1, a.ndim), normal_axis(axis2, a.ndim)]
    others = [axis for axis in range(a.ndim) if axis not in pair]
    a = a.dimshuffle(others + pair)
    first_row = maximum(-offset, 0)  # type: ignore[operator]
    first_column = maximum(offset, 0)
    places = arange(minimum(a.shape[-2] - first_row, a.shape[-1] - first_column))
    return a[..., first_row + places, first_column + places]


@composed(1)
def diag(v: TensorLike, k: int = 0) -> Variable:
    """Diagonal `k` of a matrix, or the matrix that has the vector v there and zeros elsewhere.

    >>> T.diag([1, 2]).eval().tolist()
    [[1, 0], [0, 2]]
    """
    v = as_variable(v)
    if v.ndim != 1:
        return diagonal(v, k)
    places = arange(v.shape[0])
    size = v.shape[0] + abs(k)
    rows, columns = places + max(-k, 0), places + max(k, 0)
    return set_subtensor(zeros((size, size), v.dtype)[rows, columns], v)
