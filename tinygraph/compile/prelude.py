"""The part of a call that comes before a plan can be chosen.

`data[i * n:(i + 1) * n]` has a shape that depends on a value, so it and all that it needs run first, whatever the
shapes. The rest of the graph reads the prelude's results as its arguments, and their shapes decide all of its own.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from tinygraph.backends.cpu import cpu
from tinygraph.compile.source import Source
from tinygraph.graph.interpret import perform
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops.index import Index, entries
from tinygraph.ops.scalar import add, mul, sub
from tinygraph.ops.shape import Fill, ShapeOf

_SIGNS = {add: "+", sub: "-", mul: "*"}


def find_arguments(roots: Sequence[Variable], targets: Sequence[SharedVariable]) -> list[Variable]:
    """The nodes that the planned step is given."""
    nodes = toposort(roots)
    settled: set[Variable] = set()  # their values follow from constants and shapes
    unsized = []
    for node in nodes:
        if isinstance(node, Constant) or isinstance(node.op, ShapeOf):
            settled.add(node)
        elif node.op is not None:
            if node.op.pure and settled.issuperset(
                node.inputs[:1] if isinstance(node.op, Fill) else node.inputs
            ):
                settled.add(node)
            elif (sizing := node.op.sizing_inputs(node.inputs)) is None or not settled.issuperset(
                sizing
            ):
                unsized.append(node)
    early = set(toposort(unsized)) - settled
    early |= {node for node in nodes if isinstance(node.op, Pick) and node.inputs[0] in early}
    return [
        node
        for node in toposort([*roots, *targets], stop=early)
        if node in early or (node.op is None and node not in settled)
    ]


def _is_slicing(node: Variable) -> bool:
    return isinstance(node.op, Index) and node.op.is_basic


def _is_counting(node: Variable) -> bool:
    """Whether Python's own integers can compute it, which is many times quicker."""
    return node.op in _SIGNS and node.dtype in ("int32", "int64")


def write_prelude(
    inputs: Sequence[Variable],
    arguments: Sequence[Variable],
    targets: Collection[SharedVariable],
    xp: Any,
) -> Callable[..., Any]:
    """A function from the inputs to a key for the plan, and the values of `arguments`."""
    nodes = toposort(arguments)
    as_array = set(arguments)
    as_integer: set[Variable] = set()
    for node in reversed(nodes):
        if node in as_integer:
            as_integer.update(node.inputs if _is_counting(node) else ())
            as_array.update(() if _is_counting(node) else [node])
        if node in as_array:
            as_array.update(node.inputs[:1] if _is_slicing(node) else node.inputs)
            as_integer.update(node.inputs[1:] if _is_slicing(node) else ())
    source = Source(xp=xp, perform=perform, array=xp.array, asarray=xp.asarray)
    if xp is not cpu:  # each value stays on its side
        source.namespace.update(
            array=lambda x, order: x.copy(order),
            asarray=lambda x, order: x.astype(x.dtype, order, copy=False),
        )
        source.body.append("xp.use()")
    arrays = {x: source.name(x.name or "input") for x in inputs}
    integers: dict[Variable | None, str] = {None: ""}
    viewing: set[Variable] = set(
        targets
    )  # whatever may share memory with storage that the step will write
    last_reader = {x: node for node in nodes if node in as_array for x in node.inputs}
    needed_later = {*arguments, *inputs, *as_integer}
    for node in nodes:
        if isinstance(node, Constant):
            arrays[node] = source.bind(node.data, "constant")
        elif node in as_array and node not in arrays:
            if isinstance(node, SharedVariable):
                shared = source.bind(node, "shared")
                value = "_storage.on_host()"
                text = (
                    f"{shared}.{value}"
                    if xp is cpu
                    else f"xp.load({shared}, writing={node in targets})"
                )
            elif _is_slicing(node):
                key = [
                    f"{integers[x.start]}:{integers[x.stop]}:{integers[x.step]}".removesuffix(":")
                    if isinstance(x, slice)
                    else integers[x] or "None"
                    for _, x, _ in entries(node.op.form, node.inputs[1:])
                ]
                text = f"{arrays[node.inputs[0]]}[{', '.join([*key, '...'])}]"
            else:
                operands = "".join(f", {arrays[x]}" for x in node.inputs)
                text = f"perform({source.bind(node, type(node.op).__name__)}, xp{operands})"
            arrays[node] = source.name(node.name or "t")
            source.body.append(f"{arrays[node]} = {text}")
            source.body += [
                f"del {arrays[x]}"
                for x in dict.fromkeys(node.inputs)
                if x.op is not None and last_reader[x] is node and x not in needed_later
            ]
            if node.op is not None and not node.op.fresh and viewing.intersection(node.inputs):
                viewing.add(node)
        if node in as_integer and isinstance(node, Constant):
            integers[node] = str(int(node.data))
        elif node in as_integer:
            integers[node] = source.name(node.name or "i")
            text = (
                f" {_SIGNS[node.op]} ".join(integers[x] for x in node.inputs)
                if _is_counting(node)
                else ""
            )
            source.body.append(f"{integers[node]} = {text or f'int({arrays[node]})'}")
    tensors = [x for x in arguments if isinstance(x.type, TensorType)]
    source.body += [
        f"{arrays[x]} = {'array' if x in viewing else 'asarray'}({arrays[x]}, order='C')"
        for x in tensors
        if x.op is not None
    ]
    plan_key = [
        f"{arrays[x]}.shape, " + ("" if xp is cpu else f"type({arrays[x]}), ") for x in tensors
    ]
    source.body.append(
        f"return ({''.join(plan_key)}), ({''.join(f'{arrays[x]}, ' for x in arguments)})"
    )
    return source.define("prelude", [arrays[x] for x in inputs])
