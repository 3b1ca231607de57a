"""Writing a plan as a Python function, for the back ends that work by calling an array library.

This file names the arrays, and writes the loops, the branches and the commit. A back end says in
which order the instructions run, and which calls carry each of them out.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygraph.backends.base import Request, Step
from tinygraph.backends.source import Source
from tinygraph.graph.storage import commit
from tinygraph.plan.arrays import OBJECT, Array, View, strided
from tinygraph.plan.fuse import Task
from tinygraph.plan.instructions import Blank, Call, Duplicate, If, Part, Plan, Repeat
from tinygraph.plan.scratch import Layout

Invocation = list[Any]  # as source text: a function, and then its arguments


class Script(Source):
    """The source of one step. A subclass supplies `invocations`, and `write` gives the step."""

    def __init__(self, request: Request, xp: Any) -> None:
        super().__init__(
            xp=xp, ndarray=np.ndarray, strided=strided, deepcopy=copy.deepcopy, commit=commit
        )
        self.request = request._replace(values=())  # so that we keep no caller's array alive
        self.plan, self.xp = request.plan, xp
        self.names = {x: self.name(x.name or "input") for x in self.plan.arguments}  # by owner
        self.lasting: set[str] = set()  # the names that mean the same array in every call
        self.views: dict[Any, str] = {}

    # What a back end supplies

    def stages(self) -> tuple[Sequence[Task], Sequence[Task]]:
        """The tasks that compute, and those that commit."""
        return self.plan.split(lambda array: array not in self.plan.writes)

    def arrange(self, plan: Plan) -> Sequence[Task]:
        """The tasks of an inner plan."""
        return plan.instructions

    def invocations(self, task: Task) -> list[Invocation]:
        raise NotImplementedError

    def is_outside_scratch(self, array: Array) -> bool:
        return False

    def in_scratch(self, array: Array, offset: int) -> str:
        return f"ndarray({array.shape}, '{array.dtype}', scratch, {offset})"

    def new_array(self, array: Array) -> str:
        return f"ndarray({array.shape}, '{array.dtype}')"

    def stack(self, view: View) -> str:
        """An expression for a sequence or a stack whose rows a loop's body sees."""
        return self.ref(view)

    def write_call(self, array: Array) -> None:
        op = self.bind(array.op.node.op, type(array.op.node.op).__name__)
        self.keep_results(array, f"{op}.perform(xp, {', '.join(map(self.ref, array.operands))})")

    def write_results(self) -> None:
        """The last lines that may raise. They leave the outputs in a list called `results`."""
        self.body.append(f"results = [{', '.join(map(self.handed_out, self.plan.outputs))}]")

    def handed_out(self, view: View) -> str:
        return f"deepcopy({self.ref(view)})" if view.dtype == OBJECT else self.ref(view)

    def new_value(self, view: View) -> str:
        """An expression for a shared variable's new value."""
        return self.handed_out(view)

    # The function

    def write(self) -> Step:
        early, late = self.stages()
        self.layout = Layout(self.plan, [*early, *late], self.arrange, self.is_outside_scratch)
        for owner, offset in self.layout.offsets.items():
            self.names[owner] = name = self.name(owner.name or "t")
            self.lasting.add(name)
            self.setup.append(f"{name} = {self.in_scratch(owner, offset)}")
        for array in self.layout.fresh:
            self.body.append(f"{self.name_of(array)} = {self.new_array(array)}")

        self.write_tasks(early)
        self.write_results()
        calls = [f"({', '.join(map(str, call))})" for x in late for call in self.invocations(x)]
        for target, view in self.plan.replacements.items():
            storage = self.bind(self.request.storages[target], "storage")
            calls.append(f"{storage}.replacement({self.new_value(view)})")
        if calls:
            self.body += ["commit(", *(f"    {call}," for call in calls), ")"]
        self.body.append("return results")
        definition = self.finish("step", [self.names[x] for x in self.plan.arguments])
        return Step(definition.function, self.layout.size, definition.text)

    def write_tasks(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            self.write_task(task)

    def write_task(self, task: Any) -> None:
        match getattr(task, "op", None):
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
                for function, *arguments in self.invocations(task):
                    self.body.append(f"{function}({', '.join(map(str, arguments))})")

    def write_loop(self, loop: Array) -> None:
        t, lines = self.name("step"), []
        for array in self.layout.rows_of(loop):
            row, stack = self.layout.rows[array], self.name("stack")
            self.body.append(f"{stack} = {self.stack(row.stack)}")
            index = f"{row.first} - {t}" if row.step < 0 else t
            if row.wraps:
                index = f"({row.first} + {t}) % {row.stack.shape[0]}"
            if not array.shape:
                index += ", ..."  # which gives an array that can be written to, and not a number
            lines.append(f"{self.name_of(array)} = {stack}[{index}]")
        with self.block(f"for {t} in range({loop.op.count}):"):
            self.body += lines
            self.write_tasks(*self.layout.inner_tasks[loop])
            for state in loop.op.until:
                self.body += [f"if {self.ref(state.view)}:", "    break"]

    def write_branch(self, branch: Array) -> None:
        first, second = self.layout.inner_tasks[branch]
        with self.block(f"if {self.ref(branch.operands[-1])}:"):
            self.write_tasks(first)
        with self.block("else:"):
            self.write_tasks(second)

    def keep_results(self, array: Array, call: str) -> None:
        """Put what the text `call` gives into the results of a `Call`."""
        places = [
            self.name_of(x) if x.dtype == OBJECT else f"{self.ref(x.view)}[...]"
            for x in array.op.results
        ]
        self.body.append(f"{', '.join(places)} = {call}")

    # Names

    def name_of(self, array: Array) -> str:
        owner = self.layout.owner(array)
        if owner not in self.names:
            self.names[owner] = self.name(owner.name or "t")
        return self.names[owner]

    def ref(self, view: View) -> str:
        """An expression for what `view` sees."""
        if view.is_known:
            return self.constant(view)
        return self.seen(view, self.name_of(view.base), self.layout.owner(view.base).shape)

    def seen(self, view: View, name: str, shape: tuple[int, ...]) -> str:
        """The same, given the name of the base's memory and the shape under which it is held."""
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
