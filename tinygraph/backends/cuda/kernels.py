"""The text of CUDA kernels, in which thread i works on element i.

The length of the first axis is not written in, so every batch size shares a kernel.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from tinygraph.plan.arrays import Array, View, with_merged_axes
from tinygraph.plan.formulas import C_TYPES, MRG_LAGS, MRG_STEP
from tinygraph.plan.fuse import FusedMap, Group, stored_type


@dataclass
class Kernel:
    """Collects the parameters of one kernel, and for each the Python expression that is passed."""

    is_on_host: Callable[[View], bool]
    where_it_is: Callable[[View], str]
    on_gpu: Callable[[View], str]
    parameters: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)

    def parameter(self, c_type: str, argument: object) -> str:
        name = f"p{len(self.arguments)}"
        self.parameters.append(f"{c_type} {name}")
        self.arguments.append(str(argument))
        return name

    def pointer(self, array: Array) -> str:
        return self.parameter(stored_type(array.dtype) + "*", self.on_gpu(array.view))

    def element(self, view: View) -> str:
        """Element i of `view`. One number from the host is passed by value, with no transfer."""
        if self.is_on_host(view) and view.is_uniform:
            return self.parameter(C_TYPES[view.dtype], self.where_it_is(view.first()))
        (view,) = with_merged_axes([view])
        terms = [self.parameter("long long", view.offset)] if view.offset else []
        for axis, stride in enumerate(view.strides):
            after = math.prod(view.shape[axis + 1 :])
            index = f"i / {after}" if after > 1 else "i"
            if axis > 0:
                index += f" % {view.shape[axis]}"
            if stride:
                terms.append(index if stride == 1 else f"{index} * {stride}")
        return f"{self.pointer(view.base)}[{' + '.join(terms) or 0}]"

    def fused_map(self, group: Group) -> str:
        fused = FusedMap(group)
        loads, stores = map(self.element, fused.loads), map(self.element, fused.stores)
        return self.text(fused.statements(list(loads), list(stores)))

    def positions(self, array: Array, flag: str) -> str:
        """A bad index sets the flag, and picks 0 so that nothing strays before the flag is read."""
        wrong, size = self.parameter("int*", flag), self.parameter("long long", array.op.size)
        lines = [f"long long index = {self.element(array.operands[0])};"]
        if array.op.kind != "label" and not array.operands[0].dtype.startswith("uint"):
            lines.append(f"if (index < 0) index += {size};")
        lines.append(f"if (index < 0 || index >= {size}) {{ *{wrong} = 1; index = 0; }}")
        return self.text([*lines, f"{self.element(array.view)} = index;"])

    def mrg_draw(self, array: Array) -> str:
        """Thread i is stream i, and gives the numbers i, i + n, i + 2 n, ..."""
        streams = array.operands[0]
        before, after = self.pointer(streams.base), self.pointer(array)
        numbers = [streams.offset, streams.strides[0], array.op.draws, array.op.count]
        start, stride, draws, count = (self.parameter("long long", x) for x in numbers)
        rows = list(enumerate(MRG_LAGS))
        lines = [
            *(f"unsigned {lag} = {before}[{start} + {row} * {stride} + i];" for row, lag in rows),
            f"for (long long draw = 0; draw < {draws}; draw++)",
            f"    for (long long place = i; place < {count}; place += n) {{",
            *(f"        {line}" for line in MRG_STEP),
            "        a2 = a1, a1 = a0, a0 = a, b2 = b1, b1 = b0, b0 = b;",
            f"        {after}[6 * n + draw * {count} + place] = drawn;",
            "    }",
            *(f"{after}[{row} * n + i] = {lag};" for row, lag in rows),
        ]
        return self.text(lines)

    def text(self, statements: list[str]) -> str:
        head = f'extern "C" __global__ void loop(long long n, {", ".join(self.parameters)}) {{'
        lines = [
            "const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;",
            "if (i >= n) return;",
            *statements,
        ]
        return "\n".join([head, *(f"    {line}" for line in lines), "}"])
