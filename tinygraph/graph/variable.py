"""The one kind of node. A variable is a leaf, or the result of an op on other variables.

    x = T.vector("x")   # a leaf: op is None
    y = T.exp(x)        # op is exp, and inputs are (x,)

A variable's `type`, `op` and `inputs` never change. Variables compare by identity, so that they
can be keys in dictionaries; `T.eq` compares their values.

This file has the node alone. spelling.py gives it `x + y` and `x.sum()`.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tinygraph.graph.origin import Origin, current_origin
from tinygraph.graph.spelling import Spelling
from tinygraph.graph.storage import Storage
from tinygraph.pickles import Picklable

if TYPE_CHECKING:  # they import this file
    from tinygraph.graph.op import Op
    from tinygraph.graph.types import TensorType, ValueType


class Variable(Spelling, Picklable):
    """A symbolic tensor: it has a dtype and a number of axes, and no value until a function runs.

    Make one with `T.matrix` and its kin, or by computing with other variables.

    >>> v, h = T.dvector("v"), T.dvector("h")
    >>> y = T.exp(v) - h
    >>> y
    exp(v) - h
    >>> y.op, y.inputs
    (sub, (exp(v), h))
    """

    __match_args__ = ("op", "inputs")

    def __init__(
        self,
        type: ValueType,
        op: Op | None = None,
        inputs: Sequence[Variable] = (),
        name: str | None = None,
        origin: Origin | None = None,
    ) -> None:
        # Code that has a computed tensor in hand should not have to prove it at each use. So
        # `| Any` stands for a leaf's None and for the rarer types, and all else is checked.
        self.type: TensorType | Any = type
        self.op: Op | Any = op
        self.inputs = tuple(inputs)
        self.name = name
        self.origin = origin or current_origin()

    @property
    def dtype(self) -> str:
        """The name of the elements' type, such as "float32"."""
        return self.type.dtype

    @property
    def broadcastable(self) -> tuple[bool, ...]:
        """For each axis, whether it is sure to have length 1. Only such an axis broadcasts."""
        return self.type.broadcastable

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.type.broadcastable)

    @cached_property
    def tag(self) -> SimpleNamespace:
        """A place for any notes of your own, and for `tag.test_value`."""
        return SimpleNamespace()

    @property
    def owner(self) -> Apply | None:
        """The op and its inputs as Theano groups them, or None for a leaf."""
        return None if self.op is None else Apply(self.op, list(self.inputs), [self])

    @cached_property
    def index(self) -> int | None:
        """Its place among `owner.outputs`, or None for a leaf."""
        return None if self.op is None else 0

    def get_parents(self) -> list[Apply]:
        """Its owner, if it has one. An owner's parents are its inputs, so one walk can visit both."""
        return [self.owner] if self.owner else []

    def with_inputs(self, inputs: Sequence[Variable]) -> Variable:
        """The same op on other inputs of the same types."""
        if tuple(inputs) == self.inputs:
            return self
        return Variable(self.type, self.op, inputs, self.name, self.origin)


TensorLike: TypeAlias = Variable | ArrayLike | Sequence["TensorLike"]
"""What converts to a variable: a variable, a number, an array, or a nested list of these."""

Axes: TypeAlias = int | Sequence[int] | None
"""One axis, several, or None for all. A negative number counts from the last axis."""


class Apply(NamedTuple):
    """An op with its inputs and outputs: Theano's view of a computed variable, `variable.owner`."""

    op: Any
    inputs: list[Variable]
    outputs: list[Variable]

    @property
    def nin(self) -> int:
        """The number of inputs."""
        return len(self.inputs)

    @property
    def nout(self) -> int:
        """The number of outputs."""
        return len(self.outputs)

    def get_parents(self) -> list[Variable]:
        """The inputs."""
        return list(self.inputs)

    def __hash__(self) -> int:
        return hash(self.outputs[0])

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(str, self.inputs))})"


class Constant(Variable):
    """A leaf whose value, the array `data`, is fixed. `T.constant` makes one."""

    def __init__(self, type: ValueType, data: Any, name: str | None = None) -> None:
        super().__init__(type, name=name)
        self.data = data

    @property
    def value(self) -> Any:
        """Another name for `data`."""
        return self.data

    def __repr__(self) -> str:
        if self.name is not None:
            return str(self.name)
        if self.data.size > 6:
            return f"<constant {self.data.shape}>"
        return " ".join(str(self.data).split())  # on one line


class SharedVariable(Variable):
    """A leaf that keeps its value between calls, such as a weight. `tinygraph.shared` makes one.

    Functions read it without being passed it, and change it through their `updates`.
    """

    default_update: Variable  # present only once it is assigned, as in Theano

    def __init__(
        self,
        type: ValueType,
        value: Any,
        name: str | None = None,
        strict: bool = False,
        allow_downcast: bool | None = None,
        borrow: bool = False,
    ) -> None:
        super().__init__(type, name=name)
        self._conversion = strict, allow_downcast
        self._storage = Storage(self._accepted(value, borrow), is_lent=borrow)

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """A copy of the value, or with `borrow` the value itself, which updates leave as it is."""
        return self._storage.get(borrow)

    def set_value(self, new_value: Any, borrow: bool = False) -> None:
        """Hold a copy of `new_value` from now on, or with `borrow` the array itself."""
        self._storage.set(self._accepted(new_value, borrow), is_lent=borrow)

    def zero(self, borrow: bool = False) -> None:
        """Hold zeros of the present shape from now on."""
        self.set_value(np.zeros_like(self.get_value(borrow=True)), borrow=True)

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
            self._storage = Storage(self.type.filter(labels["_storage"]))
