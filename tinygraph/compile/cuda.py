"""Write a plan as a Python function that launches work on a card.

The host goes first, with its scalars, indices and random draws. What the card needs of them goes up in one block, and
the results come down in another, with a flag for indices out of range. Only then are the updates launched, and the call
returns without waiting for them.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinygraph.backends.cuda import Cuda, allocating, commit, is_bookkeeping
from tinygraph.backends.cuda.placement import HOST_OPS, elemwise, put
from tinygraph.compile.arrays import (
    AddProduct,
    Advance,
    Array,
    Assign,
    Call,
    Fold,
    InPlace,
    Known,
    Positions,
    Product,
    Put,
    Take,
    View,
)
from tinygraph.compile.cuda_kernels import Kernel
from tinygraph.compile.emit import Emitter, Invocation
from tinygraph.compile.fuse import Group, gather, has_c_form
from tinygraph.compile.schedule import Plan
from tinygraph.graph.interpret import perform
from tinygraph.graph.op import Pick
from tinygraph.ops.elemwise import Elemwise

_UPLOAD = Group([], [], [])  # marks the place of the upload, whose contents are known last


def _fill(op: Elemwise, xp: Cuda, out: Any, *operands: Any) -> None:
    with allocating(f"a result of {op}", out.shape, out.dtype):
        out[...] = elemwise(op, xp, *operands)


class CudaEmitter(Emitter):
    """`values` show where each argument is. Results go to the host `for_user`, and else stay on the card."""

    fails_late = True

    def __init__(self, plan: Plan, xp: Cuda, values: Sequence[Any], for_user: bool) -> None:
        super().__init__(plan)
        self.xp, self.for_user = xp, for_user
        self.namespace.update(card=xp, strided=xp.strided, commit=commit, perform=perform)
        self.host = {
            x for x, value in zip(plan.arguments, values) if not isinstance(value, xp.ndarray)
        }
        changed = {
            *plan.writes,
            *(array.inputs[0] for array in plan.steps if isinstance(array.op, InPlace)),
        }
        for array in plan.steps:
            if (
                array not in changed
                and all(map(self.is_on_host, array.operands))
                and _suits_host(array)
            ):
                self.host.add(array)
        self.twins: dict[Array, Array] = {}  # the card's copies of the host's arrays
        self.kernels: list[Any] = []
        self.flags: list[str] = []

    def is_on_host(self, view: View) -> bool:
        return view.is_known or view.base in self.host

    def steps(self) -> tuple[Sequence[Any], Sequence[Any]]:
        # Elementwise work that only feeds the updates joins their kernels.
        early, late = self.plan.split(
            lambda step: (
                step in self.host
                or step in self.returned
                or not (step in self.plan.writes or has_c_form(step))
            )
        )
        fused = partial(
            gather, plan=self.plan, key=lambda step: step.size if has_c_form(step) else None
        )
        first = [step for step in early if step in self.host]
        return [*first, _UPLOAD, *fused([step for step in early if step not in self.host])], fused(
            late
        )

    def define(self, name: str, parameters: Sequence[str]) -> Callable[..., Any]:
        sent = {
            self.names[twin]: self.names[x]
            for x, twin in self.twins.items()
            if not isinstance(x.op, Known)
        }
        upload = f"[{', '.join(sent)}] = card.upload({', '.join(sent.values())})"
        self.body = [
            line.replace("<upload>", upload) for line in self.body if sent or "<upload>" not in line
        ]
        for kernel in self.kernels:
            kernel.compile()  # now, so that it cannot fail between two updates
        return super().define(name, parameters)

    def check(self) -> None:
        outputs = [
            view
            for view in self.plan.outputs
            if self.for_user and view.dtype != "object" and not self.is_on_host(view)
        ]
        self.fetched = {view: self.name("result") for view in outputs}
        if outputs or self.flags:
            self.body.append(
                f"[{', '.join([*self.fetched.values(), *['wrong' for _ in self.flags]])}] = "
                f"card.download({', '.join([*map(self.ref, outputs), *self.flags])})"
            )
        if self.flags:
            self.body += ["if wrong:", "    raise IndexError('an index is out of bounds')"]

    def results(self) -> list[str]:
        return [
            self.fetched.get(view)
            or (
                self.result(view) if self.for_user or view.dtype == "object" else self.on_card(view)
            )
            for view in self.plan.outputs
        ]

    def replacement(self, shared: str, view: View) -> Invocation:
        if view.dtype == "object":
            return super().replacement(shared, view)
        return [f"*[{shared}._storage.replacement({self.on_card(view)})]"]

    # Storage

    def kind(self, array: Array) -> tuple:
        return *super().kind(array), array in self.host

    def empty(self, array: Array) -> str:
        if array in self.host:
            return super().empty(array)
        what = self.bind(
            array.name or f"a result of {getattr(array.op, 'name', type(array.op).__name__)}",
            "label",
        )
        return f"card.buffer({array.shape}, '{array.dtype}', {what})"

    def on_card(self, view: View) -> str:
        if not self.is_on_host(view):
            return self.ref(view)
        base = view.base
        if base not in self.twins:
            self.twins[base] = twin = Array(None, (), base.shape, base.dtype)
            self.names[twin] = name = self.name(base.name or "sent")
            self.shapes[name] = base.shape if view.is_known else self.shapes[self.names[base]]
            if view.is_known:
                with allocating(base.name or "a constant", base.shape, base.dtype):
                    self.namespace[name] = self.xp.asarray(base.op.data, order="C")
                self.kept.add(name)
        return self.ref(view._replace(base=self.twins[base]))

    # Instructions

    def run(self, step: Any) -> None:
        op = getattr(step, "op", None)
        if step is _UPLOAD:
            self.body.append("<upload>")
        elif step in self.host or not isinstance(op, Call | Advance):
            super().run(step)
        else:
            if isinstance(op, Advance):  # its parameters come from the card
                parameters = ", ".join(map(self.ref, step.operands))
                text = f"{self.bind(op.draw, op.draw)}.advance(*card.download({parameters}))"
            else:
                data = (
                    ()
                    if isinstance(op.node.op, HOST_OPS)
                    else step.operands[: op.node.op.data_inputs]
                )
                operands = [
                    self.on_card(view)
                    if place < len(data) and view.dtype != "object"
                    else self.ref(view)
                    for place, view in enumerate(step.operands)
                ]
                text = f"perform({self.bind(op.node, type(op.node.op).__name__)}, card, {', '.join(operands)})"
            if step.dtype != "object":
                text = f"card.{'asarray' if getattr(op, 'fresh', True) else 'array'}({text}, order='C')"
            self.body.append(f"{self.names[step]} = {text}")

    def invocations(self, array: Any) -> list[Invocation]:
        if array in self.host:
            return super().invocations(array)
        if isinstance(array, Group):
            kernel = Kernel(self.is_on_host, self.ref, self.on_card)
            return [self.launch(kernel, kernel.loop(array), array.arrays[0].size)]
        op, operands, out, at = array.op, array.operands, array.view, self.on_card
        match op:
            case Product():
                return [self.gemm(out, 1, operands[0], operands[1], 0)]
            case AddProduct() if self.is_on_host(operands[1]):
                return [self.gemm(out, self.ref(operands[1]), operands[2], operands[3], 1)]
            case AddProduct():  # beside an alpha on the card, CuPy would upload a Python beta at each call
                one = Array(Known(np.ones((), array.dtype)), (), (), array.dtype)
                return [self.gemm(out, at(operands[1]), operands[2], operands[3], at(one.view))]
            case Fold():
                dtype = [repr(array.dtype)] if op.kind in ("sum", "prod") else []
                return [[f"{at(operands[0])}.{op.kind}", op.axes, *dtype, at(out), True]]
            case Positions():
                clear = [] if self.flags else [["flag.fill", 0]]
                self.setup += [] if self.flags else ["flag = card.buffer((), 'int32', 'a flag')"]
                self.flags, kernel = ["flag"], Kernel(self.is_on_host, self.ref, at)
                return [*clear, self.launch(kernel, kernel.positions(array, "flag"), array.size)]
            case Take():
                return [[f"{at(operands[0])}.take", at(operands[1]), 0, at(out)]]
            case Put():
                width = operands[2].shape[1]
                return [
                    [
                        self.bind(partial(put, op.mode, self.xp), op.mode),
                        *map(at, [out.reshaped((out.size // width, width)), *operands[1:]]),
                    ]
                ]
            case Assign():
                part, y = at(View(array, *op.region)), at(operands[1])
                return [
                    ["card.add", part, y, part]
                    if op.mode == "inc"
                    else [self.bind(operator.setitem, "put"), part, "...", y]
                ]
        return (
            [[self.bind(partial(_fill, op, self.xp), op.name), *map(at, [out, *operands])]]
            if array.size
            else []
        )

    def gemm(self, out: View, alpha: Any, a: View, b: View, beta: Any) -> Invocation:
        return [
            self.bind(self.xp.cublas.gemm, "gemm"),
            "'N'",
            "'N'",
            *map(self.on_card, [a, b, out]),
            alpha,
            beta,
        ]

    def launch(self, kernel: Kernel, text: str, count: int) -> Invocation:
        self.kernels.append(self.xp.kernel(text))
        self.setup += [f"# {line}" for line in text.splitlines()]
        self.setup.append(f"# is launched as {(name := self.bind(self.kernels[-1], 'kernel'))}")
        return [name, (-(-count // 256),), (256,), f"({count}, {', '.join(kernel.arguments)})"]


def _suits_host(array: Array) -> bool:
    if isinstance(array.op, Call):
        return isinstance(array.op.node.op, HOST_OPS | Pick)
    return (
        isinstance(array.op, Advance)
        or isinstance(array.op, Elemwise | Positions)
        and all(
            is_bookkeeping(len(view.squeezed().shape), view.dtype)
            for view in [array.view, *array.operands]
        )
    )
