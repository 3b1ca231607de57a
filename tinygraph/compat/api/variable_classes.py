"""Theano's classes of variables, by which programs tell them apart.

Here one class, `Variable`, serves every type of value, and constants and shared variables derive
from it. In Theano, a shared variable or a constant was no `TensorVariable`. So each class below
answers `isinstance`, `issubclass` and `type(x) ==` for just the variables that Theano's did.
"""

from typing import TYPE_CHECKING, Any

from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, SharedVariable, Variable


class _Kind(type):
    """The class of a class that stands for some of its base's instances."""

    def _real(cls) -> type:
        """The class that its variables really have. A program's subclass is real itself."""
        return cls.__mro__[2] if "includes" in vars(cls) else cls

    def __instancecheck__(cls, x: Any) -> bool:
        if type.__instancecheck__(cls, x):  # of a program's own subclass
            return True
        return "includes" in vars(cls) and isinstance(x, Variable) and vars(cls)["includes"](x)

    def __subclasscheck__(cls, other: type) -> bool:
        return cls == other or type.__subclasscheck__(cls, other)

    def __setattr__(cls, name: str, value: Any) -> None:
        """A method that a program adds must reach the class that the variables really have."""
        type.__setattr__(cls._real(), name, value)

    def __delattr__(cls, name: str) -> None:
        type.__delattr__(cls._real(), name)

    def __call__(cls, *arguments: Any, **named: Any) -> Any:
        if "includes" in vars(cls):
            return cls._real()(*arguments, **named)
        return super().__call__(*arguments, **named)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls._real()

    def __hash__(cls) -> int:
        return type.__hash__(cls._real())


# These stand between a class and the one that it equals, or `help` would find it its own child.
class _BelowVariable(Variable):
    pass


class _BelowSharedVariable(SharedVariable):
    pass


def _is_tensor(x: Variable) -> bool:
    return isinstance(x.type, TensorType)


if TYPE_CHECKING:  # as an annotation, it must fit whatever `T.dot` and its kin return
    TensorVariable = Variable
else:

    class TensorVariable(_BelowVariable, metaclass=_Kind):
        """An input or a computed tensor, and so neither a constant nor a shared variable."""

        @staticmethod
        def includes(x: Variable) -> bool:
            """Whether x counts as an instance."""
            return _is_tensor(x) and not isinstance(x, Constant | SharedVariable)


class TensorSharedVariable(_BelowSharedVariable, metaclass=_Kind):
    """A shared variable that holds an array."""

    @staticmethod
    def includes(x: Variable) -> bool:
        """Whether x counts as an instance."""
        return isinstance(x, SharedVariable) and _is_tensor(x)


class ScalarSharedVariable(_BelowSharedVariable, metaclass=_Kind):
    """A shared variable that holds one number."""

    @staticmethod
    def includes(x: Variable) -> bool:
        """Whether x counts as an instance."""
        return isinstance(x, TensorSharedVariable) and x.ndim == 0
