"""Letting mersenne.c draw from a RandomState of NumPy's, whose words it changes where they lie."""

import copy
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence


class Link:
    """For one step and one of its generators. A cell of the frame gets the address of the words."""

    def __init__(self, cell: int) -> None:
        self.cell = cell
        # If C draws normal numbers: whether one is left over from the last pair, and its value.
        # NumPy gives no address for these, so they are copied in and out.
        self.spare: np.ndarray | None = None
        self._spare_in_numpy = [0.0, 0.0]

    def open(self, frame: np.ndarray, generator: Any) -> None:
        """Before C may draw. The address is 0 for any other kind of generator."""
        is_usual = _is_mersenne(generator)
        frame[self.cell] = generator._bit_generator.ctypes.state_address if is_usual else 0
        if self.spare is not None:
            state = generator.get_state(legacy=False)
            self.spare[:] = self._spare_in_numpy = [state["has_gauss"], state["gauss"]]

    def close(self, generator: Any) -> None:
        """Before Python uses the generator again."""
        if self.spare is not None and self.spare.tolist() != self._spare_in_numpy:
            is_there, value = self._spare_in_numpy = self.spare.tolist()
            state = generator.get_state(legacy=False)
            generator.set_state(state | {"has_gauss": int(is_there), "gauss": value})


def _is_mersenne(value: Any) -> bool:
    return type(value) is np.random.RandomState and type(value._bit_generator) is np.random.MT19937


class _NoSeed(ISeedSequence):
    def generate_state(self, n_words: int, dtype: Any = None) -> Any:
        return [0] * n_words


def duplicate(value: Any) -> Any:
    """A deep copy. For a generator, `deepcopy` spends most of its time on a seed that it drops."""
    if not _is_mersenne(value):
        return copy.deepcopy(value)
    other = np.random.RandomState(np.random.MT19937(_NoSeed()))  # type: ignore[arg-type]
    other.seed(0)  # so that it forgets our class, which a pickle would name
    state = value.get_state(legacy=False)
    state["state"]["key"] = state["state"]["key"].tolist()  # which NumPy reads faster
    other.set_state(state)
    return other
