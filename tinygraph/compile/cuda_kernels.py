"""The text of CUDA kernels. Thread i works on element i, and only strides are written in, so many shapes share one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from tinygraph.compile.arrays import Array, View
from tinygraph.compile.fuse import C_TYPES, Group, c_statements


@dataclass
class Kernel:
    """Collects the parameters of one kernel, and for each the Python expression that is passed."""

    is_on_host: Callable[[View], bool]
    where_it_is: Callable[[View], str]
    on_card: Callable[[View], str]
    parameters: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)

    def parameter(self, c_type: str, argument: str) -> str:
        self.parameters.append(f"{c_type} p{len(self.arguments)}")
        self.arguments.append(argument)
        return f"p{len(self.arguments) - 1}"

    def element(self, view: View) -> str:
        """Element i of `view`. One number from the host is passed by value, and so needs no transfer."""
        if self.is_on_host(view) and not any(view.strides):
            return self.parameter(C_TYPES[view.dtype], self.where_it_is(view.first()))
        terms = [str(view.offset)] if view.offset else []
        for axis, stride in enumerate(view.strides):
            before, after = math.prod(view.shape[:axis]), math.prod(view.shape[axis + 1 :])
            if stride and not view.is_contiguous:
                terms.append(
                    "i"
                    + f" / {after}" * (after > 1)
                    + f" % {view.shape[axis]}" * (before > 1)
                    + f" * {stride}" * (stride != 1)
                )
        place = " + ".join(terms + ["i"] * view.is_contiguous) or "0"
        return f"{self.parameter(C_TYPES[view.dtype] + '*', self.on_card(view.base.view))}[{place}]"

    def loop(self, group: Group) -> str:
        loads = [self.element(view) for view in group.operands]
        return self.text(
            c_statements(group, loads, [self.element(array.view) for array in group.results])
        )

    def positions(self, array: Array, flag: str) -> str:
        """An index out of range sets the flag, and picks place 0 so that nothing strays before the flag is read."""
        lines, wrong = ["long long place = 0, index;"], self.parameter("int*", flag)
        for kind, length, view in zip(array.op.kinds, array.op.sizes, array.operands):
            size = self.parameter("long long", str(length))
            lines += [
                f"index = {self.element(view)};",
                *[f"if (index < 0) index += {size};"] * (kind != "label"),
                f"if (index < 0 || index >= {size}) {{ *{wrong} = 1; index = 0; }}",
                f"place = place * {size} + index;",
            ]
        return self.text([*lines, f"{self.element(array.view)} = place;"])

    def text(self, statements: list[str]) -> str:
        lines = [
            "const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;",
            "if (i >= n) return;",
        ]
        return "\n".join(
            [
                f'extern "C" __global__ void loop(long long n, {", ".join(self.parameters)}) {{',
                *(f"    {line}" for line in lines + statements),
                "}",
            ]
        )
