"""A step in which each run of instructions with a native form is one call of C. The others stay on NumPy."""

import ctypes
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from tinygraph.backends.native import toolchain
from tinygraph.compile.arrays import AddProduct, Array, Call, Known, Positions, Product, View
from tinygraph.compile.emit import Emitter, Invocation
from tinygraph.compile.fuse import C_TYPES, Group, gather, has_c_form, shares_elements
from tinygraph.compile.native.code import Writer, function_macros, is_native, loop_work, work_of
from tinygraph.compile.native.products import Term, as_term
from tinygraph.compile.schedule import Plan, can_fail

WORK_OF_A_THREAD = 40_000  # multiplications; handing less to another core costs more than it saves


class Run(Group):
    """Consecutive native steps, which become one C function."""

    def __init__(self, steps: list[Array | Group]) -> None:
        self.steps = steps
        super().__init__(
            [x for step in steps for x in getattr(step, "arrays", [step])],
            [view for step in steps for view in step.operands],
            [x for step in steps for x in getattr(step, "results", [step])],
        )


class NativeEmitter(Emitter):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.native = {step for step in plan.steps if is_native(step)}
        self.terms = {step: term for step in self.native if (term := as_term(step))}
        # Where BLAS has large products to do, its threads have the cores, and it may as well do them all.
        with_blas = any(
            isinstance(step.op, Product | AddProduct | Call)
            and work_of(step) > 10 * WORK_OF_A_THREAD
            for step in plan.steps
            if step not in self.native
        )
        self.threads = 1 if with_blas else toolchain.thread_limit()
        self.native -= {
            step for step in self.terms if with_blas and work_of(step) > 10 * WORK_OF_A_THREAD
        }
        self.functions: dict[str, list[str]] = {}
        self.passes: Counter[View] = Counter()

    def emit(self) -> Callable[..., Any]:
        step: Any = super().emit()
        if self.functions:
            formulas = " ".join(array.op.c for array in self.native if has_c_form(array))
            # The arrays arrive in a tuple. An array's first field, after the header of every object, is its address.
            data = f"*(void **)(((char **)((char *)arrays + {tuple.__basicsize__}))[n] + {object.__basicsize__})"
            text = "\n".join(
                [
                    '#include "step.h"',
                    f"#define DATA(n) {data}",
                    *function_macros(formulas),
                    *(line for lines in self.functions.values() for line in lines),
                    "",
                ]
            )
            library = toolchain.load(text, "-ffp-contract=off", "-lm")
            ctypes.c_void_p.in_dll(library, "runtime").value = toolchain.runtime(
                toolchain.compiler()
            )
            for name in self.functions:
                self.namespace[name] = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object)(
                    (name, library)
                )
            step.source += "\n" + "".join(f"# {line}\n" for line in text.splitlines())
        return step

    def steps(self) -> tuple[Sequence[Any], Sequence[Any]]:
        # Only what can fail or runs in Python has to come before the writes, so a write can share a pass with a read.
        early, late = self.plan.split(
            lambda x: can_fail(x) or not (x in self.native or x in self.plan.writes)
        )
        return self.runs(early), self.runs(late)

    def runs(self, arrays: Sequence[Array]) -> list[Array | Run]:
        result: list[Array | Run] = []
        steps = gather(arrays, self.plan, self.key, self.may_follow)
        for native, run in groupby(
            steps, lambda step: isinstance(step, Group) or step in self.native
        ):
            members: list[Any] = list(run)
            result += [Run(members)] if native else members
        return result

    def matrix(self, array: Array) -> View:
        """The matrix of a product, under the name of the storage that it lies in."""
        view = self.terms[array].matrix
        return view._replace(base=self.plan.writes.get(view.base, view.base))

    def key(self, array: Array) -> Hashable:
        if array not in self.native:
            return None
        if array in self.terms:
            return "pass over", self.matrix(array)
        return ("loop", array.view.squeezed().shape) if has_c_form(array) else None

    def may_follow(self, array: Array, earlier: Array, plan: Plan) -> bool:
        if array not in self.terms:
            return shares_elements(array, earlier, plan)
        # The terms see each row in turn. So one may change rows that another has read, but not use its result.
        term, before = self.terms[array], self.terms[earlier]
        return (
            term.kind == "UPDATE"
            and earlier not in array.inputs[1:]
            and term.alpha is not None
            and plan.writes.get(array) not in [view.base for view in before[2:] if view]
        )

    def run(self, step: Any) -> None:
        if isinstance(step, Run) and any(isinstance(array.op, Positions) for array in step.arrays):
            ((function, arrays),) = self.invocations(step)
            self.body.append(
                f"if {function}({arrays}): raise IndexError('an index is out of bounds')"
            )
        else:
            super().run(step)

    def invocations(self, array: Any) -> list[Invocation]:
        if not isinstance(array, Run):
            return super().invocations(array)
        declared: dict[str, str] = {}  # the arrays that are passed, by name, and their C types

        def pointer(x: Array) -> str:
            name = (
                self.bind(x.op.data, x.name or "constant")
                if isinstance(x.op, Known)
                else self.names[x]
            )
            declared[name] = C_TYPES[x.dtype]
            return name

        writer, name = Writer(pointer), self.name("native")
        jobs: dict[str, list[str]] = {}  # the loops that the threads share
        lines = []
        for step in array.steps:
            if not isinstance(step, Group):
                lines += writer.single(step)
            elif step.arrays[0] in self.terms:
                lines += self.sweep(writer, step)
            elif (parts := self.parts(loop_work(step))) > 1:
                jobs[job := self.name("loop")] = writer.loop(step, parts)
                lines.append(f"runtime->run_parts({job}, arrays, {parts});")
            else:
                lines += writer.loop(step, 1)
        bodies = {f"void {job}(void *arrays, number part)": body for job, body in jobs.items()}
        bodies[f"int {name}_body(void *arrays)"] = [*lines, "return 0;"]
        declarations = [
            f"{kind} *{x} = DATA({number});" for number, (x, kind) in enumerate(declared.items())
        ]
        text = self.functions[name] = []
        for head, body in bodies.items():
            text += [f"static {head} {{", *(f"    {line}" for line in [*declarations, *body]), "}"]
        text.append(f"ENTRY({name})")
        return [[name, f"({''.join(f'{x}, ' for x in declared)})"]]

    def parts(self, work: int) -> int:
        return max(1, min(self.threads, work // WORK_OF_A_THREAD))

    def sweep(self, writer: Writer, group: Group) -> list[str]:
        terms: list[Term] = [self.terms[array] for array in group.arrays]
        matrix = self.matrix(group.arrays[0])
        # It goes by the matrix alone, so that each thread meets the same rows in every pass.
        parts = min(self.parts(matrix.size * terms[0].v.shape[0]), 1 + matrix.shape[0] // 8)
        spare = np.empty(
            parts * sum(term.v.size for term in terms if term.kind == "COMBINE"), matrix.dtype
        )
        self.passes[matrix] += (
            1  # every other pass runs backwards, and so starts on rows that are still in the cache
        )
        return writer.sweep(
            terms,
            parts,
            self.passes[matrix] % 2 == 0,
            writer.pointer(Array(Known(spare), (), spare.shape, matrix.dtype, "spare")),
        )
