"""Writing a plan as a Python function, for the back ends that work by calling an array library.

This file names the arrays, and writes the loops, the branches and the commit. A back end says which
calls carry out each instruction.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygraph.backends.base import Device, Request, Step
from tinygraph.backends.source import Source
from tinygraph.graph.storage import commit
from tinygraph.plan.arrays import OBJECT, Array, View, strided
from tinygraph.plan.fuse import Task
from tinygraph.plan.instructions import Blank, Call, Duplicate, If, Part, Repeat
from tinygraph.plan.scratch import Layout

Invocation = list[Any]  # as source text: a function, and then its arguments


class Script(Source):
    """The source of one step. A subclass supplies `invocations`, and `write` gives the step."""

    def __init__(self, request: Request, xp: Device) -> None:
        super().__init__(
            xp=xp, ndarray=np.ndarray, strided=strided, deepcopy=copy.deepcopy, commit=commit
        )
        self.request = request._replace(values=())  # so that we keep no caller's array alive
        self.plan, self.xp = request.plan, xp
        self.names = {x: self.name(x.name or "input") for x in self.plan.arguments}  # by owner
        self.lasting: set[str] = set()  # the names that mean the same array in every call
        self.views: dict[View | str, str] = {}

    def invocations(self, task: Task) -> list[Invocation]:
        """The calls that carry out one instruction, which a back end supplies."""
        raise NotImplementedError

    def write(self) -> Step:
        early, late = self.plan.split(lambda array: array not in self.plan.writes)
        self.layout = Layout(self.plan, [*early, *late], lambda inner: inner.instructions)
        for owner, offset in self.layout.offsets.items():
            self.names[owner] = name = self.name(owner.name or "t")
            self.lasting.add(name)
            self.setup.append(
                f"{name} = ndarray({owner.shape}, '{owner.dtype}', scratch, {offset})"
            )
        for array in self.layout.fresh:
            self.body.append(f"{self.name_of(array)} = ndarray({array.shape}, '{array.dtype}')")

        self.write_tasks(early)
        self.body.append(f"results = [{', '.join(map(self.handed_out, self.plan.outputs))}]")
        calls = [f"({', '.join(map(str, call))})" for x in late for call in self.invocations(x)]
        for target, view in self.plan.replacements.items():
            storage = self.bind(self.request.storages[target], "storage")
            calls.append(f"{storage}.replacement({self.handed_out(view)})")
        if calls:
            self.body += ["commit(", *(f"    {call}," for call in calls), ")"]
        self.body.append("return results")
        definition = self.finish("step", [self.names[x] for x in self.plan.arguments])
        return Step(definition.function, self.layout.size, definition.text)

    def write_tasks(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            self.write_task(task)

    def write_task(self, task: Task) -> None:
        assert isinstance(task, Array)  # nothing has been gathered into groups
        match task.op:
            case Part() | Blank():
                pass
            case Repeat():
                self.write_loop(task)
            case If():
                self.write_branch(task)
            case Call():
                self.write_call(task)
            case Duplicate():
                self.body.append(f"{self.name_of(task)} = deepcopy({self.ref(task.operands[0])})")
            case _:
                self.write_invocations(task)

    def write_invocations(self, task: Task) -> None:
        for function, *arguments in self.invocations(task):
            self.body.append(f"{function}({', '.join(map(str, arguments))})")

    def write_loop(self, loop: Array) -> None:
        op = loop.op_as(Repeat)
        t, lines = self.name("iteration"), []
        for array in self.layout.rows_of(loop):
            row, stack = self.layout.rows[array], self.name("stack")
            self.body.append(f"{stack} = {self.ref(row.stack)}")
            index = f"{row.first} - {t}" if row.direction < 0 else t
            if row.wraps:
                index = f"({row.first} + {t}) % {row.stack.shape[0]}"
            if not array.shape:
                index += ", ..."  # which gives an array that can be written to, and not a number
            lines.append(f"{self.name_of(array)} = {stack}[{index}]")
        with self.block(f"for {t} in range({op.count}):"):
            self.body += lines
            self.write_tasks(*self.layout.inner_tasks[loop])
            for state in op.until:
                self.body += [f"if {self.ref(state.view)}:", "    break"]

    def write_branch(self, branch: Array) -> None:
        first, second = self.layout.inner_tasks[branch]
        with self.block(f"if {self.ref(branch.operands[-1])}:"):
            self.write_tasks(first)
        with self.block("else:"):
            self.write_tasks(second)

    def write_call(self, array: Array) -> None:
        call = array.op_as(Call)
        op = self.bind(call.node.op, type(call.node.op).__name__)
        places = [
            self.name_of(x) if x.dtype == OBJECT else f"{self.ref(x.view)}[...]"
            for x in call.results
        ]
        operands = ", ".join(map(self.ref, array.operands))
        self.body.append(f"{', '.join(places)} = {op}.perform(xp, {operands})")

    # Names

    def handed_out(self, view: View) -> str:
        return f"deepcopy({self.ref(view)})" if view.dtype == OBJECT else self.ref(view)

    def name_of(self, array: Array) -> str:
        owner = self.layout.owner(array)
        if owner not in self.names:
            self.names[owner] = self.name(owner.name or "t")
        return self.names[owner]

    def ref(self, view: View) -> str:
        """An expression for what `view` sees."""
        if view.is_known:
            return self.constant(view)
        name, shape = self.name_of(view.base), self.layout.owner(view.base).shape
        if view.is_whole:
            text = name if view.shape == shape else f"{name}.reshape({view.shape})"
        elif view.T.is_whole:
            text = f"{name}.T" if view.T.shape == shape else f"{name}.reshape({view.T.shape}).T"
        else:
            text = f"strided({name}, {view.shape}, {view.strides}, {view.offset})"
        if name not in self.lasting or text == name:
            return text
        if text not in self.views:  # such a view is made once, not in each call
            self.views[text] = self.name(name)
            self.setup.append(f"{self.views[text]} = {text}")
        return self.views[text]

    def constant(self, view: View) -> str:
        if view not in self.views:
            self.views[view] = self.bind(view.value, view.base.name or "constant")
            if view.dtype != OBJECT and not view.shape:
                self.setup.append(f"# {self.views[view]} is {view.value}")
        return self.views[view]
