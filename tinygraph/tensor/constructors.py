"""Symbolic inputs: `matrix("x")`, `ivector()`, `dscalars("a", "b")` and their kin."""

from collections.abc import Callable, Sequence
from typing import Any

from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable

_PREFIXES = {"b": "int8", "w": "int16", "i": "int32", "l": "int64", "f": "float32", "d": "float64"}
_PATTERNS = {
    "scalar": (),
    "vector": (False,),
    "matrix": (False, False),
    "row": (True, False),
    "col": (False, True),
}
_PATTERNS |= {f"tensor{rank}": (False,) * rank for rank in range(3, 8)}


def tensor(dtype: Any, broadcastable: Sequence[bool], name: str | None = None) -> Variable:
    return TensorType(dtype, broadcastable)(name)


def _of_any_dtype(pattern: Sequence[bool]) -> Callable[..., Variable]:
    def make(name: str | None = None, dtype: Any = None) -> Variable:
        return tensor(dtype or "floatX", pattern, name)

    return make


def _plural(make: Callable[..., Variable]) -> Callable[..., Any]:
    def make_several(*names: Any) -> Any:
        """Takes names, a count, or one string with a letter for each name."""
        if len(names) == 1 and isinstance(names[0], int):
            return [make() for _ in range(names[0])]
        made = [make(name) for name in (names[0] if len(names) == 1 else names)]
        return made[0] if len(made) == 1 else made

    return make_several


CONSTRUCTORS: dict[str, Any] = {}
for _name, _pattern in _PATTERNS.items():
    _makers = {"": _of_any_dtype(_pattern)} | {
        key: TensorType(dtype, _pattern) for key, dtype in _PREFIXES.items()
    }
    for _prefix, _make in _makers.items():
        CONSTRUCTORS[_prefix + _name] = _make
        CONSTRUCTORS[_prefix + ("matrices" if _name == "matrix" else _name + "s")] = _plural(_make)
