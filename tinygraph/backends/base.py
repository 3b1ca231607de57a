"""What a back end is: a device that holds arrays, and a way to turn a plan into a step."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from tinygraph.graph.storage import Storage
from tinygraph.graph.variable import SharedVariable
from tinygraph.plan.arrays import Array
from tinygraph.plan.instructions import Plan


class Device(Protocol):
    """The `xp` of `graph/interpret.py`, with what a compiled function needs besides."""

    is_remote: bool  # whether its arrays lie elsewhere than NumPy's

    def load(self, shared: SharedVariable, to_update: bool = False) -> Any:
        """The value of a shared variable. With `to_update`, a step may change it in place."""

    def store(self, targets: Sequence[SharedVariable], values: Sequence[Any]) -> None:
        """Give all the targets new values at once. Nobody else may hold those."""

    def as_argument(self, array: Any) -> Any:
        """The array in C order, and where a step reads it best."""

    def scratch(self, size: int, what: str) -> Any:
        """A block of so many bytes. `what` names its largest array, should there be no room."""

    def run_many(
        self, run: Callable, calls: Sequence[Any], targets: Sequence[SharedVariable]
    ) -> list[list[Any]]:
        """`run` on each of `calls`, with as few waits as can be. It updates `targets`."""


class Request(NamedTuple):
    """A plan, and what a back end has to know of the calls that will run it."""

    plan: Plan
    values: Sequence[Any]  # the arguments of one such call
    storages: Mapping[Array, Storage]  # where the plan's replacements go
    for_user: bool  # whether the results must be NumPy arrays


class Step(NamedTuple):
    """A plan, ready to run. `bind(scratch)` gives a function from the arguments to the results."""

    bind: Callable[[Any], Callable[..., list[Any]]]
    scratch_size: int
    source: str
    fails_late: bool = False  # whether a bad index may show only after the draws were made


class Backend(Protocol):
    """A device, and a way to turn a plan into a step that runs on it."""

    xp: Any  # a Device

    def prepare(self, request: Request) -> Step: ...
