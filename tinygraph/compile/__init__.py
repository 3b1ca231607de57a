"""From a graph to something that runs."""

from typing import TYPE_CHECKING

from tinygraph.compile.arguments import In, Out, Param
from tinygraph.compile.assemble import UnusedInputError
from tinygraph.compile.mode import FAST_COMPILE, FAST_RUN, get_default_mode
from tinygraph.compile.modes import DebugMode, Mode, MonitorMode, ProfileStats, get_mode
from tinygraph.graph.leaves import shared
from tinygraph.graph.variable import SharedVariable
from tinygraph.namespaces import on_first_use
from tinygraph.ops.external import as_op

__all__ = [
    "FAST_COMPILE",
    "FAST_RUN",
    "DebugMode",
    "In",
    "Mode",
    "MonitorMode",
    "Out",
    "Param",
    "ProfileStats",
    "SharedVariable",
    "UnusedInputError",
    "as_op",
    "get_default_mode",
    "get_mode",
    "shared",
]

# Theano's paths to the names above, and its `OpFromGraph`.
if TYPE_CHECKING:
    from tinygraph.compile import (
        builders,
        debugmode,
        function_module,
        io,
        monitormode,
        nanguardmode,
        ops,
        profiling,
        sharedvalue,
    )
    from tinygraph.compile.builders import OpFromGraph
else:
    __getattr__ = on_first_use(
        __name__,
        [
            "builders",
            "debugmode",
            "function_module",
            "io",
            "monitormode",
            "nanguardmode",
            "ops",
            "profiling",
            "sharedvalue",
        ],
        {"builders": "OpFromGraph"},
    )
