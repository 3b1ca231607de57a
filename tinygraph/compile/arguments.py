"""How a function's inputs are declared, and how a call's arguments become arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

from tinygraph.graph.variable import Variable


class In:
    """An input with options. `value` is its default. `mutable` and `borrow` only tuned Theano's use of memory."""

    def __init__(
        self,
        variable: Variable,
        name: str | None = None,
        value: Any = None,
        update: None = None,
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
            raise NotImplementedError(
                "an input cannot have an update; use a shared variable and `updates`"
            )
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


class Out:
    """An output with options. Results are always new arrays, so `borrow` changes nothing."""

    def __init__(self, variable: Variable, borrow: bool = False) -> None:
        self.variable = variable


class Signature:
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
        self.positions: dict[str | None, int | None] = {}
        for position, x in enumerate(inputs):
            self.positions[x.name] = None if x.name in self.positions else position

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
        values = [
            *map(self.convert, range(len(arguments)), arguments),
            *self.defaults[len(arguments) :],
        ]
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
