"""Stop where NumPy 2 wraps a sum that NumPy 1 would have widened.

`sum(pixels)` starts from the Python integer 0. NumPy 1 made `0 + numpy.uint8(200)` an int64, and so
got the right total. NumPy 2 keeps it uint8, wraps at 256, and only warns.
"""

import linecache
import re
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from types import FrameType

import numpy as np

_WARNING = "overflow encountered in scalar (add|subtract|multiply)"
_LIBRARIES = sysconfig.get_path("purelib"), sysconfig.get_path("platlib")


def stop_at_wrapped_sums() -> None:
    """From now on, such a sum in the user's code is an OverflowError, even with warnings off."""
    if np.geterr()["over"] == "warn" and np.geterrcall() is None:
        np.seterrcall(_OverflowLog())
        warned = [kind for kind, reaction in np.geterr().items() if reaction == "warn"]
        np.seterr(**dict.fromkeys(warned, "log"))  # type: ignore[arg-type]


class _OverflowLog:
    """NumPy writes here what it would warn of. All but a wrapped sum gets its usual warning."""

    def write(self, entry: str) -> None:
        message = entry.removeprefix("Warning: ").strip()
        frame, level = sys._getframe(1), 2
        while frame.f_back and frame.f_globals.get("__package__") == __package__:
            frame, level = frame.f_back, level + 1  # it belongs to the line that called a shim
        is_the_users = not frame.f_code.co_filename.startswith(_LIBRARIES)
        if re.match(_WARNING, message) and is_the_users and _is_about_narrow_integers(frame):
            raise OverflowError(
                "a sum or product of NumPy's small integers, such as uint8, has overflowed. "
                "NumPy 1 widened them to int64 beside a Python integer, but NumPy 2 does not: "
                "convert them first, with int(x) or x.astype(int)"
            )
        warnings.warn(message, RuntimeWarning, stacklevel=level)


def _is_about_narrow_integers(frame: FrameType) -> bool:
    """The warning is the same for floats and does not tell, so look at what the line names."""
    dtypes = list(_dtypes_named(frame))
    return not dtypes or any(dtype.kind in "iu" and dtype.itemsize < 8 for dtype in dtypes)


def _dtypes_named(frame: FrameType) -> Iterator[np.dtype]:
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    yield from map(np.dtype, re.findall(r"\b(?:u?int(?:8|16|32|64)|float(?:16|32|64))\b", line))
    for path in re.findall(r"[A-Za-z_][\w.]*", line):
        first, *attributes = path.split(".")
        value = frame.f_locals.get(first, frame.f_globals.get(first))
        for name in attributes:
            value = getattr(value, "__dict__", {}).get(name, value)
        while isinstance(value, list | tuple) and value and value[0] is not value:
            value = value[0]
        if isinstance(value, np.ndarray | np.generic):
            yield value.dtype
