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
from typing import TYPE_CHECKING, Any, NamedTuple

from tinygraph.graph.origin import Origin, current_origin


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
    _on_card: Any = None  # the value on a GPU. While `_storage` is there too the two are equal, and `_owned` is false
    _backlog: Any = None  # updates that a fast path has yet to add to `_storage`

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
        self.set_value(value, borrow)

    @cached_property
    def _storage(self) -> Any:
        """The value on the host. A GPU that changes its own drops this one, which is then fetched when next read."""
        return self._on_card.get()

    def _settled(self) -> Any:
        """The value on the host, with every update in it."""
        if backlog := self._backlog:
            backlog.settle()
        return self._storage

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """A copy of the value, or with `borrow` the value itself, which later updates leave as it is."""
        if not borrow:
            return copy.deepcopy(self._settled())
        self._owned = False
        return self._settled()

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        try:
            value = self.type.filter(new_value, *self._conversion)
        except TypeError as error:
            raise TypeError(f"bad value for the shared variable {self}: {error}") from None
        self._storage, self._on_card, self._backlog = (
            value if borrow else copy.deepcopy(value),
            None,
            None,
        )
        self._owned = False  # a function makes a copy of its own before it first writes in place
