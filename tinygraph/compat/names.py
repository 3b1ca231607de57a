"""Theano's module paths, as one table. They always resolve under `tinygraph.`, and under `theano.` after `install`."""

import collections
import difflib
import functools
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from tinygraph import ifelse, loops, sandbox, tensor
from tinygraph.compat import spellings
from tinygraph.compile import arguments, assemble, modes, twins
from tinygraph.configuration import config
from tinygraph.graph import leaves, test_values, traverse, types, variable
from tinygraph.ops import external, nnet
from tinygraph.tensor.signal import pool


def _from(module: Any, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


_NODES = _from(variable, "Apply Constant Variable") | {"Op": spellings.Op}
_MODES = _from(modes, "Mode get_mode") | {
    "get_default_mode": modes.get_mode,
    "FAST_RUN": modes.Mode(),
    "FAST_COMPILE": modes.Mode(optimizer=None),
}
_SHARED = {"SharedVariable": variable.SharedVariable, "shared": leaves.shared}
_POOLING = {
    "max_pool_2d": pool.pool_2d,
    "DownsampleFactorMax": spellings.Pool,
    "Pool": spellings.Pool,
}
_CONTAINERS = {"OrderedDict": collections.OrderedDict, "izip": zip, "imap": map}

# Each module, after its parent, with the names that it has beyond its own. Those that are no file are made here.
_TABLE: dict[str, dict[str, Any]] = {
    "": _NODES,
    ".compat": _CONTAINERS,
    ".compat.python2x": _CONTAINERS,
    ".compile": _SHARED
    | _MODES
    | _from(modes, "DebugMode MonitorMode ProfileStats")
    | _from(external, "as_op")
    | _from(arguments, "In Out Param")
    | _from(assemble, "UnusedInputError"),
    ".compile.debugmode": _from(modes, "DebugMode"),
    ".compile.mode": _MODES,
    ".compile.monitormode": _from(modes, "MonitorMode"),
    ".compile.nanguardmode": _from(modes, "NanGuardMode"),
    ".compile.ops": _from(external, "as_op"),
    ".compile.profiling": _from(modes, "ProfileStats"),
    ".compile.io": _from(arguments, "In Out"),
    ".compile.sharedvalue": _SHARED,
    ".gof": _NODES | _from(assemble, "MissingInputError"),
    ".gof.fg": _from(assemble, "MissingInputError"),
    ".gof.graph": _NODES
    | {"inputs": traverse.leaves, "ancestors": lambda nodes: traverse.toposort(nodes)[::-1]},
    ".gof.op": {"Op": spellings.Op} | _from(test_values, "get_test_value"),
    ".gradient": _from(spellings, "DisconnectedType"),
    ".ifelse": _from(ifelse, "ifelse"),
    ".printing": {},
    ".sandbox": {},
    # Code that asks these flags goes on to the ordinary ops, which run on either device.
    ".sandbox.cuda": {"cuda_available": False, "cuda_enabled": False, "use": spellings.use},
    ".sandbox.cuda.rng_curand": {"CURAND_RandomStreams": sandbox.rng_mrg.MRG_RandomStreams},
    ".sandbox.rng_mrg": {},
    ".gpuarray": {"use": spellings.use},
    ".scalar": {"upcast": types.upcast},
    ".scan_module": _from(loops, "foldl foldr map reduce scan until"),
    ".scan_module.scan_utils": _from(loops, "until") | _from(twins, "clone"),
    ".updates": _from(loops, "OrderedUpdates"),
    ".tensor": _NODES | {"config": config},
    ".tensor.nlinalg": {},
    ".tensor.extra_ops": {},
    ".tensor.nnet": {
        "Softmax": nnet.Softmax,
        "LogSoftmax": nnet.LogSoftmax,
        "crossentropy_categorical_1hot": tensor.nnet.categorical_crossentropy,
    },
    ".tensor.nnet.bn": {},
    ".tensor.nnet.abstract_conv": {
        f"AbstractConv{rank}d{suffix}": kind
        for rank in (2, 3)
        for suffix, kind in [
            ("_gradInputs", spellings.GradInputs),
            ("_gradWeights", spellings.GradWeights),
        ]
    },
    ".tensor.nnet.conv": {"conv2d": spellings.conv2d},
    ".tensor.nnet.sigm": _from(tensor.nnet, "hard_sigmoid sigmoid softplus"),
    ".tensor.shared_randomstreams": {},
    ".tensor.sharedvar": {"TensorSharedVariable": variable.SharedVariable},
    ".tensor.signal": {},
    ".tensor.signal.conv": {"conv2d": spellings.signal_conv2d},
    ".tensor.signal.downsample": _POOLING,
    ".tensor.signal.pool": _POOLING,
    ".tensor.subtensor": _from(tensor, "inc_subtensor set_subtensor take"),
    ".tensor.type": _from(tensor, "TensorType"),
    ".tensor.xlogx": {},
}

# Where the nearest name is not the most similar one. A key also stands for all names that start with it.
_INSTEAD = {
    ".sandbox.cuda": "tinygraph.config.device = 'cuda', under which the ordinary ops run on the card",
    ".gpuarray": "tinygraph.config.device = 'cuda', under which the ordinary ops run on the card",
    ".function_dump": "pickle.dump, which takes a tinygraph.function",
    ".gof.OpWiseCLinker": "tinygraph.Mode, which needs no linker",
    ".gof.WrapLinker": "tinygraph.compile.MonitorMode",
    ".gradient.subgraph_grad": "tinygraph.grad with known_grads",
    ".misc.pycuda": "tinygraph.as_op",
    ".ProfileMode": "tinygraph.function with profile=True",
    ".scalar": "the elementwise functions of tinygraph.tensor, or tinygraph.as_op",
    ".tensor.fft": "tinygraph.as_op around numpy.fft",
    ".tensor.slinalg": "tinygraph.tensor.nlinalg, or tinygraph.as_op around scipy.linalg",
    ".tests": "tinygraph.printing.Print, whose global_fn can stop in a debugger",
    ".sparse": "tinygraph.tensor, which is dense",
    ".typed_list": "tinygraph.tensor.stack",
}


def home(name: str) -> str | None:
    """The tinygraph name of a dotted Theano name, or None if there is none."""
    path = name.split(".")[1:]
    try:
        functools.reduce(getattr, path, sys.modules["tinygraph"])
    except AttributeError:
        return None
    return ".".join(["tinygraph", *path])


def missing(name: str) -> str:
    """What to say of a dotted name that tinygraph lacks."""
    path = name.removeprefix(name.split(".")[0])
    return f"{name} does not exist in tinygraph; the nearest is {_nearest(path)}"


@functools.lru_cache(256)
def _nearest(path: str) -> str:
    if keys := [key for key in _INSTEAD if path.startswith(key)]:
        return _INSTEAD[max(keys, key=len)]
    parent, _, word = path.rpartition(".")
    # Of equal names the one in the same module wins, and then the first in the table.
    homes = {
        name: f"tinygraph{module}.{name}"
        for module in [*reversed(_TABLE), parent]
        if module in _TABLE
        for name, value in vars(sys.modules["tinygraph" + module]).items()
        if _is_offered(module, name, value)
    }
    return homes[difflib.get_close_matches(word, homes, 1, 0)[0]]


def _is_offered(module: str, name: str, value: Any) -> bool:
    if isinstance(value, ModuleType):
        return f"{module}.{name}" in _TABLE
    return not name.startswith("_") and getattr(value, "__module__", "").startswith("tinygraph")


def _refuse(module: str, name: str) -> None:
    if name.startswith("_"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    # With a name of its own, the error is not given a second guess by Python.
    raise AttributeError(missing(f"{module}.{name}"), name="")


def _add_legacy_paths() -> None:
    for path, names in _TABLE.items():
        name = "tinygraph" + path
        module = sys.modules.setdefault(name, ModuleType(name))
        vars(module).update(names, __getattr__=functools.partial(_refuse, name))
        module.__spec__ = module.__spec__ or ModuleSpec(name, None)
        if path:
            parent, _, last = name.rpartition(".")
            setattr(sys.modules[parent], last, module)


class _Refusing:
    """For `sys.meta_path`: says why an import fails. `from theano.x import y` asks for `tinygraph.x.y`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if (
            name.startswith("theano.")
            or name.startswith("tinygraph.")
            and not PathFinder.find_spec(name, path)
        ):
            raise ModuleNotFoundError(missing("theano." + name.partition(".")[2]))


def install() -> None:
    """Make `import theano`, and the import of its modules, give tinygraph's."""
    for path in _TABLE:
        sys.modules["theano" + path] = module = sys.modules["tinygraph" + path]
        vars(module).setdefault("__path__", [])  # only a package's missing names reach the finder
    if not any(isinstance(finder, _Refusing) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Refusing())


_add_legacy_paths()
