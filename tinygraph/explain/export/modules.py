"""Graphs as modules that need only NumPy, to read and to step through in a debugger."""

import keyword
import re
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from tinygraph.autodiff import forward
from tinygraph.autodiff.chain_rule import Turn
from tinygraph.autodiff.grad import listed
from tinygraph.compile.assemble import assemble
from tinygraph.explain.algebra.textbook import RULES
from tinygraph.explain.composed.folding import Called
from tinygraph.explain.export.helpers import HELPERS, helpers_for
from tinygraph.explain.export.spelling import MOST_WRITTEN_OUT, array, in_numpy, refuse
from tinygraph.explain.export.windows import usual_layout
from tinygraph.explain.steps.record import Worked
from tinygraph.explain.steps.working import Working
from tinygraph.explain.values import as_run, without_test_values
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import Op, Pick
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.loops.loop import Loop
from tinygraph.printing.drawing import backward_nodes
from tinygraph.printing.formulas import Names, is_given, is_random, symbol, write
from tinygraph.printing.notation import Layout, slots
from tinygraph.rewrite.engine import rewrite
from tinygraph.rewrite.simplify import idle_rearrangement

# The text, and the forward node or the number of the step that it computes
Row = tuple[str, Variable | int | None]

_RESERVED = [*keyword.kwlist, *HELPERS, "np", "compute", "int", "bytes", "range", "len"]
_RESERVED += ["isinstance", "list", "tuple", "slice", "enumerate", "max", "min", "ValueError"]
_RESERVED += ["file", "allow_pickle"]  # np.savez takes no arrays of these names


def _identifier(name: object) -> str:
    name = re.sub("[^A-Za-z0-9_]+", "_", str(name))[:40]
    return name if name[0].isalpha() else f"v{name}"


def _simplified(roots: Sequence[Variable]) -> list[Variable]:
    return rewrite(as_run(roots), [usual_layout, *RULES])


def _stored(x: Variable, name: str, large: dict[str, Any] | None) -> str:
    """An expression for a leaf's value. Given `large`, a large array is put there instead."""
    value = x.data if isinstance(x, Constant) else x.get_value()  # type: ignore[attr-defined]
    if isinstance(value, np.random.RandomState):
        kind, words, *rest = value.get_state()
        return f"generator({kind!r}, {array(np.asarray(words))}, *{rest})"
    if large is not None and value.size > MOST_WRITTEN_OUT:
        large[name] = value
        return f'_arrays["{name}"]'
    return array(value)


class _Module:
    """A module that is being written: its names, and a function for each loop."""

    def __init__(self, nodes: Iterable[Variable]) -> None:
        self.names = Names(nodes, _identifier, _RESERVED)
        self.loops: dict[Op, str] = {}
        self.functions: list[str] = []
        self.opened: dict[Variable, Variable] = {}

    def layout(self, node: Variable, named: Container[Variable] = ()) -> Layout:
        """How to write one node."""
        if isinstance(node.op, Loop):
            arguments = ", ".join(slots(len(node.inputs)))
            return Layout(node.inputs, f"{self._function_for(node)}({arguments})")
        if isinstance(node.op, Pick) and isinstance(node.inputs[0].op, Loop):
            return Layout(node.inputs, f"{{0:6}}[{node.op.position}]")
        if node not in self.opened and isinstance(node.op, Called):
            own = [x if isinstance(x, Constant) else Variable(x.type) for x in node.inputs]
            ops = rewrite([node.op.expanded(*own)], [usual_layout, idle_rearrangement])
            self.opened[node] = substitute(ops, dict(zip(own, node.inputs)))[0]
        elif node not in self.opened and (usual := usual_layout(node)):
            self.opened[node] = usual
        return Layout((self.opened[node],), "{0}") if node in self.opened else in_numpy(node, named)

    def _function_for(self, node: Variable) -> str:
        """The name of a function that returns the steps taken, the last states, and the stacks."""
        if node.op in self.loops:
            return self.loops[node.op]
        assert isinstance(node.op, Loop)
        body, recorded = node.op.body, node.op.recorded
        if not all(isinstance(x.type, TensorType) for x in [*body.leaves, *recorded]):
            refuse(node, "a scan that draws random numbers")
        self.loops[node.op] = function = self.names.numbered("loop")
        names = Names((), _identifier, [*_RESERVED, "t", "steps", *(f"loop{n}" for n in range(99))])
        parameters = []
        for x, outer in zip(body.leaves, node.inputs[1:]):
            usual = "rows" if x in body.rows else "state" if x in body.states else "fixed"
            parameters.append(names.fresh(self.names.get(outer) or usual))
            names[x] = names.fresh(f"{parameters[-1]}_t") if x in body.rows else parameters[-1]
        stacks = [names.numbered("stack") for _ in recorded]
        formulas, parts = write(
            _simplified([*body.following, *recorded, *body.stop]),
            {x: symbol(name) for x, name in names.items()},
            lambda _: symbol(names.numbered("part")),
            self.layout,
            shared=0,
            longest=48,
        )
        results = iter(formula.text.string for formula in formulas)
        following = [next(results) for _ in body.states]
        states = [names[x] for x in body.states]

        statements = [f"{names[x]} = {whole}[t]" for x, whole in zip(body.rows, parameters)]
        statements += map(str, parts)
        statements += [f"{stack}.append({next(results)})" for stack in stacks]
        stop = names.fresh("stop")
        statements += [f"{stop} = {condition}" for condition in results]
        if states:
            statements.append(f"{', '.join(states)} = {', '.join(following)}")
        if body.stop:
            statements += [f"if {stop}:", "    steps = t + 1", "    break"]
        arrays = [f'np.array({stack}, "{x.dtype}")' for stack, x in zip(stacks, recorded)]
        self.functions += [
            f"def {function}({', '.join(['steps', *parameters])}):",
            *(f"    {stack} = []" for stack in stacks),
            "    for t in range(steps):",
            *(f"        {statement}" for statement in statements or ["pass"]),
            f"    return {', '.join(['np.int64(steps)', *states, *arrays])}",
            "",
            "",
        ]
        return function

    def rows(
        self, inputs: Sequence[Variable], body: list[Row], large: dict[str, Any] | None = None
    ) -> list[Row]:
        """The whole module, around the statements of `compute`."""
        names = self.names
        leaves = [x for x in names if x.op is None and x not in inputs]
        stored = [f"{names[x]} = {_stored(x, names[x], large)}" for x in leaves]
        if large:
            stored = ['_arrays = np.load(__file__ + ".npz")', *stored, "_arrays.close()"]
        statements = [*self.functions, *(text for text, _ in body), *(text[:60] for text in stored)]
        head = ['"""Written by tinygraph.explain."""', "", "import numpy as np", "", ""]
        head += [*helpers_for(statements), *self.functions]
        head.append(f"def compute({', '.join(names[x] for x in inputs)}):")
        for x in inputs:
            if isinstance(x.type, TensorType):
                head.append(f'    {names[x]} = np.asarray({names[x]}, "{x.dtype}")')
        foot = ["", "", "# What the graph held when this was written", *stored] if stored else []
        indented = [(f"    {text}".rstrip(), what) for text, what in body]
        return [*((text, None) for text in head), *indented, *((text, None) for text in foot)]


def to_numpy(
    inputs: Sequence[Variable],
    outputs: Variable | Sequence[Variable],
    path: str | Path | None = None,
) -> str:
    """The source of a module whose `compute(*inputs)` returns `outputs`: one variable, or a list.

    A shared variable may be one of the inputs. If it is not, its present value is written at the
    module's end. Given a `path` such as net.py, the source is also saved there, and arrays of more
    than 1,000 numbers go into net.py.npz beside it.
    """
    several = isinstance(outputs, list | tuple)
    wanted = [as_variable(x) for x in (outputs if several else [outputs])]  # type: ignore[union-attr]
    fresh: dict[Variable, Variable] = {
        x: Variable(x.type, name=x.name) for x in listed(inputs) if isinstance(x, SharedVariable)
    }
    arguments = [fresh.get(x, x) for x in listed(inputs)]
    arguments, roots, _ = assemble(arguments, wanted, None, fresh, True, "ignore")
    roots = _simplified(roots)
    nodes = toposort([*arguments, *roots])
    module, backward = _Module(nodes), backward_nodes(nodes)
    names = module.names
    for root, written in zip(roots, wanted):
        if root.op is not None and root not in names:
            names[root] = names.fresh(written.name) if written.name else names.numbered("output")
    results, parts = write(
        roots,
        {x: symbol(name) for x, name in names.items() if x.op is None},
        lambda x: symbol(names.get(x) or names.numbered("g" if x in backward else "v")),
        module.layout,
        shared=0,
        longest=32,
        forced=lambda x: x in names or is_random(x),
    )
    # Once more, to include the casts that the spelling added.
    backward = backward_nodes(toposort([part.node for part in parts]))
    body: list[str] = []
    for title, is_backward in ("Forward", False), ("Backward", True):
        if lines := [str(part) for part in parts if (part.node in backward) == is_backward]:
            body += ["", f"# {title}", *lines]
    returned = ", ".join(result.text.string for result in results)
    body.append(f"return [{returned}]" if several else f"return {returned}")
    large: dict[str, Any] | None = None if path is None else {}
    rows = module.rows(arguments, [(line, None) for line in body], large)
    source = "".join(f"{text}\n" for text, _ in rows)
    if large:
        np.savez(f"{path}.npz", **large)
    if path is not None:
        Path(path).write_text(source, "utf-8")
    return source


def worked_module(worked: Worked) -> list[Row]:
    """A statement for each line of a derivation, in which nothing is simplified."""
    nodes = toposort([worked.cost, *worked.wrt, *worked.directions])
    module = _Module(nodes)
    working = Working(worked.cost, module.names, module.layout)
    _take_over_names(working, worked)
    write_sweeps = _write_forward if worked.directions else _write_backward
    with without_test_values():
        derivatives = write_sweeps(working, worked)

    body: list[Row] = []
    waiting: list[str] = []
    section, steps = None, 0
    for line in working.lines:
        if line.section != section:
            section = line.section
            body += [("", None), (f"# {section}", None)]
        waiting.append(line.text())
        if not line.is_part:
            body += [(text, steps if line.step else line.value) for text in waiting]
            waiting = []
            if line.step:
                steps += 1
    body.append((f"return [{', '.join([working.names[worked.cost], *derivatives])}]", None))
    inputs = [x for x in nodes if is_given(x) and not isinstance(x, Constant | SharedVariable)]
    return module.rows(inputs, body)


def _take_over_names(working: Working, worked: Worked) -> None:
    """A value has one name in the formulas and in the code, and no name has two meanings."""
    names = working.names
    for x, name in worked.names.items():
        if x not in names:
            names[x] = names.fresh(name)
    for x, gradient in worked.gradient_names.items():
        working.gradients[x] = symbol(names.fresh(gradient.text.string))
    names.taken |= {name for name in worked.names.taken if re.fullmatch(r"[uv]\d+", name)}


def _write_forward(working: Working, worked: Worked) -> list[str]:
    """Write a sweep for each direction. Returns the code for each derivative."""
    sweeps = cast(Sequence[Sequence[forward.Turn]], worked.sweeps)
    working.name_nodes([turn for turns in sweeps for turn in turns])
    derivatives = []
    for x, direction, turns in zip(worked.wrt, worked.directions, sweeps):
        if direction.name:
            working.tangents[x] = working.known[direction]
        working.section = f"Forward sweep for {working.names.get(x, 'a node')}"
        working.write_forward(turns)
        derivatives.append(working.keep_tangent(x, turns))
    return derivatives


def _write_backward(working: Working, worked: Worked) -> list[str]:
    """Write the one sweep. Returns the code for each gradient."""
    turns = cast(Sequence[Turn], worked.sweeps[0])
    working.write_backward(turns)
    reached = {turn.node for turn in turns if turn.gradient is not None}
    gradients = []
    for x in worked.wrt:
        working.write_values(x)
        zeros = f"np.zeros_like({working.written(x).text})"
        gradients.append(working.gradients[x].text.string if x in reached else zeros)
    return gradients
