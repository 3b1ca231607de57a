"""Products and reductions, as elements that each combine many terms.

Several threads, the *lanes*, share the terms of one element, and then combine what they have in
shared memory. So a product with one vector still has work for every part of the GPU.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tinygraph.backends.cuda.expanding import Refold
from tinygraph.backends.cuda.kernels import Text, coordinate, offset_of
from tinygraph.ops.linalg import BatchedDot
from tinygraph.plan.arrays import Array, View
from tinygraph.plan.formulas import C_TYPES
from tinygraph.plan.fuse import stored_type
from tinygraph.plan.instructions import AddProduct, AddTwoProducts, Compute, Fold, Product


class Factor(NamedTuple):
    """An operand. Term k of element i lies at the offset of i in `elements` plus that of k in `terms`."""

    elements: View
    terms: View

    def term(self, text: Text, k: str) -> str:
        term = text.at(self.elements, offset_of(self.elements, "i"), offset_of(self.terms, k))
        return f"({term} != 0)" if self.elements.dtype == "bool" else term

    @property
    def footprint(self) -> int:
        """How many different numbers it has."""
        axes = zip(self.elements.shape, self.elements.strides)
        return self.terms.size * math.prod(length for length, stride in axes if stride)


@dataclass
class Sum:
    """For each element, the sum of the products of its factors' terms. Or another `kind` of `Fold`."""

    kind: str
    dtype: str
    factors: list[Factor]

    @property
    def terms(self) -> int:
        return self.factors[0].terms.size

    @property
    def has_adjacent_terms(self) -> bool:
        """Whether in the largest operand it is the terms that lie side by side, not the elements."""
        largest = max(self.factors, key=lambda factor: factor.footprint)
        return largest.terms.strides[-1:] in [(1,), (-1,)]

    @property
    def c_type(self) -> str:
        if self.kind in ("sum", "prod") and "int" in self.dtype:
            return wrapping_type(self.dtype)
        return "Index" if self.kind == "argmax" else stored_type(self.dtype)

    def start(self, text: Text) -> str:
        """The total of no terms. For an extreme the first term serves, since it may count twice."""
        if self.kind in ("max", "min"):
            return self.factors[0].term(text, "0")
        return "1" if self.kind == "prod" else "0"

    def take_term(self, text: Text, total: str) -> None:
        """Let term k join the total."""
        terms = [factor.term(text, "k") for factor in self.factors]
        if len(terms) == 2:
            text.add(f"{total} = fma({terms[0]}, {terms[1]}, {total});")
        else:
            self.take(text, total, "k" if self.kind == "argmax" else self._converted(terms[0]))

    def _converted(self, term: str) -> str:
        """A term takes the dtype of the total before it is added, as in NumPy."""
        return f"{term} != 0" if self.dtype == "bool" else f"({stored_type(self.dtype)}){term}"

    def take(self, text: Text, total: str, other: str) -> None:
        """Let the total of other terms join it. A NaN wins, and so does the first of equals."""
        text.add(f"const {self.c_type} other = {other};")
        if self.kind == "argmax":
            text.add(f"const Index early = min({total}, other), late = max({total}, other);")
            first, second = (self.factors[0].term(text, k) for k in ("early", "late"))
            text.add(f"{total} = {first} >= {second} || {first} != {first} ? early : late;")
        elif self.kind in ("max", "min"):
            beats = ">" if self.kind == "max" else "<"
            text.add(f"if (other {beats} {total} || other != other) {total} = other;")
        else:
            signs = "|&" if self.dtype == "bool" else "+*"
            text.add(f"{total} {signs[self.kind == 'prod']}= other;")


class Copies(Sum):
    """The sum of a `Refold`, which has a term for each element of the window that reaches the pixel."""

    def __init__(self, array: Array) -> None:
        self.array, self.slides = array, array.op_as(Refold).slides
        self.window_axes = [0, *range(2, len(self.slides) + 1)]  # the images have the same ones
        window = array.operands[0].shuffled(self.window_axes)
        anywhere = window._replace(shape=array.shape, strides=(0,) * len(array.shape))
        super().__init__("sum", array.dtype, [Factor(anywhere, window)])

    def take_term(self, text: Text, total: str) -> None:
        (unfolded,), shape, window = self.array.operands, self.array.shape, self.factors[0].terms
        batch = len(shape) - 1
        offsets = [offset_of(window, "k"), f"{coordinate('i', shape, 1)} * {unfolded.strides[1]}"]
        offsets.append(f"{coordinate('i', shape, batch)} * {unfolded.strides[-1]}")
        conditions = []
        for number, (axis, slide) in enumerate(zip(self.window_axes, self.slides)):
            pixel, element = coordinate("i", shape, axis), coordinate("k", window.shape, number)
            corner, stops = (
                f"corner{number}",
                batch + number,
            )  # of the window; the axis of its stops
            text.add(f"const Index {corner} = {pixel} - {element} * {slide.dilation};")
            conditions += [f"{corner} >= 0", f"{corner} % {slide.stride} == 0"]
            conditions.append(f"{corner} / {slide.stride} < {unfolded.shape[stops]}")
            offsets.append(f"{corner} / {slide.stride} * {unfolded.strides[stops]}")
        text.add(
            f"if ({' && '.join(conditions)})", f"    {total} += {text.at(unfolded, *offsets)};"
        )


def wrapping_type(dtype: str) -> str:
    """In which to compute with these integers. A signed overflow is undefined, and is folded away."""
    return "unsigned long long" if dtype.endswith("64") else "unsigned"


def sums_of(array: Array) -> list[Sum]:
    """Those from which an instruction's value follows. Empty if it is not of that kind."""
    operands = array.operands
    match array.op:
        case Product() | AddProduct():
            return [_product(array, *operands[-2:])]
        case AddTwoProducts():
            return [_product(array, *operands[2:4]), _product(array, *operands[4:6])]
        case Compute(BatchedDot()) if array.dtype in ("float32", "float64"):
            return [_product(array, *operands)]
        case Refold():
            return [Copies(array)]
        case Fold(kind, axes) if C_TYPES.keys() >= {array.dtype, operands[0].dtype}:
            (x,) = operands
            strides = tuple(0 if axis in axes else stride for axis, stride in enumerate(x.strides))
            slowest_first = sorted(axes, key=lambda axis: -abs(x.strides[axis]))
            terms = x.shuffled(slowest_first).squeezed()
            return [
                Sum(
                    kind, array.dtype, [Factor(View(x.base, array.shape, strides, x.offset), terms)]
                )
            ]
    return []


def _product(array: Array, a: View, b: View) -> Sum:
    """For two matrices, or two stacks of them."""
    *stack, rows, columns = range(a.ndim)
    left = Factor(a.shuffled([*stack, rows, "x"]).broadcast(array.shape), a.shuffled([columns]))
    right = Factor(b.shuffled([*stack, "x", columns]).broadcast(array.shape), b.shuffled([rows]))
    return Sum("sum", array.dtype, [left, right])


def write_total(text: Text, of: Sum, total: str, condition: str) -> None:
    """Leaves it with lane 0. Threads for which `condition` fails have no element, but must wait too."""
    text.add(f"{of.c_type} {total} = 0;")
    with text.block(f"if ({condition})"):
        text.add(f"{total} = {of.start(text)};")
        text.add("#pragma unroll 8")  # so that several loads are under way at once
        with text.block(f"for (Index k = lane; k < {text.number(of.terms)}; k += lanes)"):
            of.take_term(text, total)
    handed_on = f"(({of.c_type}*)totals)"
    with text.block("for (int half = lanes / 2; half > 0; half /= 2)"):
        text.add(f"if (lane >= half && lane < 2 * half) {handed_on}[threadIdx.x] = {total};")
        text.add("__syncthreads();")
        with text.block(f"if (lane < half && {condition})"):
            of.take(text, total, f"{handed_on}[threadIdx.x + half * lane_distance]")
    text.add("if (lanes > 1) __syncthreads();")
