"""Mistakes that would train without complaint and give nonsense, turned into errors.

The data is checked once, when a function is built. Each step then only checks two numbers: the
index that goes in and the cost that comes out.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import tinygraph
from tinygraph import SharedVariable, Variable

_ROUNDING = 1e-5  # scaling data to the range 0 to 1 may overshoot by this much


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


def check_examples(x: Variable, y: Variable, n_classes: int, purpose: str) -> None:
    """Each row must be finite, and have one label from 0 to n_classes - 1."""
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
    warnings.warn(f"{complaint}; such a row always counts as an error", stacklevel=3)


def _count_rows(data: Variable) -> int:
    return int(tinygraph.function([], data.shape[0], no_default_updates=True)())


class CheckedStep:
    """A compiled `function` of a batch's index, which refuses to go on with a meaningless cost.

    An index past the data would give the mean of no rows, which is NaN. A cost that is NaN or
    infinite means that the weights have been ruined, and every later step would be wasted.
    """

    def __init__(
        self,
        function: Any,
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

    def on_whole_batches(self) -> list[Any]:
        """The result for each batch.

        A short last batch would weigh too much in their mean, so it counts only if it is alone.
        """
        n_whole_batches = max(1, self.rows // self.batch_size)
        return self.function.call_many([index] for index in range(n_whole_batches))
