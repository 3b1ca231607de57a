"""Control flow: `scan` and its kin, and the lazy `ifelse`."""

from tinygraph.loops.branch import ifelse
from tinygraph.loops.scanning import OrderedUpdates, foldl, foldr, map, reduce, scan, until

__all__ = ["OrderedUpdates", "foldl", "foldr", "ifelse", "map", "reduce", "scan", "until"]
