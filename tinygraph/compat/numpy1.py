"""NumPy 1's rules, under which all code for Theano was written, in Python 2 or 3.

The translation puts these functions around the expressions that could mean something else today.
Each leaves alone whatever is not NumPy's.
"""

import functools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

__all__ = [
    "classic_array", "classic_conversion", "classic_function", "classic_number", "classic_numbers",
    "classic_operation", "classic_sum",
]  # fmt: skip

# The dtype of a result

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "**": operator.pow,
    "+=": operator.iadd, "-=": operator.isub, "*=": operator.imul, "/=": operator.itruediv,
    "//=": operator.ifloordiv, "%=": operator.imod, "**=": operator.ipow,
    "<<": operator.lshift, "<<=": operator.ilshift, ">>": operator.rshift, ">>=": operator.irshift,
    "&": operator.and_, "|": operator.or_, "^": operator.xor,
    "&=": operator.iand, "|=": operator.ior, "^=": operator.ixor,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 2}
_NUMPYS = (np.ndarray, np.generic)
_ALWAYS_WIDE = {bool, int, float, str, list, tuple, np.float64, np.int64}  # the quick, usual case


def classic_operation(a: Any, symbol: str, b: Any) -> Any:
    """`a + b`, or another operator, with the dtype that NumPy 1 gave the result."""
    if type(a) not in _ALWAYS_WIDE or type(b) not in _ALWAYS_WIDE:
        if symbol in ("**", "**=") and _is_a_simple_power(a, b):
            b = a.dtype.type(b)
        a, b = by_value(a, b)
    return _OPERATORS[symbol](a, b)


def _is_a_simple_power(base: Any, exponent: Any) -> bool:
    """For a square, a root and the like, even an array without axes kept its dtype."""
    if type(base) is not np.ndarray or base.ndim or not _is_numeric(exponent) or np.ndim(exponent):
        return False
    if base.dtype.kind in "iu":
        return np.asarray(exponent).dtype.kind in "iu" and exponent == 2
    return base.dtype.kind == "f" and np.isrealobj(exponent) and exponent in (-1, 0, 0.5, 1, 2)


def by_value(a: Any, b: Any) -> tuple[Any, Any]:
    """The operands, converted so that NumPy 2 computes in the dtype that NumPy 1 chose.

    Beside an array, a scalar counted only by its value: float32 times `np.sqrt(2)` stayed float32.
    Beside another scalar, a Python number counted as 64 bits: `0.0 + np.float32(1)` was float64.
    """
    has_numpys = isinstance(a, _NUMPYS) or isinstance(b, _NUMPYS)
    if not (has_numpys and _is_numeric(a) and _is_numeric(b)):
        return a, b
    a_has_axes, b_has_axes = getattr(a, "ndim", 0) > 0, getattr(b, "ndim", 0) > 0
    if a_has_axes and b_has_axes:
        return a, b
    if a_has_axes:
        return a, _beside(a.dtype, b)
    if b_has_axes:
        return _beside(b.dtype, a), b
    return _widened(a), _widened(b)


def _is_numeric(x: Any) -> bool:
    if type(x) is np.ndarray or isinstance(x, np.generic | np.matrix | np.memmap):
        return x.dtype.kind in _RANKS
    return isinstance(x, float) or (isinstance(x, int) and -(2**63) <= x < 2**63)


def _widened(x: Any) -> Any:
    return x if isinstance(x, _NUMPYS) else np.asarray(x)[()]


def _beside(dtype: np.dtype, scalar: Any) -> Any:
    """`scalar`, in the narrowest dtype that holds both it and the elements of an array."""
    if dtype == np.float64:
        return scalar
    wide = _widened(scalar)
    if _RANKS[wide.dtype.kind] > _RANKS[dtype.kind]:
        return wide
    narrowest = np.min_scalar_type(wide)
    if narrowest.kind == "u" and dtype.kind == "i" and wide.dtype.kind != "b":
        narrowest = np.min_scalar_type(-1 - min(int(wide), 2**63 - 1))
    return wide.astype(np.promote_types(dtype, narrowest))


def classic_sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    """`sum`. It starts from Python's 0, so it added up bytes or float32 in 64 bits."""
    total = start
    for item in items:
        total = classic_operation(total, "+", item)
    return total


# Arrays of one element, as numbers


def _has_one_element(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.size == 1 and x.ndim > 0


def classic_number(x: Any) -> Any:
    """An array of one element as that number, which NumPy 1 took it for."""
    return np.asarray(x).reshape(())[()] if _has_one_element(x) else x


def classic_conversion(convert: Callable[..., Any]) -> Callable[..., Any]:
    """`float` or `int`, for `map` to call on the rows of a column."""
    return lambda x, *base: convert(classic_number(x), *base)


class _OneElement:
    """For `%`: a number where a number is asked for, and otherwise the array that it is."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __float__(self) -> float:
        return float(self.array.item())

    def __int__(self) -> int:
        return int(self.array.item())

    def __str__(self) -> str:
        return str(self.array)

    def __repr__(self) -> str:
        return repr(self.array)


class _ConvertedValues:
    """For `%`: a mapping that converts a value when it is asked for, since it may only then exist."""

    def __init__(self, convert: Callable[[Any], Any], mapping: Any) -> None:
        self.convert, self.mapping = convert, mapping

    def __getitem__(self, key: str) -> Any:
        return self.convert(self.mapping[key])

    def __str__(self) -> str:
        return str(self.mapping)

    def __repr__(self) -> str:
        return repr(self.mapping)


def each_formatted(convert: Callable[[Any], Any], values: Any) -> Any:
    """The right side of `"..." % values`, with `convert` applied to each value."""
    if isinstance(values, tuple):
        return tuple(map(convert, values))
    if isinstance(values, Mapping | _ConvertedValues):
        return _ConvertedValues(convert, values)
    return convert(values)


def classic_numbers(values: Any) -> Any:
    """The right side of `"%f" % values`, where an array of one element passes for a number."""
    return each_formatted(lambda x: _OneElement(x) if _has_one_element(x) else x, values)


# Indices and sizes


def classic_size(x: Any) -> Any:
    """A size, a shape or an index, with each float cut down to an integer, as until NumPy 1.12."""
    if isinstance(x, slice):
        return slice(*[classic_size(classic_number(end)) for end in (x.start, x.stop, x.step)])
    if type(x) in (tuple, list):
        return type(x)(map(classic_size, x))
    is_scalar = isinstance(x, _NUMPYS) and x.ndim == 0
    return int(x) if isinstance(x, float) or (is_scalar and x.dtype.kind == "f") else x


def _as_meant(key: list[Any]) -> Any:
    """Until NumPy 1.23, a short list that held more than numbers was an index for each axis."""
    if len(key) < 32:
        for item in key:
            is_sequence = isinstance(item, Sequence | np.ndarray) and not isinstance(item, str)
            if is_sequence or isinstance(item, slice) or item is None or item is Ellipsis:
                return tuple(key)
    return key


class _Indexed:
    """An array, for one subscript."""

    __slots__ = ("array",)

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list):
            key = _as_meant(key)
        try:
            return self.array[key]
        except (IndexError, TypeError):
            key = classic_size(key)
        return self.array[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, list):
            key = _as_meant(key)
        try:
            self.array[key] = value
            return
        except (IndexError, TypeError, ValueError):
            key, value = classic_size(key), classic_number(value)
        self.array[key] = value


def classic_array(x: Any) -> Any:
    """For `x[key]`: an array takes floats and lists of indices, and one element as a number."""
    return _Indexed(x) if isinstance(x, np.ndarray) else x


def classic_rows(rows: Any) -> Any:
    """A list as an array. Until NumPy 1.24, rows of unequal lengths gave one of objects."""
    if type(rows) not in (list, tuple):
        return rows
    try:
        return np.asarray(rows)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
    try:
        return np.array(rows, object)  # with as many axes as the rows agree on
    except ValueError:
        return np.fromiter(rows, object)


# Functions whose results have changed. Each stand-in gets the real function first.


def _of_two(function: Any, a: Any, b: Any, *others: Any, **options: Any) -> Any:
    return function(*by_value(a, b), *others, **options)


def _where(function: Any, condition: Any, *choices: Any) -> Any:
    return function(condition, *(by_value(*choices) if choices else ()))


def _clip(function: Any, *arguments: Any, **options: Any) -> Any:
    is_a_method = isinstance(getattr(function, "__self__", None), _NUMPYS)
    a = function.__self__ if is_a_method else arguments[0]
    given = list(arguments)
    bounds = slice(0, 2) if is_a_method else slice(1, 3)
    given[bounds] = [by_value(a, bound)[1] for bound in given[bounds]]
    for key in options.keys() & {"a_min", "a_max", "min", "max"}:
        options[key] = by_value(a, options[key])[1]
    return function(*given, **options)


def _rounding(function: Any, *arguments: Any, **options: Any) -> Any:
    result = function(*arguments, **options)
    if isinstance(result, _NUMPYS) and result.dtype.kind in "biu":
        return result.astype(np.promote_types(result.dtype, "float16"))
    return result


def _listing(function: Any, *arguments: Any, **options: Any) -> Any:
    result = function(*arguments, **options)
    return list(result) if isinstance(result, tuple) else result


def _stacking(function: Any, arrays: Any, *others: Any, **options: Any) -> Any:
    is_lazy = isinstance(arrays, Iterator) or not hasattr(arrays, "__getitem__")
    return function(list(arrays) if is_lazy else arrays, *others, **options)


def _sum(function: Any, a: Any, *others: Any, **options: Any) -> Any:
    return classic_sum(a) if isinstance(a, Iterator) else function(a, *others, **options)


def _array(function: Any, *arguments: Any, copy: Any = True, **options: Any) -> Any:
    return function(*arguments, copy=copy or None, **options)  # False meant: only if need be


def _unique(function: Any, *arguments: Any, **options: Any) -> Any:
    result = function(*arguments, **{"equal_nan": False} | options)
    has_an_axis = "axis" in options or len(arguments) > 4
    return tuple(map(np.ravel, result)) if type(result) is tuple and not has_an_axis else result


def _histogram(function: Any, *arguments: Any, normed: bool = False, **options: Any) -> Any:
    return function(*arguments, **{"density": normed} | options)


def _lstsq(function: Any, a: Any, b: Any, rcond: Any = -1) -> Any:
    return function(a, b, rcond)


def _solve(function: Any, a: Any, b: Any) -> Any:
    if np.ndim(a) > 2 and np.ndim(b) == np.ndim(a) - 1:  # a stack of vectors
        return function(a, np.asarray(b)[..., None])[..., 0]
    return function(a, b)


def _in_double(function: Any, a: Any, *others: Any, **options: Any) -> Any:
    a = np.asarray(a)
    return function(a.astype(np.promote_types(a.dtype, "float64")), *others, **options)


def _spaced(function: Any, *arguments: Any, **options: Any) -> Any:
    ends = [float(end) if isinstance(end, np.floating) else end for end in arguments[:2]]
    return function(*ends, *arguments[2:], **options)


def _mode(function: Any, a: Any, axis: Any = 0, *others: Any, **options: Any) -> Any:
    if axis is None:
        a, axis = np.ravel(a), 0
    return function(a, axis, *others, **{"keepdims": True} | options)


BINARY_FUNCTIONS = """
    add arctan2 divide equal floor_divide fmax fmin greater greater_equal hypot less less_equal
    logaddexp maximum minimum mod multiply not_equal power remainder subtract true_divide
""".split()
FOURIER_TRANSFORMS = "fft fft2 fftn ifft ifft2 ifftn irfft irfft2 irfftn rfft rfft2 rfftn".split()
LISTING_FUNCTIONS = "atleast_1d atleast_2d atleast_3d broadcast_arrays gradient meshgrid".split()
STACKING_FUNCTIONS = "column_stack dstack hstack stack vstack".split()
_STAND_INS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(BINARY_FUNCTIONS, _of_two),
    **dict.fromkeys(FOURIER_TRANSFORMS, _in_double),
    **dict.fromkeys(LISTING_FUNCTIONS, _listing),
    **dict.fromkeys(STACKING_FUNCTIONS, _stacking),
    **dict.fromkeys(["ceil", "floor", "trunc"], _rounding),
    **dict.fromkeys(["linspace", "logspace"], _spaced),
    "array": _array,
    "clip": _clip,
    "histogram": _histogram,
    "lstsq": _lstsq,
    "mode": _mode,
    "percentile": _in_double,
    "solve": _solve,
    "sum": _sum,
    "unique": _unique,
    "where": _where,
}
# Which positional arguments of NumPy's functions are sizes
SIZES = {
    **dict.fromkeys("empty full identity ndarray ones zeros".split(), slice(0, 1)),
    **dict.fromkeys("array_split repeat reshape resize roll split tile".split(), slice(1, 2)),
    **dict.fromkeys("random random_sample standard_normal".split(), slice(0, 1)),
    **dict.fromkeys("binomial linspace logspace normal randint uniform".split(), slice(2, 3)),
    **dict.fromkeys("eye rand randn".split(), slice(None)),
    "choice": slice(1, 2),
}
SIZE_KEYWORDS = ("num", "newshape", "repeats", "reps", "shape", "size")
# Which positional arguments become arrays, whatever their rows' lengths
ROWS = {
    **dict.fromkeys("array asanyarray asarray choice copy delete ndim permutation".split(), slice(0, 1)),
    **dict.fromkeys("shape size take array_split".split(), slice(0, 1)),
    **dict.fromkeys("save savez savez_compressed".split(), slice(1, None)),
}  # fmt: skip
_NUMPYS_MODULES = ("numpy", "numpy.fft", "numpy.linalg", "numpy.matlib")


def takes_any_rows(name: str, arguments: Sequence[Any], keywords: Collection[str]) -> bool:
    """Whether this call makes an array of a list, and is not told of which dtype."""
    has_a_dtype = name in ("array", "asanyarray", "asarray") and len(arguments) > 1
    return name in ROWS and not has_a_dtype and "dtype" not in keywords


def _is_numpys(function: Any) -> bool:
    """A name cannot tell: a program has its own `randn`, and `np.ma.array` has rules of its own."""
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc) or isinstance(owner, (*_NUMPYS, np.random.RandomState)):
        return True
    module = getattr(function, "__module__", None) or ""
    return module in _NUMPYS_MODULES or module.startswith("scipy.stats._stats")


def _call_as_before(function: Any, /, *arguments: Any, **options: Any) -> Any:
    name, given = function.__name__, list(arguments)
    if name in SIZES:
        is_an_arrays = isinstance(getattr(function, "__self__", None), _NUMPYS)
        sizes = slice(None) if is_an_arrays else SIZES[name]
        given[sizes] = map(classic_size, given[sizes])
        for key in options.keys() & SIZE_KEYWORDS:
            options[key] = classic_size(options[key])
    if takes_any_rows(name, given, options):
        given[ROWS[name]] = map(classic_rows, given[ROWS[name]])
        if "savez" in name:
            options = {key: classic_rows(rows) for key, rows in options.items()}
    if name in _STAND_INS:
        return _STAND_INS[name](function, *given, **options)
    return function(*given, **options)


def classic_function(function: Any) -> Any:
    """A function or a method of NumPy or SciPy, as it was. Any other is given back as it is."""
    return functools.partial(_call_as_before, function) if _is_numpys(function) else function
