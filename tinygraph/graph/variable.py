"""The one kind of node. A variable is a leaf, or the result of an op on other variables.

    x = T.vector("x")   # op is None
    y = T.exp(x)        # op is exp, inputs are (x,)

`type`, `op` and `inputs` never change. `name`, `tag` and `default_update` are labels outside the structure.
Variables compare by identity, so they are keys in dictionaries; `T.eq` compares values.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from numpy.typing import ArrayLike

from tinygraph.graph.origin import Origin, current_origin
from tinygraph.graph.storage import Storage


class Variable:
    __match_args__ = ("op", "inputs")
    __array_priority__ = 1000  # so that `array + variable` is ours to answer

    def __init__(
        self,
        type: Any,
        op: Any = None,
        inputs: Sequence[Variable] = (),
        name: str | None = None,
        origin: Origin | None = None,
    ) -> None:
        self.type = type
        self.op = op
        self.inputs = tuple(inputs)
        self.name = name
        self.origin = origin or current_origin()

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def broadcastable(self) -> tuple[bool, ...]:
        return self.type.broadcastable

    @property
    def ndim(self) -> int:
        return len(self.type.broadcastable)

    @cached_property
    def tag(self) -> SimpleNamespace:
        return SimpleNamespace()

    @property
    def owner(self) -> Apply | None:
        return None if self.op is None else Apply(self.op, list(self.inputs), [self])

    def with_inputs(self, inputs: Sequence[Variable]) -> Variable:
        """The same op on other inputs of the same types."""
        if tuple(inputs) == self.inputs:
            return self
        return Variable(self.type, self.op, inputs, self.name, self.origin)

    def __repr__(self) -> str:
        if self.name is not None:
            return str(self.name)
        return f"<{self.type}>" if self.op is None else f"{self.op}.0"

    def _formula(self, depth: int = 3) -> str:
        """The top of its formula, down to the names that the user gave."""
        from tinygraph.printing.formulas import brief

        return brief(self, depth)

    if (
        TYPE_CHECKING
    ):  # tensor/methods.py supplies the operators and methods, because they need the ops

        def _unary(self) -> Variable: ...
        def _binary(self, other: Any) -> Variable: ...
        def __getattr__(self, name: str) -> Any: ...
        def __iter__(self) -> Iterator[Variable]: ...

        __neg__ = __abs__ = __invert__ = _unary
        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = (
            __getitem__
        ) = _binary
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = __and__ = __or__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = _binary


TensorLike: TypeAlias = Variable | ArrayLike | Sequence["TensorLike"]
"""What converts to a variable: a variable, a number, an array, or a nested list of these."""


class Apply(NamedTuple):
    """Theano's view of a computed variable, as `variable.owner`."""

    op: Any
    inputs: list[Variable]
    outputs: list[Variable]

    def __hash__(self) -> int:
        return hash(self.outputs[0])

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(str, self.inputs))})"


class Constant(Variable):
    """A leaf whose value, `data`, is fixed."""

    def __init__(self, type: Any, data: Any, name: str | None = None) -> None:
        super().__init__(type, name=name)
        self.data = data

    @property
    def value(self) -> Any:
        return self.data

    def __repr__(self) -> str:
        if self.name is not None:
            return str(self.name)
        return (
            " ".join(str(self.data).split())
            if self.data.size <= 6
            else f"<constant {self.data.shape}>"
        )


class SharedVariable(Variable):
    """A leaf that keeps its value between calls. Functions read it, and change it through `updates`."""

    default_update: Variable  # present only once it is assigned, as in Theano

    def __init__(
        self,
        type: Any,
        value: Any,
        name: str | None = None,
        strict: bool = False,
        allow_downcast: bool | None = None,
        borrow: bool = False,
    ) -> None:
        super().__init__(type, name=name)
        self._conversion = strict, allow_downcast
        self._storage = Storage(self._accepted(value, borrow))

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """A copy of the value, or with `borrow` the value itself, which updates leave as it is."""
        return self._storage.get(borrow)

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        """Hold a copy of `new_value` from now on, or with `borrow` the array itself."""
        self._storage.set(self._accepted(new_value, borrow))

    def _accepted(self, new_value: Any, borrow: bool) -> Any:
        try:
            value = self.type.filter(new_value, *self._conversion)
        except TypeError as error:
            raise TypeError(f"bad value for the shared variable {self}: {error}") from None
        return value if borrow else copy.deepcopy(value)

    def __setstate__(self, labels: dict[str, Any]) -> None:
        """A pickle holds the plain value in place of the storage."""
        vars(self).update(labels)
        if "_storage" in labels:
            self._storage = Storage(labels["_storage"])
