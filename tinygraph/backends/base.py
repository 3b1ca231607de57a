"""What a back end is: a device that holds arrays, and a way to turn a plan into a step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tinygraph.graph.interpret import Host
from tinygraph.graph.storage import Storage
from tinygraph.graph.variable import SharedVariable
from tinygraph.plan.arrays import Array
from tinygraph.plan.instructions import Plan

Run = Callable[..., list[Any]]  # from a plan's arguments to its results

# Wraps a function that computes with NumPy: an infinity or a NaN is a value like any other.
quietly = np.errstate(all="ignore")


class Device(Host):
    """The `xp` of `graph/interpret.py`, with what a compiled function needs besides."""

    is_remote: bool  # whether its arrays lie elsewhere than NumPy's

    def load(self, shared: SharedVariable, to_update: bool = False) -> Any:
        """The value of a shared variable. With `to_update`, a step may change it in place."""
        raise NotImplementedError

    def store(self, targets: Sequence[SharedVariable], values: Sequence[Any]) -> None:
        """Give all the targets new values at once. Nobody else may hold those."""
        raise NotImplementedError

    def as_argument(self, array: Any) -> Any:
        """The array in C order, and where a step reads it best."""
        raise NotImplementedError

    def scratch(self, size: int, what: str) -> Any:
        """A block of so many bytes. `what` names its largest array, should there be no room."""
        raise NotImplementedError

    def as_current(self, function: Callable, *arguments: Any) -> Any:
        """Call the function while this is the device on which new arrays are made."""
        return function(*arguments)

    def catch_up(self) -> None:
        """Launch the calls that `run_many` has put off."""

    def run_many(
        self, run: Callable, calls: Sequence[Any], targets: Sequence[SharedVariable]
    ) -> list[list[Any]]:
        """`run` on each of `calls`, with as few waits as can be. It updates `targets`."""
        raise NotImplementedError


class Request(NamedTuple):
    """A plan, and what a back end has to know of the calls that will run it."""

    plan: Plan
    values: Sequence[Any]  # the arguments of one such call
    storages: Mapping[Array, Storage]  # for the arguments that are shared values
    for_user: bool  # whether the results must be NumPy arrays
    stands_alone: bool = False  # whether the next call's prelude needs no update of this one


@dataclass(eq=False)
class Step:
    """A plan as code, which runs once it has a block of scratch."""

    on_scratch: Callable[[Any], Run]
    scratch_size: int
    source: str
    fails_late: bool = False  # whether a bad index may show only after the draws were made
    is_quiet: bool = False  # whether it keeps NumPy from warning by itself, and needs no `quietly`
    is_retired: bool = False  # its back end sets this once it would prepare a better one
    largest_array: str = ""  # in words, for the message if there is no room for the scratch


class Backend(Protocol):
    """A device, and a way to turn a plan into a step that runs on it."""

    @property
    def xp(self) -> Device: ...

    def prepare(self, request: Request) -> Step: ...


class BuildingBackend(Backend, Protocol):
    """One whose steps need a compiler. Both methods may raise `BuildError`."""

    def build_ahead(self, request: Request) -> float:
        """Start building in the background. Returns about how many seconds that will take."""


class BuildError(RuntimeError):
    """There is no working compiler, or nowhere to put its output."""
