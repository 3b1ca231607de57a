"""Theano's path to `Elemwise` and `DimShuffle`."""

from tinygraph.ops.elemwise import Elemwise
from tinygraph.tensor.seldom import DimShuffle

__all__ = ["DimShuffle", "Elemwise"]
