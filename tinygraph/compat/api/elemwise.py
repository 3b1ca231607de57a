"""Theano's `T.Elemwise`, which lifts an op on scalars to one on tensors."""

from abc import ABC
from collections.abc import Callable
from functools import partial
from typing import Any

from tinygraph.ops import elemwise


class Elemwise(ABC):  # noqa: B024 (it is abstract only so that it can `register`)
    """`Elemwise(scalar_op)` applies `scalar_op` to each element, as that does here by itself.

    `isinstance(x.owner.op, Elemwise)` holds for the elementwise ops, such as `T.exp`.
    """

    def __new__(cls, scalar_op: Callable[..., Any], *unused: Any, **more: Any) -> Any:
        return partial(scalar_op)


Elemwise.register(elemwise.Elemwise)
