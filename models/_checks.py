"""Mistakes that would train without complaint and give nonsense, turned into errors.

The data is checked once, when a function is built. Each step then only checks two numbers: the
index that goes in and the cost that comes out. The decorators here keep the checks out of the
tutorial's methods.
"""

import functools
import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

import tinygraph
from tinygraph import SharedVariable, Variable
from tinygraph.compile import Function
from tinygraph.pickles import Picklable

_ROUNDING = 1e-5  # scaling data to the range 0 to 1 may overshoot by this much

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _value_of(data: Variable) -> np.ndarray:
    if isinstance(data, SharedVariable):
        return data.get_value(borrow=True)
    return tinygraph.function([], data, no_default_updates=True)()


def check_rows(data: Variable, label: str, for_cross_entropy: bool = False) -> None:
    """Every value must be finite. Cross-entropy reads them as chances, so it also needs 0 to 1."""
    rows = _value_of(data)
    if rows.size == 0:
        return
    lowest, highest = float(rows.min()), float(rows.max())  # both are NaN if any value is
    if not (math.isfinite(lowest) and math.isfinite(highest)):
        place = tuple(np.argwhere(~np.isfinite(rows))[0])
        raise ValueError(
            f"{label} has {rows[place]} in row {place[0]}; every value must be finite, "
            "so fill in or drop what is missing"
        )
    if for_cross_entropy and (lowest < -_ROUNDING or highest > 1 + _ROUNDING):
        raise ValueError(
            f"{label} runs from {lowest:g} to {highest:g}, but the cross-entropy loss needs values "
            "from 0 to 1: scale the data (divide pixels by 255), or use "
            "StackedDenoisingAutoencoder with loss='squared'"
        )


def check_examples(x: Variable, y: Variable, class_biases: SharedVariable, purpose: str) -> None:
    """Each row must be finite, and have as its label the number of one of the classes."""
    n_classes = len(class_biases.get_value())
    check_rows(x, f"the {purpose} set")
    labels = _value_of(y)
    n_rows = _count_rows(x)
    if n_rows != len(labels):
        raise ValueError(f"there are {n_rows} rows but {len(labels)} labels in the {purpose} set")
    wrong = np.argwhere(~np.isin(labels, range(n_classes)))
    if len(wrong) == 0:
        return
    place = tuple(wrong[0])
    complaint = (
        f"the {purpose} set has label {labels[place]} in row {place[0]}, but the model's "
        f"{n_classes} classes are numbered 0 to {n_classes - 1}"
    )
    if purpose == "training":
        raise ValueError(complaint)
    # Nothing is learnt from the other sets, and their labels may be stand-ins for unknown ones.
    warnings.warn(f"{complaint}; such a row always counts as an error", stacklevel=4)


def _count_rows(data: Variable) -> int:
    return int(tinygraph.function([], data.shape[0], no_default_updates=True)())


class _First:
    """A decorator that first calls `check` with a method's arguments, by their names."""

    def __init__(self, check: Callable[..., None]) -> None:
        self.check = check

    def __call__(self, method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(method)
        def checked(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
            given = inspect.signature(method).bind(*arguments, **named)
            given.apply_defaults()
            self.check(**given.arguments)
            return method(*arguments, **named)

        return checked


@_First
def with_integer_labels(y: Variable, **others: object) -> None:
    if y.ndim != 1 or not np.issubdtype(y.dtype, np.integer):
        raise TypeError(
            f"labels must be a vector of integers, but {y} has {y.ndim} axes and dtype {y.dtype}"
        )


@_First
def with_sizes(theano_rng: object, hidden_layers_sizes: Sequence[int], **others: object) -> None:
    if isinstance(theano_rng, int):
        raise TypeError(
            f"SdA's second argument is theano_rng, not a size; pass n_ins={theano_rng} by name"
        )
    if len(hidden_layers_sizes) == 0 or min(hidden_layers_sizes) < 1:
        raise ValueError(
            f"hidden_layers_sizes needs one or more positive sizes, got {hidden_layers_sizes}"
        )


@_First
def with_rows(self: Any, train_set_x: Variable, **others: object) -> None:
    loss = getattr(self.dA_layers[0], "loss", "cross-entropy")  # only a variant has a choice
    check_rows(train_set_x, "train_set_x", loss == "cross-entropy")


@_First
def with_examples(
    self: Any, datasets: Sequence[tuple[Variable, Variable]], **others: object
) -> None:
    for (x, y), purpose in zip(datasets, ["training", "validation", "test"]):
        check_examples(x, y, self.logLayer.b, purpose)


class CheckedStep(Picklable):
    """A compiled `function` of a batch's index, which refuses to go on with a meaningless cost.

    An index past the data would give the mean of no rows, which is NaN. A cost that is NaN or
    infinite means that the weights have been ruined, and every later step would be wasted.
    """

    def __init__(
        self,
        function: Function,
        data: Variable,
        batch_size: int,
        updates: Sequence[tuple[SharedVariable, Variable]] = (),
    ) -> None:
        self.function = function
        self.rows = _count_rows(data)
        self.batch_size = batch_size
        self.updates = updates
        if self.rows < 1 or batch_size < 1:
            raise ValueError(f"cannot make batches of {batch_size} from {self.rows} rows")
        self.n_batches = math.ceil(self.rows / batch_size)  # the last one may be short

    def __call__(self, index: int, *arguments: Any, **named: Any) -> Any:
        if not 0 <= index < self.n_batches:
            raise IndexError(
                f"there is no batch {index}: {self.rows} rows in batches of {self.batch_size} "
                f"have indices 0 to {self.n_batches - 1}"
            )
        cost = self.function(index, *arguments, **named)
        if not math.isfinite(cost):
            raise FloatingPointError(
                f"the cost became {cost} on batch {index}, so the weights are no longer usable; "
                "start again with a lower learning rate"
            )
        return cost

    def on_whole_batches(self) -> list[np.ndarray]:
        """The result for each batch.

        A short last batch would weigh too much in their mean, so it counts only if it is alone.
        """
        n_whole_batches = max(1, self.rows // self.batch_size)
        return self.function.call_many([index] for index in range(n_whole_batches))
