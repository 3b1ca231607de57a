"""Methods and attributes that Python 2's own objects had, and that have changed or gone.

Only at run time does it show whether `x.items()` is a dict's or a method of the program's own. So
each function here gets the owner, and gives a program's own attribute back as it is.
"""

import codecs
import itertools
import string
from collections.abc import Callable, Iterator, MappingView
from functools import partial
from typing import Any

import numpy as np

from tinygraph.compat._printing import shown
from tinygraph.compat._strings import classic_bytes, classic_string, classic_text

_OF_BYTES = ("base64", "bz2", "hex", "zip", "zlib")  # codecs from bytes to bytes


def _listed(name: str, owner: Any) -> Any:
    method = getattr(owner, name)

    def call(*arguments: Any, **named: Any) -> Any:
        result = method(*arguments, **named)
        return list(result) if isinstance(result, MappingView) else result  # type: ignore[call-overload]

    return call


def _translate(owner: Any) -> Any:
    def translate(table: Any, deleted: str = "") -> str:
        if table is not None and not isinstance(table, str | bytes):
            return owner.translate(table)  # a dict, as `unicode` took
        data = classic_bytes(owner).translate(classic_bytes(table), classic_bytes(deleted))
        return classic_text(data)

    return translate if isinstance(owner, str) else owner.translate


class _Formatter(string.Formatter):
    """For one call of `format`. It also reaches the float that a field such as `{0[1]}` names."""

    def __init__(self) -> None:
        self.positions = itertools.count()

    def parse(self, template: Any) -> Iterator[Any]:
        for text, field, specification, conversion in super().parse(template):
            if field is not None and field[:1] in ("", ".", "["):  # the base numbers only `{}`
                field = f"{next(self.positions)}{field}"
            yield text, field, specification, conversion

    def get_field(self, field: str, values: Any, named: Any) -> Any:
        value, key = super().get_field(field, values, named)
        return shown(value), key


def _format(owner: Any) -> Any:
    def format(*values: Any, **named: Any) -> str:
        return _Formatter().vformat(classic_text(owner), values, named)

    is_built_in = isinstance(owner, bytes) or getattr(type(owner), "format", None) is str.format
    return format if is_built_in else owner.format


def _recoding(name: str, owner: Any) -> Any:
    def recode(encoding: str = "utf-8", errors: str = "strict") -> Any:
        data = bytes(classic_bytes(owner))
        if encoding.removesuffix("_codec") in _OF_BYTES:
            return classic_string(getattr(codecs, name)(data, encoding))
        if name == "decode":
            is_escaped = encoding.replace("-", "_") == "string_escape"
            return data.decode("unicode_escape" if is_escaped else encoding, errors)
        return classic_string(classic_text(owner).encode(encoding, errors))

    return recode if isinstance(owner, str | bytes) else getattr(owner, name)


def _iterating(owner: Any) -> Any:
    if isinstance(owner, str | bytes):  # so programs told a name from a list of names
        raise AttributeError("a string of Python 2 has no __iter__")
    return owner.__iter__


# For an object that has the attribute today, and may need it changed
_CHANGED: dict[str, Callable[[Any], Any]] = {
    **{name: partial(_listed, name) for name in ("keys", "values", "items")},
    **{name: partial(_recoding, name) for name in ("encode", "decode")},
    "__iter__": _iterating,
    "format": _format,
    "translate": _translate,
}
# For an object that lacks it: what it must have instead, and the attribute as it was
REMOVED: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "iterkeys": ("keys", lambda x: lambda: iter(x.keys())),
    "itervalues": ("values", lambda x: lambda: iter(x.values())),
    "iteritems": ("items", lambda x: lambda: iter(x.items())),
    "viewkeys": ("keys", lambda x: x.keys),
    "viewvalues": ("values", lambda x: x.values),
    "viewitems": ("items", lambda x: x.items),
    "has_key": ("keys", lambda x: lambda key: key in x),
    "next": ("__next__", lambda x: x.__next__),
    "xreadlines": ("readlines", lambda x: lambda: iter(x)),
    "func_name": ("__code__", lambda function: function.__name__),
    "func_code": ("__code__", lambda function: function.__code__),
    "func_defaults": ("__code__", lambda function: function.__defaults__),
    "im_func": ("__func__", lambda method: method.__func__),
    "im_self": ("__func__", lambda method: method.__self__),
    "message": ("with_traceback", lambda error: error.args[0] if len(error.args) == 1 else ""),
    "tostring": ("tobytes", lambda x: lambda *order: classic_string(x.tobytes(*order))),
    "ptp": ("__array_ufunc__", lambda x: partial(np.ptp, x)),
    "newbyteorder": ("byteswap", lambda x: lambda *order: x.view(x.dtype.newbyteorder(*order))),
}


class classic:
    """`classic(x).name` is the attribute as Python 2 and NumPy 1 had it."""

    def __init__(self, owner: Any) -> None:
        self.__owner = owner

    def __getattr__(self, name: str) -> Any:
        owner = self.__owner
        if name in _CHANGED:
            return _CHANGED[name](owner)
        successor, as_it_was = REMOVED[name]
        try:
            return getattr(owner, name)
        except AttributeError:
            if not hasattr(owner, successor):
                raise
        return as_it_was(owner)
