"""Theano's path to `as_op`."""

from tinygraph.ops.external import as_op

__all__ = ["as_op"]
