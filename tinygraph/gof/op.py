"""Theano's path to `Op` and test values."""

from tinygraph.graph.test_values import get_test_value
from tinygraph.ops.custom import Op

__all__ = ["Op", "get_test_value"]
