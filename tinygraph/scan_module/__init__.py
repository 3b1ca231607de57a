"""Theano's path to `scan` and its kin."""

from tinygraph.loops import foldl, foldr, map, reduce, scan, until
from tinygraph.scan_module import scan_utils

__all__ = ["foldl", "foldr", "map", "reduce", "scan", "scan_utils", "until"]
