"""Functions that were ops in Theano, so that a walk may ask whether `y.owner.op == T.add`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tinygraph.graph.op import Op

Function = TypeVar("Function", bound=Callable[..., Any])


class _LikeAnOp:
    """It is called as the function is, and compares as the op does."""

    def __init__(self, function: Callable[..., Any], op: Op) -> None:
        functools.update_wrapper(self, function)
        self._function, self._op = function, op

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._function(*arguments, **named)

    def __get__(self, instance: object, owner: type | None = None) -> "_LikeAnOp":
        """With this, `help` shows it as a function."""
        return self

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._op

    def __hash__(self) -> int:
        return hash(self._op)

    def __reduce__(self) -> str:
        return self._function.__name__  # by name, as a function is

    def __repr__(self) -> str:
        return str(self._op)


def like(op: Op) -> Callable[[Function], Function]:
    """Decorate a function that prepares its operands, and then applies `op`."""

    def decorate(function: Function) -> Function:
        return cast(Function, _LikeAnOp(function, op))

    return decorate
