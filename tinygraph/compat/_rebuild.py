"""Turning a `Saved` into the object of tinygraph that means the same, in place."""

import contextlib
import pickle
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from tinygraph.compat._saved import Saved, cannot_rebuild, kind_of
from tinygraph.compat._saved_ops import apply_op, rule_for
from tinygraph.compile.arguments import In
from tinygraph.compile.cloning import clone
from tinygraph.compile.function import function
from tinygraph.compile.modes import Mode
from tinygraph.graph.types import RandomStateType, TensorType
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops.shape import Rebroadcast
from tinygraph.rewrite.engine import typed_like
from tinygraph.tensor.mrg_randomstreams import MRG_RandomStreams
from tinygraph.tensor.shared_randomstreams import RandomStreams

_TENSOR_TYPES = ("TensorType", "CudaNdarrayType", "GpuArrayType", "Scalar")
# The attributes of a variable that were Theano's own. Any others are the user's, and are kept.
_BOOKKEEPING = {
    "arguments", "auto_name", "cached", "clients", "container", "data", "fgraph", "get_value_return_ndarray",
    "index", "is_whole", "name", "owner", "results", "tag", "type", "_fn_cache",
}  # fmt: skip


def rebuild(saved: Saved) -> None:
    """Rebuild `saved` and all that it needs, or raise an error that names the class at fault."""
    waiting = [saved]
    while waiting:  # a graph may be deep, so nothing recurses
        item = waiting[-1]
        needed = [] if _is_done(item) else [x for x in _needs(item) if not _is_done(x)]
        waiting += needed
        if not needed:
            waiting.pop()
            if not _is_done(item):
                _rebuild_one(item)


def rebuild_if_ready(saved: Saved) -> None:
    """Rebuild a type or a variable now, if all that it needs is rebuilt and nothing is amiss."""
    is_optimised = "fgraph" in vars(saved)
    if kind_of(saved) in _TENSOR_TYPES or _is_variable(saved) and not is_optimised:
        owner = vars(saved).get("owner")
        if owner is None or owner.is_whole and all(map(_is_done, _needs(saved))):
            with contextlib.suppress(pickle.UnpicklingError):  # it matters only if it is reached
                rebuild(saved)


def _is_variable(saved: Saved) -> bool:
    return "type" in vars(saved) and not vars(saved).keys().isdisjoint(["owner", "data"])


def _is_done(item: Any) -> bool:
    return not isinstance(item, Saved) or "plain" in vars(item)


def _needs(saved: Saved) -> list[Any]:
    if _is_variable(saved):
        if vars(saved).get("owner") is None:
            return [saved.type]
        op = saved.owner.op
        has_graph = kind_of(op) in ("Scan", "OpFromGraph", "Elemwise", "Composite")
        holder = vars(op).get("scalar_op", op) if has_graph else None
        inner = [x for side in ("inputs", "outputs") for x in getattr(holder, side, ())]
        return [saved.type, *saved.owner.inputs, *inner]
    if kind_of(saved) == "_constructor_Function":
        inputs, outputs, _ = _definition(saved)
        return [*[x.variable for x in [*inputs, *outputs]], *[x.update for x in inputs]]
    if kind_of(saved) == "MRG_RandomStreams":
        return [entry[0] for entry in saved.state_updates]
    return []


def _rebuild_one(saved: Saved) -> None:
    make = _variable if _is_variable(saved) else _MAKERS.get(kind_of(saved))
    if make is None:
        rule_for(saved)  # an op stays as it is, and can be called
        saved.plain = None  # type: ignore[attr-defined]
        return
    try:
        made = make(saved)
    except (AttributeError, KeyError, TypeError, ValueError, NotImplementedError) as error:
        owner = vars(saved).get("owner")
        culprit = owner.op if owner is not None and isinstance(owner.op, Saved) else saved
        raise cannot_rebuild(culprit, error) from error
    if made is None or isinstance(made, slice):
        saved.plain = made  # type: ignore[attr-defined]
    else:
        attributes = dict(vars(made))
        vars(saved).clear()
        vars(saved).update(attributes)
        saved.__class__ = type(made)


def _tensor_type(saved: Saved) -> TensorType:
    dtype = vars(saved).get("dtype") or vars(saved).get("_dtype", "float32")
    return TensorType(dtype, vars(saved).get("broadcastable", ()))


def _variable(saved: Saved) -> Any:
    """The variable; or for a part of an index, the plain None or slice that it stands for."""
    made: Any
    if vars(saved).get("owner") is not None:
        made = _result(saved)
    elif isinstance(saved.type, Saved):
        made = saved.data
    elif "container" in vars(saved):
        made = _shared(saved)
    elif "data" in vars(saved):
        made = Constant(saved.type, np.array(saved.data, saved.type.dtype))
    else:
        made = Variable(saved.type)
    if isinstance(made, Variable):
        made.name = saved.name
        vars(made).update({key: x for key, x in vars(saved).items() if key not in _BOOKKEEPING})
        if hasattr(saved.tag, "test_value"):
            made.tag = SimpleNamespace(test_value=saved.tag.test_value)
    return made


def _shared(saved: Saved) -> SharedVariable:
    container = saved.container
    if "variable" in vars(container):  # a second node for one value, as batch normalisation makes
        return clone(container.variable, share_inputs=False)
    strict, allow_downcast = container.strict, vars(container).get("allow_downcast")
    value = container.storage[0]
    value = np.asarray(value, saved.type.dtype) if isinstance(saved.type, TensorType) else value
    container.variable = saved
    return SharedVariable(saved.type, value, None, strict, allow_downcast, borrow=True)


def _result(saved: Saved) -> Any:
    owner = saved.owner
    if "results" not in vars(owner):
        inputs = [x.plain if isinstance(x, Saved) else x for x in owner.inputs]
        if kind_of(owner.op) == "MakeSlice":
            return slice(*inputs)
        owner.results = apply_op(owner.op, inputs)
    result = owner.results[saved.index]
    if isinstance(result.type, TensorType):
        result = typed_like(result, Variable(saved.type))
        if result.op is None:  # a leaf cannot be copied
            return Rebroadcast(result.broadcastable)(result)
    return Variable(result.type, result.op, result.inputs, origin=result.origin)


def _definition(saved: Saved) -> tuple[list[Any], list[Any], Any]:
    """A function's inputs and outputs as they were declared, and its maker's other settings."""
    maker = saved.arguments[0]
    settings = maker.arguments[0] if kind_of(maker) == "_constructor_FunctionMaker" else vars(maker)
    outputs = settings.get("orig_outputs", settings["outputs"])
    listed = [] if outputs is None else outputs if isinstance(outputs, list | tuple) else [outputs]
    return settings["inputs"], list(listed), (outputs, settings.get("output_keys"))


def _function(saved: Saved) -> Any:
    declared, listed, (outputs, keys) = _definition(saved)
    results: Any = [output.variable for output in listed]
    if keys is not None:
        results = dict(zip(keys, results))
    elif isinstance(outputs, Saved):
        results = results[0]
    inputs, updates = [], []
    for x in declared:
        if not isinstance(x.variable, SharedVariable):
            value = x.value.storage[0] if isinstance(x.value, Saved) else x.value
            inputs.append(In(x.variable, x.name, value, x.update, None, x.strict, x.allow_downcast))
        elif x.update is not None:
            updates.append((x.variable, x.update))
    return function(
        inputs, results, updates=updates, no_default_updates=True, on_unused_input="ignore"
    )


def _with_attributes(kind: type, *names: str) -> Callable[[Saved], Any]:
    def make(saved: Saved) -> Any:
        made: Any = object.__new__(kind)
        vars(made).update({name: vars(saved).get(name) for name in names})
        return made

    return make


def _mrg_streams(saved: Saved) -> MRG_RandomStreams:
    made = _with_attributes(MRG_RandomStreams, "default_instance_seed", "rstate")(saved)
    made.state_updates = []
    for state, following, *rest in saved.state_updates:
        count = state.get_value().size // 6
        made.state_updates.append((state, following, rest[0] if rest else None, count))
    return made


_MAKERS: dict[str, Callable[[Saved], Any]] = {
    **dict.fromkeys(_TENSOR_TYPES, _tensor_type),
    "RandomStateType": lambda saved: RandomStateType(),
    "NoneTypeT": lambda saved: None,
    "SliceType": lambda saved: None,
    "Mode": lambda saved: Mode(),
    "_constructor_Function": _function,
    "RandomStreams": _with_attributes(
        RandomStreams, "default_instance_seed", "gen_seedgen", "state_updates"
    ),
    "MRG_RandomStreams": _mrg_streams,
}
