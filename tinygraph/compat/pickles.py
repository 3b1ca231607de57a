"""Loading what Theano pickled: shared variables, expressions, functions and the models that hold them.

Theano's classes do not exist here. So each of its objects is first read as a `Saved`, which only
holds the attributes. It then turns into the object of tinygraph that means the same, in place, so
that whatever refers to it still does. Only what the loaded value can reach is rebuilt: a function's
optimised graph, for one, is left behind.

As with any pickle, loading runs whatever code the file names. Load only files that you trust.
"""

import _pickle
import collections
import copyreg
import gc
import importlib
import io
import pickle
from collections.abc import Callable
from functools import cache, partialmethod
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

import tinygraph.tensor as T
from tinygraph.compat._rebuild import rebuild, rebuild_if_ready
from tinygraph.compat._saved import Saved
from tinygraph.compat._saved_ops import apply_op
from tinygraph.graph.leaves import as_variable

__all__ = ["Unpickler", "load", "loads", "use_everywhere"]

_THEANO = ("theano", "cuda_ndarray")


class _OfTheano(Saved):
    def __call__(self, *inputs: Any) -> Any:
        """A model may hold an op, such as `T.tanh`, and call it."""
        results = apply_op(self, [as_variable(x) for x in inputs])
        return results[0] if len(results) == 1 else results

    def __reduce__(self) -> tuple[Any, ...]:
        # The rule for dtypes is a function of Theano's, and the table of ops does not read it.
        state = dict(vars(self))
        state.pop("output_types_preference", None)
        return _saved_again, (type(self).__module__, type(self).__name__), state

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        # A model's own __setstate__ may use its variables before the whole file has been read.
        rebuild_if_ready(self)


@cache
def _saved_class(module: str, name: str) -> type[Saved]:
    return type(name, (_OfTheano,), {"__module__": module})


def _saved_again(module: str, name: str) -> Saved:
    return _saved_class(module, name)()


def _stand_in(module: str, name: str) -> Any:
    """What takes the place of a class or a function of Theano's."""
    if name in ("CudaNdarray_unpickler", "GpuArray_unpickler"):
        return _on_the_host
    if name in ("OrderedDict", "OrderedUpdates"):
        return collections.OrderedDict
    is_function = name[0].islower() and module.startswith("theano.tensor")
    if is_function and name == "conv2d":
        return getattr(importlib.import_module(module.replace("theano", "tinygraph")), name)
    if is_function:  # one that a model holds, such as its activation
        for namespace in (T.nnet, T.nnet.abstract_conv, T.signal.pool, T.extra_ops, T.nlinalg, T):
            if name in dir(namespace) + list(getattr(namespace, "__all__", ())):
                return getattr(namespace, name)
    return _saved_class(module, name)


def _on_the_host(array: np.ndarray, context: Any = None) -> np.ndarray:
    return array


def _reconstructor(kind: type, base: type, state: Any) -> Any:
    """As `copyreg._reconstructor`. Some of Theano's classes were dictionaries or tuples."""
    return kind(state) if issubclass(kind, Saved) else copyreg._reconstructor(kind, base, state)  # type: ignore[attr-defined]


def _find_class(unpickler: Any, find_as_usual: Callable[..., Any], module: str, name: str) -> Any:
    if module.partition(".")[0] in _THEANO:
        unpickler.has_met_theano = True
        return _stand_in(module, name)
    found = find_as_usual(unpickler, module, name)
    return _reconstructor if found is copyreg._reconstructor else found  # type: ignore[attr-defined]


def _load(unpickler: Any, load_as_usual: Callable[[Any], Any]) -> Any:
    value = load_as_usual(unpickler)
    if getattr(unpickler, "has_met_theano", False):
        _rebuild_all(value)
    return value


def _rebuild_all(value: Any) -> None:
    """Rebuild each of Theano's objects that `value` holds, however deep."""
    seen: dict[int, Any] = {}
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(
            item, ModuleType | FunctionType | str | bytes | int | float
        ):
            continue
        seen[id(item)] = item
        if isinstance(item, type):
            if issubclass(item, Saved):
                raise pickle.UnpicklingError(
                    f"the pickle holds {item.path()}, which tinygraph lacks"
                )
            continue
        if isinstance(item, Saved):
            rebuild(item)
        if isinstance(item, np.ndarray):
            waiting.extend(item.flat if item.dtype == object else ())
        elif not isinstance(item, Saved):
            # An op stays one, and its attributes are Theano's business.
            waiting.extend(gc.get_referents(item))


_IN_C = _pickle.Unpickler


class Unpickler(_IN_C):  # type: ignore[misc, valid-type]
    """A `pickle.Unpickler` that also reads Theano's objects."""

    def find_class(self, module: str, name: str) -> Any:
        return _find_class(self, _IN_C.find_class, module, name)

    def load(self) -> Any:
        return _load(self, _IN_C.load)


def load(file: Any, **options: Any) -> Any:
    """As `pickle.load`. What Python 2 wrote needs `encoding="latin1"`."""
    return Unpickler(file, **options).load()


def loads(data: bytes, /, **options: Any) -> Any:
    """As `pickle.loads`."""
    return load(io.BytesIO(memoryview(data)), **options)


def use_everywhere() -> None:
    """Let the `pickle` module itself read Theano's objects. Other pickles load as they did."""
    if pickle.load is load:
        return
    for module in (pickle, _pickle):
        vars(module).update(load=load, loads=loads, Unpickler=Unpickler)
    in_python: Any = pickle._Unpickler  # on which joblib builds
    in_python.find_class = partialmethod(_find_class, in_python.find_class)
    in_python.load = partialmethod(_load, in_python.load)
