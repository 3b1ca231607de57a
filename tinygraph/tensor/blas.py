"""Theano's path to `batched_dot`."""

from tinygraph.tensor.products import batched_dot

__all__ = ["batched_dot"]
