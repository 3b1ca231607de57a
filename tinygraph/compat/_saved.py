"""One of Theano's objects as a pickle holds it, before it is rebuilt."""

import pickle
from typing import Any


class Saved:
    """Takes whatever an unpickler gives it. Each of Theano's classes gets a subclass of its name."""

    arguments: tuple[Any, ...]  # if the pickle called the class, or a function in its place
    is_whole = False  # whether its attributes have arrived

    def __new__(cls, *arguments: Any, **named: Any) -> "Saved":
        saved = super().__new__(cls)
        saved.arguments = arguments
        return saved

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple) and len(state) == 2 and isinstance(state[1], dict):
            state = (state[0] or {}) | state[1]  # a class with __slots__
        vars(self).update(state if isinstance(state, dict) else {"state": state}, is_whole=True)

    def _discard(self, *items: Any) -> None:
        """Theano's own containers hold only what its optimiser kept."""

    append = extend = add = __setitem__ = _discard

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the saved {self.path()} has no attribute {name!r}")

    @classmethod
    def path(cls) -> str:
        """The class as Theano named it."""
        return f"{cls.__module__}.{cls.__name__}"


def kind_of(x: Any) -> str:
    """The name of x's class in Theano, or "" if x is not a `Saved`."""
    return type(x).__name__ if isinstance(x, Saved) else ""


def cannot_rebuild(saved: Saved, why: object = "tinygraph has nothing like it") -> Exception:
    """The error for an object that has to stay behind."""
    return pickle.UnpicklingError(
        f"cannot rebuild {saved.path()} from Theano's pickle: {why}. "
        "With Theano, save the parameters' get_value() instead"
    )
