"""Theano's path to `scan` and its kin."""

from tinygraph.loops import foldl, foldr, map, reduce, scan, until
from tinygraph.scan_module import scan_utils
from tinygraph.scan_module.checkpoints import scan_checkpoints

__all__ = ["foldl", "foldr", "map", "reduce", "scan", "scan_checkpoints", "scan_utils", "until"]
