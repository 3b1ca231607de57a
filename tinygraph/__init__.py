"""Symbolic graphs with Theano's ideas, names and numbers.

>>> import tinygraph, tinygraph.tensor as T
>>> x = T.dscalar("x")
>>> slope = tinygraph.function([x], T.grad(x**2, x))
>>> slope(3)
array(6.)
"""

import os as _os
import sys as _sys
from typing import TYPE_CHECKING

from tinygraph.autodiff.grad import grad
from tinygraph.compile.arguments import In, Out, Param
from tinygraph.compile.assemble import MissingInputError, UnusedInputError
from tinygraph.compile.function import function
from tinygraph.compile.modes import Mode, ProfileStats
from tinygraph.configuration import change_flags, config
from tinygraph.graph.leaves import shared
from tinygraph.graph.variable import Apply, Constant, SharedVariable, Variable
from tinygraph.namespaces import TableFinder, imports_on_first_use

__version__ = "0.2.0"

__all__ = [
    # Variables and ops
    "Apply", "Constant", "Op", "OpFromGraph", "SharedVariable", "Variable", "as_op", "clone", "dot",
    "get_scalar_constant_value", "pp", "pprint", "shared",
    # Functions
    "In", "MissingInputError", "Mode", "Out", "Param", "ProfileStats", "UnusedInputError",
    "function",
    # Gradients
    "Lop", "Rop", "grad", "sparse_grad", "subgraph_grad",
    # Loops
    "OrderedUpdates", "foldl", "foldr", "map", "reduce", "scan", "scan_checkpoints",
    # Settings
    "change_flags", "config",
    # Modules
    "compat", "compile", "explain", "gradient", "ifelse", "printing", "sandbox", "tensor",
]  # fmt: skip

# These are imported when first used.
if TYPE_CHECKING:
    import tinygraph.gof as gof
    import tinygraph.ifelse as ifelse
    import tinygraph.sandbox as sandbox
    import tinygraph.scan_module as scan_module
    from tinygraph import compat, compile, explain, gradient, printing, sparse, tensor
    from tinygraph.compat.api.array_utils import asarray as _asarray
    from tinygraph.compat.api.custom_ops import TheanoOp as Op
    from tinygraph.compat.api.op_from_graph import OpFromGraph
    from tinygraph.compat.api.profile_mode import ProfileMode
    from tinygraph.compat.api.scan_checkpoints import scan_checkpoints
    from tinygraph.compat.removed import load_ipython_extension
    from tinygraph.compile.cloning import clone
    from tinygraph.gradient import Lop, Rop, subgraph_grad
    from tinygraph.loops import OrderedUpdates, foldl, foldr, map, reduce, scan
    from tinygraph.ops.external import as_op
    from tinygraph.printing import pp, pprint
    from tinygraph.tensor.products import dot
    from tinygraph.tensor.seldom import get_scalar_constant_value, sparse_grad
else:
    __getattr__, __dir__ = imports_on_first_use(__name__)

# Theano's paths, such as tinygraph.sandbox.rng_mrg, are rows of a table.
_sys.meta_path.insert(0, TableFinder())

# In a checkout, models/ and scripts/ lie beside this package. Once installed they lie inside it.
if not _os.path.isdir(_os.path.join(__path__[0], "models")):
    __path__.append(_os.path.dirname(__path__[0]))
