"""Products with a matrix of blocks, of which each row of a batch uses only a few.

The shapes are W (blocks in, blocks out, size in, size out), h (batch, used in, size in), inputIdx
(batch, used in) and outputIdx (batch, used out).
"""

from collections.abc import Callable

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.index import inc_subtensor
from tinygraph.ops.shape import shape_padleft

__all__ = [
    "SparseBlockGemv", "SparseBlockOuter", "sparse_block_dot", "sparse_block_gemv",
    "sparse_block_outer",
]  # fmt: skip


def _blocks(W: TensorLike, rows: TensorLike, columns: TensorLike) -> Variable:
    """(batch, used in, used out, size in, size out)"""
    rows, columns = as_variable(rows), as_variable(columns)
    return as_variable(W)[rows.dimshuffle(0, 1, "x"), columns.dimshuffle(0, "x", 1)]


def sparse_block_gemv(
    o: TensorLike, W: TensorLike, h: TensorLike, inputIdx: TensorLike, outputIdx: TensorLike
) -> Variable:
    """o, which is (batch, used out, size out), plus the products of h with the blocks named."""
    products = as_variable(h).dimshuffle(0, 1, "x", 2, "x") * _blocks(W, inputIdx, outputIdx)
    return products.sum(axis=(1, 3)) + o


def sparse_block_dot(
    W: TensorLike, h: TensorLike, inputIdx: TensorLike, b: TensorLike, outputIdx: TensorLike
) -> Variable:
    """`sparse_block_gemv`, from the biases b (blocks out, size out). The batch may be left out."""
    if as_variable(h).ndim == 2:
        h, inputIdx, outputIdx = map(shape_padleft, (h, inputIdx, outputIdx))
    return sparse_block_gemv(as_variable(b)[outputIdx], W, h, inputIdx, outputIdx)


def sparse_block_outer(
    o: TensorLike,
    x: TensorLike,
    y: TensorLike,
    xIdx: TensorLike,
    yIdx: TensorLike,
    alpha: TensorLike = 1,
) -> Variable:
    """o, which is shaped like W, with alpha times the outer products added to the blocks named."""
    left = as_variable(x).dimshuffle(0, 1, "x", 2, "x")
    right = as_variable(y).dimshuffle(0, "x", 1, "x", 2)
    return inc_subtensor(_blocks(o, xIdx, yIdx), left * right * alpha)


def SparseBlockGemv(inplace: bool = False) -> Callable[..., Variable]:
    """`SparseBlockGemv()` is `sparse_block_gemv`."""
    return sparse_block_gemv


def SparseBlockOuter(inplace: bool = False) -> Callable[..., Variable]:
    """`SparseBlockOuter()` is `sparse_block_outer`."""
    return sparse_block_outer
