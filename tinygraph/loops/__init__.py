"""Control flow: `scan` and its kin, and the lazy `ifelse`."""

from tinygraph.compile.function import FINAL_PASSES as _FINAL_PASSES
from tinygraph.loops.branch import enclose_branches as _enclose_branches, ifelse
from tinygraph.loops.loop import merge_loops as _merge_loops
from tinygraph.loops.scanning import OrderedUpdates, foldl, foldr, map, reduce, scan, until

__all__ = ["OrderedUpdates", "foldl", "foldr", "ifelse", "map", "reduce", "scan", "until"]

_FINAL_PASSES.extend([_merge_loops, _enclose_branches])
