"""How a function's inputs are declared, and how a call's arguments become arrays."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from tinygraph.graph.variable import Variable
from tinygraph.pickles import Picklable
from tinygraph.rewrite.replacing import in_place_of


class In(Picklable):
    """An input with options.

    `value` is its default, and after each call `update` becomes the new default. `mutable` and
    `borrow` only tuned Theano's use of memory.
    """

    update: Variable | None = None  # older pickles have none

    def __init__(
        self,
        variable: Variable,
        name: str | None = None,
        value: Any = None,
        update: Any = None,
        mutable: bool | None = None,
        strict: bool = False,
        allow_downcast: bool | None = None,
        autoname: bool = True,
        implicit: bool | None = None,
        borrow: bool | None = None,
    ) -> None:
        if not isinstance(variable, Variable):
            raise TypeError(f"an input must be a symbolic variable, not {variable!r:.60}")
        if update is not None:
            self.update = in_place_of(variable, update, "update")
        self.variable, self.value, self.strict, self.allow_downcast = (
            variable,
            value,
            strict,
            allow_downcast,
        )
        self.name = variable.name if name is None and autoname else name


class Param(In):
    """The older spelling of `In`."""

    def __init__(
        self,
        variable: Variable,
        default: Any = None,
        name: str | None = None,
        mutable: bool = False,
        strict: bool = False,
        allow_downcast: bool | None = None,
        implicit: bool | None = None,
        borrow: bool | None = None,
    ) -> None:
        super().__init__(variable, name, default, strict=strict, allow_downcast=allow_downcast)


class Out(Picklable):
    """An output with options. Results are always new arrays, so `borrow` changes nothing."""

    def __init__(self, variable: Variable, borrow: bool = False) -> None:
        self.variable = variable


class Signature(Picklable):
    """A function's inputs with their names and defaults. It checks and converts arguments."""

    updated: Sequence[int] = ()  # the positions of the inputs that have an update

    def __init__(self, inputs: Sequence[In], allow_downcast: bool | None, title: str) -> None:
        self.inputs, self.title = inputs, title
        self.conversions = [
            (
                x.variable.type.filter,
                x.strict,
                allow_downcast if x.allow_downcast is None else x.allow_downcast,
            )
            for x in inputs
        ]
        self.defaults = [
            None if x.value is None else self.convert(position, x.value).copy()
            for position, x in enumerate(inputs)
        ]
        self.updated = [position for position, x in enumerate(inputs) if x.update is not None]
        self.positions: dict[str | None, int | None] = {}
        for position, x in enumerate(inputs):
            self.positions[x.name] = None if x.name in self.positions else position

    def copy(self) -> "Signature":
        """The same, with defaults that change on their own from now on."""
        duplicate = copy.copy(self)
        duplicate.defaults = list(self.defaults)
        return duplicate

    def position_of(self, key: str | int | Variable) -> int:
        """The position of an input, from its name, its variable or that position."""
        found = [i for i, x in enumerate(self.inputs) if key in (i, x.name, x.variable)]
        if len(found) != 1:
            raise TypeError(f"{self.title} has {len(found) or 'no'} inputs that are {key!r}")
        return found[0]

    def keep_updates(self, results: list[Any]) -> list[Any]:
        """The results, without the last ones, which become the updated inputs' defaults."""
        count = len(results) - len(self.updated)
        for position, value in zip(self.updated, results[count:]):
            self.defaults[position] = value
        return results[:count]

    def describe(self, position: int) -> str:
        return (
            f"argument {position}, {self.inputs[position].name or self.inputs[position].variable},"
        )

    def convert(self, position: int, value: Any) -> Any:
        convert, strict, allow_downcast = self.conversions[position]
        try:
            return convert(value, strict, allow_downcast)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"bad {self.describe(position)} to {self.title}: {error}\n"
                f"  declared at {self.inputs[position].variable.origin}"
            ) from None

    def bind(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """A value for each input."""
        if len(arguments) > len(self.inputs):
            raise TypeError(
                f"{self.title} takes at most {len(self.inputs)} arguments, but got {len(arguments)}"
            )
        values: list[Any] = []
        for value in arguments:
            values.append(self.convert(len(values), value))
        if len(values) == len(self.inputs) and not named:  # as in most calls
            return values
        values += self.defaults[len(arguments) :]
        for name, value in named.items():
            if (position := self.positions.get(name)) is None:
                raise TypeError(
                    f"{self.title} has {'several inputs' if name in self.positions else 'no input'} "
                    f"named {name!r}"
                )
            if position < len(arguments):
                raise TypeError(f"{self.describe(position)} to {self.title} was given twice")
            values[position] = self.convert(position, value)
        for position in range(len(arguments), len(values)):
            if values[position] is None:
                raise TypeError(f"{self.describe(position)} to {self.title} is missing")
        return values
