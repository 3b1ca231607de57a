"""Graphs as modules that need only NumPy, to read and to step through in a debugger."""

import keyword
import re
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np

from tinygraph.compile.assemble import assemble
from tinygraph.explain.folding import Called
from tinygraph.explain.spelling import HELPERS, array, in_numpy, refuse
from tinygraph.explain.values import as_run
from tinygraph.explain.windows import usual_layout
from tinygraph.explain.working import Working
from tinygraph.gradient import _listed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.loops.loop import Loop
from tinygraph.printing.drawing import backward_nodes
from tinygraph.printing.formulas import Names, is_given, is_random, symbol, write
from tinygraph.printing.notation import Layout, slots
from tinygraph.rewrite.engine import rewrite
from tinygraph.rewrite.simplify import RULES, idle_rearrangement

Row = tuple[str, Any]  # the text, and the forward node or the number of the step that it computes

_RESERVED = [*keyword.kwlist, *HELPERS, "np", "compute", "int", "bytes", "range", "len"]
_RESERVED += ["isinstance", "list", "tuple", "slice", "enumerate", "max", "min", "ValueError"]


def _identifier(name: Any) -> str:
    name = re.sub("[^A-Za-z0-9_]+", "_", str(name))[:40]
    return name if name[0].isalpha() else f"v{name}"


def _simplified(roots: Sequence[Variable]) -> list[Variable]:
    return rewrite(as_run(roots), [usual_layout, *RULES])


def _stored(x: Variable) -> str:
    value = x.data if isinstance(x, Constant) else x.get_value()  # type: ignore[attr-defined]
    if isinstance(value, np.random.RandomState):
        kind, words, *rest = value.get_state()
        return f"generator({kind!r}, {array(np.asarray(words))}, *{rest})"
    return array(value)


class _Module:
    """A module that is being written: its names, and a function for each loop."""

    def __init__(self, nodes: Iterable[Variable]) -> None:
        self.names = Names(nodes, _identifier, _RESERVED)
        self.loops: dict[Any, str] = {}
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
            lambda _: symbol(names.numbered("v")),
            self.layout,
            shared=0,
            longest=48,
        )
        results = iter(formula.text.string for formula in formulas)
        following = [next(results) for _ in body.states]
        states = [names[x] for x in body.states]

        step = [f"{names[x]} = {whole}[t]" for x, whole in zip(body.rows, parameters)]
        step += map(str, parts)
        step += [f"{stack}.append({next(results)})" for stack in stacks]
        stop = names.fresh("stop")
        step += [f"{stop} = {condition}" for condition in results]
        if states:
            step.append(f"{', '.join(states)} = {', '.join(following)}")
        if body.stop:
            step += [f"if {stop}:", "    steps = t + 1", "    break"]
        arrays = [f'np.array({stack}, "{x.dtype}")' for stack, x in zip(stacks, recorded)]
        self.functions += [
            f"def {function}({', '.join(['steps', *parameters])}):",
            *(f"    {stack} = []" for stack in stacks),
            "    for t in range(steps):",
            *(f"        {statement}" for statement in step or ["pass"]),
            f"    return {', '.join(['np.int64(steps)', *states, *arrays])}",
            "",
            "",
        ]
        return function

    def rows(self, inputs: Sequence[Variable], body: list[Row]) -> list[Row]:
        """The whole module, around the statements of `compute`."""
        names = self.names
        leaves = [x for x in names if x.op is None and x not in inputs]
        stored = [f"{names[x]} = {_stored(x)}" for x in leaves]
        statements = [*self.functions, *(text for text, _ in body), *(text[:60] for text in stored)]
        head = ['"""Written by tinygraph.explain."""', "", "import numpy as np", "", ""]
        head += [*_helpers_for(statements), *self.functions]
        head.append(f"def compute({', '.join(names[x] for x in inputs)}):")
        for x in inputs:
            if isinstance(x.type, TensorType):
                head.append(f'    {names[x]} = np.asarray({names[x]}, "{x.dtype}")')
        foot = ["", "", "# What the graph held when this was written", *stored] if stored else []
        indented = [(f"    {text}".rstrip(), what) for text, what in body]
        return [*((text, None) for text in head), *indented, *((text, None) for text in foot)]


def _helpers_for(statements: Sequence[str]) -> list[str]:
    """The definitions of the helpers that are called, and of those that they call."""
    text = "\n".join(statements)
    definitions: list[str] = []
    for name, (parameters, *body) in reversed(HELPERS.items()):  # each calls only earlier ones
        if re.search(rf"(?<![\w.]){name}\(", text):
            text += "\n" + "\n".join(body)
            definitions[:0] = [
                f"def {name}({parameters}):",
                *(f"    {row}" for row in body),
                "",
                "",
            ]
    return definitions


def to_numpy(inputs: Sequence[Variable], outputs: Variable | Sequence[Variable]) -> str:
    """The source of a module whose `compute(*inputs)` returns `outputs`: one variable, or a list.

    A shared variable may be one of the inputs. If it is not, its present value is written at the
    module's end.
    """
    several = isinstance(outputs, list | tuple)
    listed = [as_variable(x) for x in (outputs if several else [outputs])]  # type: ignore[union-attr]
    fresh: dict[Variable, Variable] = {
        x: Variable(x.type, name=x.name) for x in _listed(inputs) if isinstance(x, SharedVariable)
    }
    arguments = [fresh.get(x, x) for x in _listed(inputs)]
    arguments, roots, _ = assemble(arguments, listed, None, fresh, True, "ignore")
    roots = _simplified(roots)
    nodes = toposort([*arguments, *roots])
    module, backward = _Module(nodes), backward_nodes(nodes)
    names = module.names
    for root, written in zip(roots, listed):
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
    rows = module.rows(arguments, [(line, None) for line in body])
    return "".join(f"{text}\n" for text, _ in rows)


def worked_module(
    cost: Variable, wrt: Sequence[Variable], sweeps: Sequence[Any], directions: Sequence[Variable]
) -> list[Row]:
    """A statement for each line of a derivation, in which nothing is simplified.

    There is one backward sweep, or a forward sweep for each of the `directions`.
    """
    nodes = toposort([cost, *wrt, *directions])
    module = _Module(nodes)
    working = Working(cost, module.names, module.layout)
    derivatives = []
    if directions:
        working.name_nodes([turn for turns in sweeps for turn in turns])
        for x, direction, turns in zip(wrt, directions, sweeps):
            if direction.name:
                working.tangents[x] = working.known[direction]
            working.section = f"Forward sweep for {working.names.get(x, 'a node')}"
            working.write_forward(turns)
            derivatives.append(working.keep_tangent(x, turns))
    else:
        working.write_backward(sweeps[0])
        reached = {turn.node for turn in sweeps[0] if turn.gradient is not None}
        for x in wrt:
            working.write_values(x)
            zeros = f"np.zeros_like({working.written(x).text})"
            derivatives.append(working.gradients[x].text.string if x in reached else zeros)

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
            waiting, steps = [], steps + bool(line.step)
    body.append((f"return [{', '.join([working.names[cost], *derivatives])}]", None))
    inputs = [x for x in nodes if is_given(x) and not isinstance(x, Constant | SharedVariable)]
    return module.rows(inputs, body)
