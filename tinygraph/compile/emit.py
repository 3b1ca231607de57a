"""Write a plan as one straight-line Python function on NumPy and BLAS, with its buffers made once and reused.

The other back ends subclass `Emitter`, and change which calls carry out a step.
"""

import copy
import operator
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from tinygraph.backends.cpu import blas, cpu
from tinygraph.compile.arrays import (
    AddProduct,
    Advance,
    Array,
    Assign,
    Call,
    Fold,
    InPlace,
    Positions,
    Product,
    Put,
    Take,
    View,
    strided,
    value_of,
)
from tinygraph.compile.schedule import Plan, can_fail, is_given
from tinygraph.compile.source import Source
from tinygraph.ops.index import check_bounds
from tinygraph.ops.scalar import is_cast

LARGEST_KEPT = (
    2**22
)  # elements; a larger buffer is made at each call, so that an idle function holds little memory
# OpenBLAS keeps a smaller matrix on one core for gemv and for a rank-1 gemm. Its ger would spread it over all cores,
# and the rows' trips between their caches can triple the time.
SHARED_BY_CORES = 460_800
_FOLDS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}

Invocation = list[
    Any
]  # as source text: a function and its arguments, or in a commit one starred list of such calls


def commit(*invocations: tuple) -> None:
    """Make the calls without returning to Python in between, so that not even Ctrl-C can leave half an update."""
    deque(starmap(operator.call, invocations), 0)


def find_positions(op: Positions, out: np.ndarray, *indices: np.ndarray) -> None:
    try:
        out[...] = np.ravel_multi_index(indices, op.sizes)
    except ValueError:  # out of range, or counted from the end
        for axis, index in enumerate(indices):
            check_bounds(op.kinds[axis], index, axis, op.sizes[axis])
        out[...] = np.ravel_multi_index(indices, op.sizes, mode="wrap")


class Emitter(Source):
    """A step is an array, or a group of them from compile/fuse.py."""

    fails_late = False  # whether an error may come to light only in `check`

    def __init__(self, plan: Plan) -> None:
        super().__init__(
            xp=cpu,
            empty=np.empty,
            array=np.array,
            asarray=np.asarray,
            strided=strided,
            deepcopy=copy.deepcopy,
            commit=commit,
        )
        self.plan = plan
        self.names = {
            x: self.name(x.name or "input") for x in plan.arguments
        }  # of each array's storage
        self.shapes = {name: x.shape for x, name in self.names.items()}
        self.kept: set[str] = set()  # the names that outlive a call
        self.made_at_each_call: dict[str, Array] = {}
        self.views: dict[tuple, str] = {}
        self.returned = {view.base for view in [*plan.outputs, *plan.replacements.values()]}

    def steps(self) -> tuple[Sequence[Any], Sequence[Any]]:
        """Those that compute, and those that commit."""
        return self.plan.split(lambda step: step not in self.plan.writes)

    def emit(self) -> Callable[..., Any]:
        plan, (early, late) = self.plan, self.steps()
        expiring = self.assign_storage([*early, *late])
        arrays = [array for step in early for array in getattr(step, "arrays", [step])]
        draws = [array for array in arrays if isinstance(array.op, Advance)]
        undoable = draws and (
            self.fails_late or any(map(self.can_fail, arrays[arrays.index(draws[0]) + 1 :]))
        )
        for step in early:
            self.allocate(step)
            self.run(step)
            self.body += [f"del {name}" for name in expiring[step]]
        for step in late:
            self.allocate(step)
        self.check()
        invocations = [invocation for step in late for invocation in self.invocations(step)]
        invocations += [
            self.replacement(self.bind(target.op.variable, "shared"), view)
            for target, view in plan.replacements.items()
        ]
        self.body.append(f"results = [{', '.join(self.results())}]")
        if undoable or any(
            draw.op.draw.distribution == "multinomial" for draw in draws
        ):  # it fails row by row
            generators = [self.ref(draw.operands[0]) for draw in draws]
            self.body = [
                *(f"{name}_state = {name}.get_state()" for name in generators),
                "try:",
                *(f"    {line}" for line in self.body),
                "except BaseException:",
                *(f"    {name}.set_state({name}_state)" for name in generators),
                "    raise",
            ]
        self.commit(invocations)
        self.body.append("return results")
        return self.define("step", [self.names[x] for x in plan.arguments])

    def can_fail(self, array: Array) -> bool:
        return can_fail(array)

    def check(self) -> None:
        """The last chance to raise."""

    def commit(self, invocations: list[Invocation]) -> None:
        if invocations:
            calls = [
                call[0] if call[0].startswith("*") else f"({', '.join(map(str, call))})"
                for call in invocations
            ]
            self.body += ["commit(", *(f"    {call}," for call in calls), ")"]

    def replacement(self, shared: str, view: View) -> Invocation:
        return [f"*[{shared}._storage.replacement({self.result(view)})]"]

    def results(self) -> list[str]:
        return [self.result(view) for view in self.plan.outputs]

    def result(self, view: View) -> str:
        return self.ref(view) if view.dtype != "object" else f"deepcopy({self.ref(view)})"

    # Storage

    def assign_storage(self, steps: Sequence[Any]) -> dict[Any, list[str]]:
        """Name the storage of each array. Returns, for each step, the storage that can be dropped after it."""
        owner: dict[
            Array, Array
        ] = {}  # arrays that are changed in place share the storage of the last of them
        for array in reversed(self.plan.steps):
            owner[array] = self.plan.writes.get(array) or owner.get(array, array)
            if isinstance(array.op, InPlace):
                owner[array.inputs[0]] = owner[array]
        last_reader = {owner.get(view.base): step for step in steps for view in step.operands}
        free: dict[tuple, list[str]] = defaultdict(list)
        expiring: dict[Any, list[str]] = defaultdict(list)
        for step in steps:
            for array in getattr(step, "results", [step]):
                home = owner[array]
                if home not in self.names:
                    self.names[home] = self.storage(home, free[self.kind(home)])
                self.names[array] = self.names[home]
            for home in dict.fromkeys(
                owner[view.base] for view in step.operands if view.base in owner
            ):
                if last_reader[home] is step and home not in self.returned and not is_given(home):
                    name = self.names[home]
                    (free[self.kind(home)] if name in self.kept else expiring[step]).append(name)
        return expiring

    def kind(self, array: Array) -> tuple:
        """Arrays of one kind may use the same buffer in turn."""
        return array.dtype, array.size

    def storage(self, array: Array, free: list[str]) -> str:
        keep = (
            array.size <= LARGEST_KEPT
            and array not in self.returned
            and not isinstance(array.op, Call | Advance)
        )
        if keep and free:
            return free.pop()
        name = self.name(array.name or "t")
        self.shapes[name] = array.shape
        if keep:
            self.kept.add(name)
            self.setup.append(f"{name} = {self.empty(array)}")
        elif not isinstance(array.op, Call | Advance):
            self.made_at_each_call[name] = array
        return name

    def empty(self, array: Array) -> str:
        return f"empty({array.shape}, '{array.dtype}')"

    def allocate(self, step: Any) -> None:
        for array in getattr(step, "results", [step]):
            if owner := self.made_at_each_call.pop(self.names[array], None):
                self.body.append(f"{self.names[array]} = {self.empty(owner)}")

    def ref(self, view: View) -> str:
        """An expression for what `view` sees."""
        if view.is_known:
            return self.constant(view)
        name = self.names[view.base]
        if view.is_whole:
            text = name if view.shape == self.shapes[name] else f"{name}.reshape({view.shape})"
        elif view.T.is_whole:
            text = (
                f"{name}.T"
                if view.T.shape == self.shapes[name]
                else f"{name}.reshape({view.T.shape}).T"
            )
        else:
            text = f"strided({name}, {view.shape}, {view.strides}, {view.offset})"
        if name not in self.kept or text == name:
            return text
        if (name, text) not in self.views:
            self.views[name, text] = self.name(name)
            self.setup.append(f"{self.views[name, text]} = {text}")
        return self.views[name, text]

    def vector(self, view: View) -> str:
        return self.ref(view.reshaped((view.size,)))

    def constant(self, view: View) -> str:
        if view not in self.views:
            value = view.base.op.data if view.dtype == "object" else value_of(view)
            self.views[view] = self.bind(value, view.base.name or "constant")
            if view.dtype != "object" and not view.shape:
                self.setup.append(f"# {self.views[view]} is {value}")
        return self.views[view]

    # Instructions

    def run(self, step: Any) -> None:
        op = getattr(step, "op", None)
        if not isinstance(op, Call | Advance):
            self.body += [
                f"{function}({', '.join(map(str, arguments))})"
                for function, *arguments in self.invocations(step)
            ]
            return
        operands = ", ".join(map(self.ref, step.operands))
        if isinstance(op, Advance):
            text = f"{self.bind(op.draw, op.draw)}.advance({operands})"
        else:
            text = f"{self.bind(op.node.op, type(op.node.op).__name__)}.perform(xp, {operands})"
            text = (
                text
                if step.dtype == "object"
                else f"{'asarray' if op.fresh else 'array'}({text}, order='C')"
            )
        self.body.append(f"{self.names[step]} = {text}")

    def invocations(self, array: Array) -> list[Invocation]:
        op, operands, out = array.op, array.operands, array.view
        match op:
            case Product():
                return [self.product(out, 1, operands[0], operands[1], 0)]
            case AddProduct():
                return [self.product(out, self.ref(operands[1]), operands[2], operands[3], 1)]
            case Fold():
                return [
                    [
                        self.bind(_FOLDS[op.kind], op.kind) + ".reduce",
                        self.ref(operands[0]),
                        op.axes,
                        repr(array.dtype),
                        self.ref(out),
                        True,
                    ]
                ]
            case Positions():
                return [
                    [
                        self.bind(partial(find_positions, op), "positions"),
                        *map(self.ref, [out, *operands]),
                    ]
                ]
            case Take():  # the positions are checked, and "clip" spares NumPy a buffer
                return [
                    [
                        self.ref(operands[0]) + ".take",
                        self.ref(operands[1]),
                        0,
                        self.ref(out),
                        "'clip'",
                    ]
                ]
            case Put():
                width = operands[2].shape[1]
                parts = [out.reshaped((out.size // width, width)), *operands[1:]]
                parts = [view.shuffled([0]) for view in parts] if width == 1 else parts
                function = (
                    self.bind(np.add, "add") + ".at"
                    if op.mode == "inc"
                    else self.bind(operator.setitem, "put")
                )
                return [[function, *map(self.ref, parts)]]
            case Assign():
                part = View(array, *op.region)
                if op.mode == "inc":
                    return [[self.bind(np.add, "add"), *map(self.ref, [part, operands[1], part])]]
                return [
                    [
                        self.bind(operator.setitem, "put"),
                        self.ref(part),
                        "...",
                        self.ref(operands[1]),
                    ]
                ]
        if not array.size:
            return []
        # NumPy is quickest when all operands have one shape or none.
        texts = [
            self.ref(view.squeezed() if any(view.strides) else view.first())
            for view in [*operands, out]
        ]
        if is_cast(op):
            return [[self.bind(operator.setitem, "put"), texts[1], "...", texts[0]]]
        return [[self.bind(op.numpy, op.name), *texts]]

    def product(self, out: View, alpha: Any, a: View, b: View, beta: int) -> Invocation:
        """out = alpha * a @ b + beta * out. BLAS is column-major, so it is given the transposes."""

        def routine(name: str) -> str:
            return self.bind(blas(name, out.dtype), name)

        def matrix(view: View) -> tuple[str, int]:
            return (self.ref(view), 0) if view.T.is_contiguous else (self.ref(view.T), 1)

        if 1 in out.shape:
            (first, flip), x = (matrix(b.T), a) if out.shape[0] == 1 else (matrix(a), b)
            return [
                routine("gemv"),
                alpha,
                first,
                self.vector(x),
                beta,
                self.vector(out),
                0,
                1,
                0,
                1,
                flip,
                1,
            ]
        if a.shape[1] == 1 and beta and out.size >= SHARED_BY_CORES:
            return [
                routine("ger"),
                alpha,
                self.vector(b),
                self.vector(a),
                1,
                1,
                self.ref(out.T),
                1,
                1,
                1,
            ]
        (first, flip_first), (second, flip_second) = matrix(b.T), matrix(a.T)
        return [
            routine("gemm"),
            alpha,
            first,
            second,
            beta,
            self.ref(out.T),
            flip_first,
            flip_second,
            1,
        ]
