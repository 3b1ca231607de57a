"""What CuPy takes from NVIDIA's prebuilt libraries, in NumPy: products, reductions and sorting."""

import ctypes
import math
import sys
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np

CUBLAS_CONSTANTS = {
    "OP_N": 0,
    "OP_T": 1,
    "OP_C": 2,
    "POINTER_MODE_HOST": 0,
    "POINTER_MODE_DEVICE": 1,
    "COMPUTE_32F": 68,
    "COMPUTE_32F_PEDANTIC": 69,
    "COMPUTE_32F_FAST_TF32": 77,
    "COMPUTE_64F": 70,
    "COMPUTE_64F_PEDANTIC": 71,
    "GEMM_DEFAULT": -1,
    "GEMM_DEFAULT_TENSOR_OP": 99,
}
DTYPES = {0: "float32", 1: "float64", 2: "float16"}  # by CUDA's numbers for them


class Matrices(NamedTuple):
    """A stack of column-major matrices, as cuBLAS is told of it."""

    address: int
    leading: int  # elements from one column to the next
    stride: int = 0  # and from one matrix to the next


class Libraries:
    """`is_inside` and `enqueue` are functions of driver.cpp, and `idle` is its variable."""

    def __init__(self, is_inside, enqueue, idle):
        self.is_inside, self.enqueue, self.idle = is_inside, enqueue, idle
        self.factors_are_on_device = 0

    def vector(self, address, size, dtype, is_on_device=True):
        """A NumPy view of so many elements."""
        if not size:
            return np.zeros(0, dtype)
        nbytes = size * np.dtype(dtype).itemsize
        if is_on_device and not self.is_inside(address, nbytes):
            raise SystemError("emulated GPU: a library's operand is out of bounds")
        return np.frombuffer((ctypes.c_char * nbytes).from_address(address), dtype)

    # cuBLAS

    def replace_cublas(self):
        from cupy_backends.cuda import libs

        cublas = ModuleType("cupy_backends.cuda.libs.cublas")
        vars(cublas).update({f"CUBLAS_{name}": value for name, value in CUBLAS_CONSTANTS.items()})
        vars(cublas).update(
            create=lambda: 1,
            destroy=lambda handle: None,
            getPointerMode=lambda handle: self.factors_are_on_device,
            setPointerMode=lambda handle, mode: setattr(self, "factors_are_on_device", mode),
            sgemm=partial(self.gemm, "float32"),
            dgemm=partial(self.gemm, "float64"),
            gemmEx=self.gemm_of_any_type,
            sgemmStridedBatched=partial(self.batched, "float32"),
            dgemmStridedBatched=partial(self.batched, "float64"),
            gemmStridedBatchedEx=self.batched_of_any_type,
        )
        sys.modules[cublas.__name__] = libs.cublas = cublas

    def gemm(self, dtype, handle, *arguments):
        *form, alpha, a, lda, b, ldb, beta, c, ldc = arguments
        operands = Matrices(a, lda), Matrices(b, ldb), Matrices(c, ldc)
        self.multiply(dtype, form, alpha, beta, operands)

    def gemm_of_any_type(self, handle, *arguments):
        *form, alpha, a, kind, lda, b, _, ldb, beta, c, _, ldc = arguments[:16]
        self.gemm(DTYPES[kind], handle, *form, alpha, a, lda, b, ldb, beta, c, ldc)

    def batched(self, dtype, handle, *arguments):
        form, alpha, beta, count = arguments[:5], arguments[5], arguments[12], arguments[16]
        operands = [Matrices(*arguments[start : start + 3]) for start in (6, 9, 13)]
        self.multiply(dtype, form, alpha, beta, operands, count)

    def batched_of_any_type(self, handle, *arguments):
        places_of_types = 7, 11, 16
        others = [x for place, x in enumerate(arguments[:20]) if place not in places_of_types]
        self.batched(DTYPES[arguments[7]], handle, *others)

    def matrix(self, stack, number, shape, dtype, is_transposed=False):
        rows, columns = shape[::-1] if is_transposed else shape
        assert stack.leading >= max(1, rows), "emulated GPU: CUBLAS_STATUS_INVALID_VALUE"
        itemsize = np.dtype(dtype).itemsize
        size = stack.leading * (columns - 1) + rows if rows and columns else 0
        flat = self.vector(stack.address + number * stack.stride * itemsize, size, dtype)
        strides = itemsize, stack.leading * itemsize
        matrix = np.lib.stride_tricks.as_strided(flat, (rows, columns), strides)
        return matrix.T if is_transposed else matrix

    def multiply(self, dtype, form, alpha, beta, operands, count=1):
        """Queue `count` products as one call."""
        stream = self.cupy.cuda.get_current_stream().ptr
        if self.cupy.cuda.runtime.streamIsCapturing(stream):
            raise NotImplementedError("CuPy does not call cuBLAS during stream capture")
        if self.idle.value:
            return self.enqueue(stream, None, 0, 0)

        (flip_a, flip_b, rows, columns, terms), (lefts, rights, outs) = form, operands
        triples = []
        for number in range(count):
            a = self.matrix(lefts, number, (rows, terms), dtype, flip_a)
            b = self.matrix(rights, number, (terms, columns), dtype, flip_b)
            out = self.matrix(outs, number, (rows, columns), dtype)
            overlaps = np.may_share_memory(out, a) or np.may_share_memory(out, b)
            assert not overlaps, "emulated GPU: gemm's result overlaps an operand"
            triples.append((a, b, out))

        # Factors on the host are read now, and those on the device when the product runs.
        wide = np.promote_types(dtype, "float32")
        factors = [self.vector(x, 1, wide, self.factors_are_on_device) for x in (alpha, beta)]
        if not self.factors_are_on_device:
            factors = [factor.copy() for factor in factors]

        @np.errstate(all="ignore")
        def products():
            (alpha,), (beta,) = factors
            for a, b, out in triples:
                product = alpha * (a.astype(wide) @ b.astype(wide)) if alpha else 0
                out[...] = product + (beta * out if beta else 0)

        self.enqueue(stream, products, 0, 0)

    # CUB and Thrust

    def replace_the_others(self, cupy):
        from cupy.cuda import cub, thrust

        self.cupy = cupy
        names = ["sum", "prod", "min", "max", "argmax", "argmin"]
        self.reductions = {getattr(cub, f"CUPY_CUB_{name.upper()}"): name for name in names}
        cub.device_reduce = cub.device_segmented_reduce = self.reduce
        thrust.argsort = self.argsort

    def view(self, x):
        order = "C" if x.flags.c_contiguous else "F"
        return self.vector(x.data.ptr, x.size, x.dtype).reshape(x.shape, order=order)

    def reduce(self, x, op, axes, out_axes, out=None, keepdims=False, contiguous_size=0):
        name, order = self.reductions[op], "C" if x.flags.c_contiguous else "F"
        kept = [axis for axis in range(x.ndim) if keepdims or axis not in axes]
        shape = [1 if axis in axes else x.shape[axis] for axis in kept]
        result = self.cupy.ndarray(shape, "int64" if "arg" in name else x.dtype, order=order)
        source, target = (None, None) if self.idle.value else (self.view(x), self.view(result))

        @np.errstate(all="ignore")
        def fold():
            method = getattr(source, name)
            target[...] = method() if "arg" in name else method(axes, keepdims=bool(keepdims))

        self.enqueue(self.cupy.cuda.get_current_stream().ptr, fold, x.data.ptr, result.data.ptr)
        if out is None:
            return result
        assert out.shape == result.shape
        self.cupy._core.elementwise_copy(result, out)
        return out

    def argsort(self, dtype, indices, data, keys, shape):
        stream, size = self.cupy.cuda.get_current_stream(), math.prod(shape)
        source = self.vector(data, size, dtype).reshape(shape)
        target = self.vector(indices, size, "int64").reshape(shape)
        self.enqueue(stream.ptr, lambda: np.copyto(target, source.argsort(-1, kind="stable")), 0, 0)
        stream.synchronize()  # Thrust waits, so it cannot be recorded
