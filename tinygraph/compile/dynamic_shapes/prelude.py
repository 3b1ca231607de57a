"""The part of a call that comes before a plan can be chosen, written as a Python function.

It loads the shared values and runs the unsized nodes. For a minibatch:

    def prelude(index):
        batch = data[int(index) * 20:(int(index) + 1) * 20]
        return (batch.shape, W.shape), (batch, W)
"""

from collections.abc import Collection, Sequence
from typing import Any

from tinygraph.backends.base import Device, quietly
from tinygraph.backends.source import Definition, Source
from tinygraph.graph.interpret import perform
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, entries
from tinygraph.ops.scalar import add, mul, sub

_SIGNS = {add: "+", sub: "-", mul: "*"}


def write_prelude(
    inputs: Sequence[Variable],
    arguments: Sequence[Variable],
    targets: Collection[SharedVariable],
    xp: Device,
) -> Definition:
    """A function from the inputs to a key for the plan, and the values of `arguments`."""
    return _Prelude(inputs, arguments, targets, xp).write()


def _is_slicing(node: Variable) -> bool:
    return isinstance(node.op, Index) and node.op.is_basic


def _is_counting(node: Variable) -> bool:
    """Whether Python's own integers can compute it, which is many times quicker."""
    return node.op in _SIGNS and node.dtype in ("int32", "int64")


class _Prelude(Source):
    def __init__(
        self,
        inputs: Sequence[Variable],
        arguments: Sequence[Variable],
        targets: Collection[SharedVariable],
        xp: Device,
    ) -> None:
        super().__init__(xp=xp, load=xp.load, perform=quietly(perform))
        self.inputs, self.arguments, self.targets, self.xp = inputs, arguments, set(targets), xp
        self.arrays = {x: self.name(x.name or "input") for x in inputs}
        self.integers: dict[Variable | None, str] = {None: ""}
        self.nodes = toposort(arguments, stop=self.arrays)
        self.as_array = set(arguments)  # the nodes that are needed as arrays
        self.as_integer: set[Variable] = set()  # and those that are needed as Python's integers
        for node in reversed(self.nodes):
            self._note_needs(node)

    def _note_needs(self, node: Variable) -> None:
        if node in self.arrays:
            return
        if node in self.as_integer and _is_counting(node):
            self.as_integer.update(node.inputs)
        elif node in self.as_integer:
            self.as_array.add(node)
        if node in self.as_array and _is_slicing(node):
            self.as_array.add(node.inputs[0])
            self.as_integer.update(node.inputs[1:])
        elif node in self.as_array:
            self.as_array.update(node.inputs)

    def write(self) -> Definition:
        computed = [x for x in self.nodes if x in self.as_array and x not in self.arrays]
        last_reader = {x: node for node in computed for x in node.inputs}
        needed_later = {*self.arguments, *self.inputs, *self.as_integer}
        viewing: set[Variable] = set(self.targets)  # may share memory with what the step changes
        for node in self.nodes:
            if isinstance(node, Constant):
                self.arrays[node] = self.bind(node.data, "constant")
            elif node in self.as_array and node not in self.arrays:
                self.arrays[node] = self.name(node.name or "t")
                self.body.append(f"{self.arrays[node]} = {self._array(node)}")
                for x in dict.fromkeys(node.inputs):
                    if x.op is not None and last_reader[x] is node and x not in needed_later:
                        self.body.append(f"del {self.arrays[x]}")
                if node.op is not None and not node.op.fresh and viewing.intersection(node.inputs):
                    viewing.add(node)
            if node in self.as_integer:
                self._write_integer(node)

        key = []
        for x in self.arguments:
            if isinstance(x.type, TensorType):
                name = self.arrays[x]
                key.append(f"{name}.shape")
                if self.xp.is_remote:  # the step differs with the side on which an array lies
                    key.append(f"type({name})")
                if x.op is not None:
                    self.body.append(
                        f"{name} = {name}.astype({name}.dtype, 'C', copy={x in viewing})"
                    )
        values = [self.arrays[x] for x in self.arguments]
        self.body.append(f"return {_tuple(key)}, {_tuple(values)}")
        return self.finish("prelude", [self.arrays[x] for x in self.inputs])

    def _array(self, node: Variable) -> str:
        if isinstance(node, SharedVariable):
            return f"load({self.bind(node, 'shared')}, {node in self.targets})"
        if _is_slicing(node):
            assert isinstance(node.op, Index)
            key = [self._entry(entry) for _, entry, _ in entries(node.op.form, node.inputs[1:])]
            return f"{self.arrays[node.inputs[0]]}[{', '.join([*key, '...'])}]"
        operands = "".join(f", {self.arrays[x]}" for x in node.inputs)
        return f"perform({self.bind(node, type(node.op).__name__)}, xp{operands})"

    def _entry(self, entry: Any) -> str:
        if not isinstance(entry, slice):
            return self.integers[entry] or "None"
        bounds = [self.integers[bound] for bound in (entry.start, entry.stop, entry.step)]
        return ":".join(bounds).removesuffix(":")

    def _write_integer(self, node: Variable) -> None:
        if isinstance(node, Constant):
            self.integers[node] = str(int(node.data))
            return
        if node in self.arrays:
            text = f"int({self.arrays[node]})"
        else:
            assert isinstance(node.op, Elemwise)
            text = f" {_SIGNS[node.op]} ".join(self.integers[x] for x in node.inputs)
        self.integers[node] = self.name(node.name or "i")
        self.body.append(f"{self.integers[node]} = {text}")


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items).strip()})"
