"""A strict stand-in for CuPy, so that the CUDA path runs without a GPU.

It has only what tinygraph calls, under CuPy's signatures, and CuPy's traps: host and device arrays do not mix, indices
out of range wrap, a repeated index keeps another value than NumPy's, and new memory holds rubbish. It counts transfers.
Kernels are built by the host's C++ compiler, and their threads run one by one, last first.
"""

import ctypes
import itertools
import re
import subprocess
import tempfile
from collections import Counter
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.special

cupy = ModuleType("cupy")
counts = Counter()  # upload, download, their bytes, kernel and gemm
# `largest` is the most bytes in one allocation.
machine = SimpleNamespace(gpus=2, current=0, largest=float("inf"))
kernels = {}  # the text of each kernel so far, and its options
_built = {}


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total):
        super().__init__(
            f"Out of memory allocating {size:,} bytes (allocated so far: {total:,} bytes)."
        )


class Pointer:
    def __init__(self, memory, offset, gpu):
        self.memory, self.offset, self.gpu = memory, offset, gpu

    def __add__(self, offset):
        return Pointer(self.memory, self.offset + offset, self.gpu)


def _root(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _wrap(result):
    if isinstance(result, tuple):
        return tuple(map(_wrap, result))
    array = object.__new__(ndarray)
    array._array, array.device = np.asarray(result), SimpleNamespace(id=machine.current)
    if array._array.base is None and array.nbytes > machine.largest:
        raise OutOfMemoryError(array.nbytes, 0)
    return array


def _unwrap(x):
    if isinstance(x, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(x, list | tuple):
        return type(x)(map(_unwrap, x))
    if isinstance(x, ndarray) and x.device.id != machine.current:
        raise ValueError("The device where the array resides is different from the current device")
    return x._array if isinstance(x, ndarray) else x


def _on_device(function):
    def call(*arguments, **named):
        with np.errstate(all="ignore"):
            return _wrap(
                function(
                    *_unwrap(arguments), **{name: _unwrap(value) for name, value in named.items()}
                )
            )

    return call


def _wrapped_key(key, shape):
    """The key with its index arrays taken modulo their axes. Also whether it has any."""
    parts = list(_unwrap(key if isinstance(key, tuple) else (key,)))
    widths = [
        0 if x is None or x is ... else x.ndim if getattr(x, "dtype", None) == np.bool_ else 1
        for x in parts
    ]
    axis, fancy = 0, False
    for place, (part, width) in enumerate(zip(parts, widths)):
        if isinstance(part, np.ndarray) and part.dtype != bool:
            parts[place], fancy = part.astype("int64") % max(shape[axis], 1), True
        axis += len(shape) - sum(widths) if part is ... else width
    return tuple(parts) + (...,) * all(part is not ... for part in parts), fancy


class ufunc:
    def __init__(self, function):
        self.function = function

    def __call__(self, *arguments, **named):
        if any(isinstance(x, list | tuple) for x in arguments):
            raise TypeError("Unsupported type <class 'list'>")
        return _on_device(self.function)(*arguments, **named)

    def at(self, a, indices, b):
        if (
            self.function not in (np.add, np.maximum)
            or a.itemsize < 4
            and (self.function, a.dtype) != (np.add, "e")
        ):
            raise TypeError(f"cupy.{self.function.__name__}.at does not support {a.dtype}")
        with np.errstate(all="ignore"):
            self.function.at(_unwrap(a), _wrapped_key(indices, a.shape)[0], _unwrap(b))


def _floor_divide(a, b):
    return np.floor(a / b) if a.dtype.kind == "f" else np.floor_divide(a, b)


def _power(a, b):  # no error for a negative integer exponent
    return (
        np.power(a, b) if a.dtype.kind == "f" else np.where(b < 0, 0, np.power(a, np.maximum(b, 0)))
    )


for _name in """absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or bitwise_xor
        ceil cos cosh divide equal exp exp2 expm1 floor fmod greater greater_equal invert isinf isnan less less_equal
        log log10 log1p log2 maximum minimum multiply negative not_equal reciprocal rint sign sin sinh sqrt square
        subtract tan tanh trunc""".split():
    setattr(cupy, _name, ufunc(getattr(np, _name)))
cupy.floor_divide, cupy.power = ufunc(_floor_divide), ufunc(_power)
cupy.remainder = ufunc(lambda a, b: a - _floor_divide(a, b) * b if a.dtype.kind == "f" else a % b)
# Found in cupyx.scipy.special.
_SPECIAL = {"erf": ufunc(scipy.special.erf), "erfc": ufunc(scipy.special.erfc)}


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, shape, dtype, memptr, strides=None):
        # NumPy refuses an array that would reach outside the memory.
        self._array = np.ndarray(shape, dtype, memptr.memory, memptr.offset, strides)
        self.device = SimpleNamespace(id=memptr.gpu)
        assert self._array.flags.aligned

    def __getattr__(self, name):
        if name in ("shape", "ndim", "size", "dtype", "itemsize", "nbytes"):
            return getattr(self._array, name)
        if name in (
            "reshape",
            "transpose",
            "ravel",
            "copy",
            "astype",
            "any",
            "argmax",
            "cumsum",
            "cumprod",
        ):
            return lambda *arguments, **named: _on_device(getattr(np.ndarray, name))(
                self, *arguments, **named
            )
        if name in ("item", "tolist"):
            return getattr(self.get(), name)
        raise AttributeError(name)

    @property
    def T(self):
        return self.transpose()

    @property
    def data(self):
        root = _root(self._array)
        return Pointer(
            root.ravel("K").view("uint8"),
            self._array.ctypes.data - root.ctypes.data,
            self.device.id,
        )

    def get(self):
        counts.update(download=1, bytes_down=self.nbytes)
        return self._array.copy()

    def fill(self, value):
        _unwrap(self).fill(value)

    def sum(self, axis=None, dtype=None, out=None, keepdims=False):
        return _on_device(np.sum)(self, axis, dtype, out, keepdims)

    def prod(self, axis=None, dtype=None, out=None, keepdims=False):
        return _on_device(np.prod)(self, axis, dtype, out, keepdims)

    def max(self, axis=None, out=None, keepdims=False):
        return _on_device(np.max)(self, axis, out, keepdims)

    def min(self, axis=None, out=None, keepdims=False):
        return _on_device(np.min)(self, axis, out, keepdims)

    def take(self, indices, axis=None, out=None):
        assert out.dtype == self.dtype
        return _on_device(np.take)(self, indices, axis, out, "wrap")

    def __getitem__(self, key):
        return _wrap(_unwrap(self)[_wrapped_key(key, self.shape)[0]])

    def __setitem__(self, key, value):
        (key, fancy), value, array = _wrapped_key(key, self.shape), _unwrap(value), _unwrap(self)
        if fancy:  # the first value stays
            places = np.arange(array.size).reshape(array.shape)[key]
            array.flat[places.ravel()[::-1]] = np.broadcast_to(value, places.shape).ravel()[::-1]
        else:
            with np.errstate(all="ignore"):
                array[key] = value

    def __array_ufunc__(self, function, method, *inputs, **named):
        assert method == "__call__"
        return (_SPECIAL.get(function.__name__) or getattr(cupy, function.__name__))(
            *inputs, **named
        )

    def __array_function__(self, function, types, arguments, named):
        return getattr(cupy, function.__name__)(*arguments, **named)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __reduce__(self):
        raise TypeError("this pickle could be loaded only on a machine with a GPU")

    def __deepcopy__(self, memo):
        return self.copy()

    def __len__(self):
        return len(self._array)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, form):
        return format(self.get(), form)

    def __str__(self):
        return str(self.get())


def _array(a, dtype=None, *, order="K", copy=True):
    if isinstance(a, ndarray):
        return _wrap(np.array(_unwrap(a), dtype, order=order, copy=copy))
    moved = _wrap(np.array(a, dtype, order=order))
    assert moved.dtype.kind in "biuf"
    counts.update(upload=1, bytes_up=moved.nbytes)
    return moved


def _empty(shape, dtype=float):
    return _wrap(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 101, dtype))


def _broadcast_to(array, shape):
    assert isinstance(array, ndarray) and min(shape, default=0) >= 0, (
        "CuPy does not check the lengths"
    )
    return _on_device(np.broadcast_to)(array, shape)


def _gemm(transa, transb, a, b, out=None, alpha=1.0, beta=0.0):
    assert transa == transb == "N" and a.ndim == b.ndim == 2 and a.dtype == b.dtype == out.dtype
    assert a.dtype.char in "fd" and out.shape == (a.shape[0], b.shape[1]) and a.size and b.size
    a, b, out = _unwrap((a, b, out))
    assert not np.shares_memory(out, a) and not np.shares_memory(out, b) and out.flags.forc
    counts.update(gemm=1, upload=int(isinstance(alpha, ndarray) != isinstance(beta, ndarray)))
    alpha, beta = (
        np.asarray(x._array if isinstance(x, ndarray) else x, a.dtype).reshape(())
        for x in (alpha, beta)
    )
    with np.errstate(all="ignore"):
        out[...] = alpha * (a @ b) + (beta * out if beta else 0)


_C_TYPES = {
    "bool": "?",
    "signed char": "i1",
    "short": "i2",
    "int": "i4",
    "long long": "i8",
    "unsigned char": "u1",
    "unsigned short": "u2",
    "unsigned int": "u4",
    "unsigned long long": "u8",
    "float": "f4",
    "double": "f8",
}
_UNARY = """fabs sqrt exp exp2 expm1 log log2 log10 log1p erf erfc sin cos tan asin acos atan sinh cosh tanh asinh acosh
    atanh floor ceil trunc rint round""".split()
_folder = tempfile.TemporaryDirectory()
_numbers = itertools.count()


def _build(texts):
    """All in one run of the compiler, and with no header, since that is what takes the time."""
    lines = ["#define __global__", "static struct { unsigned x; } blockIdx, blockDim, threadIdx;"]
    words = " ".join(texts)
    for name in [name for name in [*_UNARY, "pow", "atan2"] if f"{name}(" in words]:
        for kind, suffix in [("float", "f"), ("double", "")]:
            head, call = (f"{kind} a", "a") if name in _UNARY else (f"{kind} a, {kind} b", "a, b")
            body = f"return __builtin_{name}{suffix}({call});"
            lines.append(f"namespace gpu {{ static {kind} {name}({head}) {{ {body} }} }}")
    for number, text in enumerate(texts):
        head = re.search(r"loop\((.*?)\)", text)[1]
        lines += [
            "namespace gpu {",
            text.replace("loop(", f"loop{number}("),
            f'extern "C" void launch{number}(unsigned blocks, unsigned threads, {head}) {{ blockDim.x = threads;',
            "for (blockIdx.x = blocks; blockIdx.x--;) for (threadIdx.x = threads; threadIdx.x--;)",
            f"loop{number}({', '.join(part.split()[-1] for part in head.split(','))}); }} }}",
        ]
    path = f"{_folder.name}/{next(_numbers)}.so"
    subprocess.run(
        [
            "c++",
            "-xc++",
            "-",
            "-pipe",
            "-shared",
            "-fPIC",
            "-nostdlib",
            "-ffp-contract=off",
            "-o",
            path,
        ],
        input="\n".join(lines),
        text=True,
        check=True,
    )
    library = ctypes.PyDLL(path)  # it keeps the GIL, so launches take turns, as on one stream
    _built.update({text: library[f"launch{number}"] for number, text in enumerate(texts)})


class RawKernel:
    def __init__(self, code, name, options=()):
        assert f" {name}(" in code and isinstance(options, tuple)
        self.code, kernels[code] = code, options
        self.types = [
            part.strip().rpartition(" ")[0]
            for part in re.search(r"loop\((.*?)\)", code)[1].split(",")
        ]

    def compile(self):
        if self.code not in _built:
            # A test at float64 is often run next at float32, so those are built ahead.
            waiting = [text for text in kernels if text not in _built]
            _build(
                list(
                    {*waiting, *(text.replace("double", "float") for text in waiting)}
                    - _built.keys()
                )
            )

    def __call__(self, grid, block, args):
        """CuPy checks no argument, so each must be exactly what its parameter says."""
        assert (
            isinstance(args, tuple)
            and len(args) == len(self.types)
            and grid[0] > 0
            and 0 < block[0] <= 1024
        )
        passed = []
        for kind, argument in zip(self.types, args):
            value = _unwrap(argument) if kind.endswith("*") else np.asarray(argument)
            if kind == "unsigned char*" and value.dtype == bool:
                value = value.view("uint8")
            assert value.dtype == _C_TYPES[kind.rstrip("*")] and value.flags.c_contiguous, (
                kind,
                value.dtype,
            )
            passed.append(
                ctypes.c_void_p(value.ctypes.data)
                if kind.endswith("*")
                else np.ctypeslib.as_ctypes_type(value.dtype)(value.item())
            )
        self.compile()
        counts.update(kernel=1)
        _built[self.code](*grid, *block, *passed)


def _count_gpus():
    if not machine.gpus:
        raise RuntimeError(
            "cudaErrorInsufficientDriver: CUDA driver version is insufficient for CUDA runtime version"
        )
    return machine.gpus


for _name in "arange argsort concatenate dot full matmul nonzero stack where zeros".split():
    setattr(cupy, _name, _on_device(getattr(np, _name)))
vars(cupy).update(
    ndarray=ndarray, RawKernel=RawKernel, empty=_empty, broadcast_to=_broadcast_to, array=_array
)
cupy.asarray = lambda a, dtype=None, order=None: _array(a, dtype, order=order or "K", copy=None)
cupy.ascontiguousarray = _on_device(np.ascontiguousarray)
cupy.cublas = SimpleNamespace(gemm=_gemm)
cupy.__version__ = "stand-in"
_runtime = SimpleNamespace(
    getDeviceCount=_count_gpus, getDeviceProperties=lambda number: {"name": b"no GPU"}
)
cupy.cuda = SimpleNamespace(
    runtime=_runtime,
    Device=lambda number: SimpleNamespace(use=lambda: setattr(machine, "current", number)),
)
MODULES = {"cupy": cupy, "cupy.cublas": cupy.cublas}
