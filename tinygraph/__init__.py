"""Symbolic graphs with Theano's ideas, names and numbers.

>>> import tinygraph, tinygraph.tensor as T
>>> x = T.dscalar("x")
>>> slope = tinygraph.function([x], T.grad(x**2, x))
>>> slope(3)
array(6.)
"""

import os as _os
from typing import TYPE_CHECKING

from tinygraph import compile, gradient, ifelse, printing, tensor
from tinygraph.compile.arguments import In, Out, Param
from tinygraph.compile.assemble import MissingInputError, UnusedInputError
from tinygraph.compile.function import function
from tinygraph.compile.modes import Mode, ProfileStats
from tinygraph.compile.cloning import clone
from tinygraph.configuration import change_flags, config
from tinygraph.gradient import Lop, Rop, grad, subgraph_grad
from tinygraph.graph.leaves import shared
from tinygraph.graph.variable import Apply, Constant, SharedVariable, Variable
from tinygraph.loops import OrderedUpdates, foldl, foldr, map, reduce, scan
from tinygraph.namespaces import on_first_use
from tinygraph.ops.custom import Op
from tinygraph.ops.external import as_op
from tinygraph.printing import pp, pprint
from tinygraph.tensor import dot

__version__ = "0.1.0"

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

# Few programs need these, so they are imported when first used.
if TYPE_CHECKING:
    from tinygraph import (
        compat,
        configparser,
        explain,
        gof,
        gpuarray,
        misc,
        sandbox,
        scalar,
        scan_module,
        sparse,
        updates,
    )
    from tinygraph.compat.removed import load_ipython_extension
    from tinygraph.compile.builders import OpFromGraph
    from tinygraph.scan_module import scan_checkpoints
    from tinygraph.tensor.seldom import get_scalar_constant_value, sparse_grad
else:
    __getattr__ = on_first_use(
        __name__,
        "compat configparser explain gof gpuarray misc sandbox scalar scan_module sparse updates".split(),
        {
            "compat.removed": "load_ipython_extension",
            "compile.builders": "OpFromGraph",
            "scan_module": "scan_checkpoints",
            "tensor.seldom": "get_scalar_constant_value sparse_grad",
        },
    )

# In a checkout, models/ and scripts/ lie beside this package. Once installed they lie inside it.
if not _os.path.isdir(_os.path.join(__path__[0], "models")):
    __path__.append(_os.path.dirname(__path__[0]))
