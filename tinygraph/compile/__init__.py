"""From a graph to something that runs."""

from typing import TYPE_CHECKING

from tinygraph.compile.arguments import In, Out, Param
from tinygraph.compile.assemble import UnusedInputError
from tinygraph.compile.function import Function, function
from tinygraph.compile.modes import (
    DebugMode,
    Mode,
    MonitorMode,
    NanGuardMode,
    ProfileStats,
    get_mode,
)
from tinygraph.graph.leaves import shared
from tinygraph.graph.variable import SharedVariable
from tinygraph.namespaces import imports_on_first_use
from tinygraph.ops.external import as_op

__all__ = [
    "FAST_COMPILE",
    "FAST_RUN",
    "DebugMode",
    "Function",
    "In",
    "Mode",
    "MonitorMode",
    "NanGuardMode",
    "Out",
    "Param",
    "ProfileStats",
    "SharedVariable",
    "UnusedInputError",
    "as_op",
    "function",
    "get_default_mode",
    "get_mode",
    "shared",
]

FAST_RUN = Mode()
FAST_COMPILE = Mode(optimizer=None)
get_default_mode = get_mode

if TYPE_CHECKING:
    from tinygraph.compat.api.op_from_graph import OpFromGraph
    from tinygraph.compat.api.profile_mode import ProfileMode
    from tinygraph.compat.api.views import ViewOp, deep_copy_op, view_op
else:
    __getattr__, __dir__ = imports_on_first_use(__name__)
