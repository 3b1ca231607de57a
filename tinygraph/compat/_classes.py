"""Python 2's special methods, and how its generators ended."""

import contextlib
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Generator, Iterator
from typing import Any

# Each old name, and the one that Python calls today.
RENAMED = {
    "next": "__next__",
    "__nonzero__": "__bool__",
    "__div__": "__truediv__",
    "__rdiv__": "__rtruediv__",
    "__idiv__": "__itruediv__",
    "__long__": "__int__",
}
SLICING = {"__getslice__": "__getitem__", "__setslice__": "__setitem__", "__delslice__": "__delitem__"}  # fmt: skip
_COMPARISONS = "__eq__ __ne__ __lt__ __le__ __gt__ __ge__".split()


class ClassicClass:
    """A base under which a class's special methods mean what they did in Python 2."""

    __slots__ = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        own = dict(vars(cls))
        added: dict[str, Any] = {}
        for old, new in RENAMED.items():
            if callable(own.get(old)) and new not in own:
                added[new] = _calling(old)
        if (
            "__getitem__" in own
            and issubclass(cls, list | tuple)
            and not hasattr(cls, "__getslice__")
        ):
            cls.__getslice__ = _built_in_slice  # type: ignore[union-attr]
        for old, new in SLICING.items():
            if old in own or (new in own and hasattr(cls, old)):
                added[new] = _slicing(old, getattr(cls, new, None))
        if "__cmp__" in own:
            added |= {name: _by_cmp(name) for name in _COMPARISONS if _lacks(cls, name)}
        elif "__eq__" in own and _lacks(cls, "__ne__"):
            added["__ne__"] = lambda self, other: self is not other  # it did not follow from ==
        if "__eq__" in own and own.get("__hash__") is None:  # nor did == take the hash away
            added["__hash__"] = super(cls, cls).__hash__  # type: ignore[arg-type]
        for name, method in added.items():
            setattr(cls, name, method)


class OldStyleClass(ClassicClass):
    """The same for a class without `object` among its bases, whose instances were plainer."""

    _is_old = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        bases = set(cls.__bases__) - {ClassicClass}
        cls._is_old = OldStyleClass in bases or all(vars(base).get("_is_old") for base in bases)
        if not cls._is_old:  # one new base made a class new, with all that it inherited
            for name in dir(cls):
                if isinstance(found := inspect.getattr_static(cls, name, None), _Getter):
                    setattr(cls, name, found.whole)
            return
        for name, value in list(vars(cls).items()):
            if isinstance(value, property):
                setattr(cls, name, _Getter(value))
        if "__getattr__" in vars(cls) and not hasattr(cls, "__bool__"):
            cls.__bool__ = _truth  # type: ignore[attr-defined]


class _Getter:
    """A property that an assignment hides, without calling its setter."""

    def __init__(self, whole: property) -> None:
        self.whole = whole

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self.whole.__get__(instance, owner)


def _truth(self: Any) -> bool:
    """Python 2 asked the instance, and so its `__getattr__`. Today it asks the class alone."""
    for name in ("__nonzero__", "__bool__"):
        with contextlib.suppress(AttributeError):
            return bool(self.__getattr__(name)())
    length = getattr(self, "__len__", None)
    return length is None or length() > 0


def _built_in_slice(self: Any, start: int, stop: int) -> Any:
    """A list or a tuple took its own slices, whatever a subclass made of `__getitem__`."""
    base: Any = list if isinstance(self, list) else tuple
    return base.__getitem__(self, slice(max(start, 0), max(stop, 0)))


def _lacks(cls: type, name: str) -> bool:
    return getattr(cls, name) is getattr(object, name)


def _calling(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: getattr(self, name)(*arguments)


def _by_cmp(name: str) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        sign = self.__cmp__(other)
        return sign if sign is NotImplemented else getattr(operator, name)(sign, 0)

    return method


def _slicing(name: str, for_other_keys: Any) -> Callable[..., Any]:
    """`x[a:b]` called a method of its own, with two integers that were not negative."""

    def method(self: Any, key: Any, *value: Any) -> Any:
        if not isinstance(key, slice) or key.step is not None:
            if for_other_keys is None:
                raise TypeError(f"{type(self).__name__} takes only a slice as its index")
            return for_other_keys(self, key, *value)
        ends = [key.start or 0, sys.maxsize if key.stop is None else key.stop]
        if hasattr(self, "__len__"):
            ends = [end + len(self) if end < 0 else end for end in ends]
        return getattr(self, name)(*ends, *value)

    return method


def classic_iterator(items: Iterator[Any]) -> Generator[Any, Any, None]:
    """A generator that a StopIteration inside it simply ends, as until Python 3.7."""
    try:
        yield from items
    except RuntimeError as error:
        if not isinstance(error.__cause__, StopIteration):
            raise


def classic_generator(function: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    """The same, as a decorator."""

    @functools.wraps(function)
    def generator(*arguments: Any, **named: Any) -> Iterator[Any]:
        try:  # not by `classic_iterator`, which would deepen a recursion by one more frame
            yield from function(*arguments, **named)
        except RuntimeError as error:
            if not isinstance(error.__cause__, StopIteration):
                raise

    return generator
