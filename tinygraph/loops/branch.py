"""`ifelse`: a choice that computes only the branch that it takes.

In the graph it is an ordinary node, so gradients and givens reach into its branches. Compiling makes it lazy.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

from tinygraph.autodiff.backward import sweep
from tinygraph.graph.interpret import perform
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.op import Op, Pick, unpack
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.types import TensorType, TupleType
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops.elemwise import broadcast_pattern
from tinygraph.ops.scalar import eq, neq, or_
from tinygraph.ops.shape import Fill, patternbroadcast


@dataclass(frozen=True)
class IfElse(Op):
    def infer_type(self, condition: Variable, a: Variable, b: Variable) -> Any:
        if condition.ndim:
            raise TypeError(
                f"ifelse needs a scalar condition, but {condition} is {condition.type}; try T.switch"
            )
        if a.type != b.type:
            raise TypeError(
                f"the branches of ifelse must have one type, but {a} is {a.type} and {b} is {b.type}"
            )
        return a.type

    def perform(self, xp: Any, condition: Any, a: Any, b: Any) -> Any:
        return a if condition else b

    def grad(self, g: Variable, y: Variable, condition: Variable, a: Variable, b: Variable) -> list:
        return [
            None,
            self(condition, g, zeros_like(a, g.dtype)),
            self(condition, zeros_like(b, g.dtype), g),
        ]


choose = IfElse()


def zeros_like(x: Variable, dtype: str) -> Variable:
    return Fill()(constant(0, dtype=dtype), x) if x.ndim else constant(0, dtype=dtype)


def ifelse(condition: Any, then_branch: Any, else_branch: Any, name: str | None = None) -> Any:
    """`then_branch` if the scalar `condition` is not 0, else `else_branch`. Each is a variable or a list of them."""
    first, second = (
        [*x] if isinstance(x, list | tuple) else [x] for x in (then_branch, else_branch)
    )
    if len(first) != len(second):
        raise ValueError(
            f"the branches of ifelse must be equally long, not {len(first)} and {len(second)}"
        )
    condition, results = as_variable(condition), []
    for pair in zip(map(as_variable, first), map(as_variable, second)):
        if all(isinstance(x.type, TensorType) for x in pair) and pair[0].ndim == pair[1].ndim:
            pattern = broadcast_pattern([x.broadcastable for x in pair])
            pair = patternbroadcast(pair[0], pattern), patternbroadcast(pair[1], pattern)
        results.append(choose(condition, *pair))
        results[-1].name = name
    return type(then_branch)(results) if isinstance(then_branch, list | tuple) else results[0]


def always_needed(roots: Sequence[Variable], stop: Collection[Variable] = ()) -> set[Variable]:
    """The nodes that are computed whichever way the conditions go."""
    needed = set(
        toposort(roots, lambda node: node.inputs[:1] if node.op == choose else node.inputs, stop)
    )
    return needed | {
        x for x in toposort(roots, stop=stop) if isinstance(x.op, Pick) and x.inputs[0] in needed
    }


def gradients(
    seeds: Mapping[Variable, Variable],
    wrt: Collection[Variable],
    constants: Collection[Variable] = (),
    known: Collection[Variable] = (),
) -> dict[Variable, Any]:
    """The sweep's result for each of `wrt` that it reaches. What flows back through a branch is lazy, too.

    A gradient's guard is a flag without which it is zero (None if there is none). Where gradients with different guards
    meet, each becomes `ifelse(guard, gradient, 0)`.
    """
    undivided: dict[frozenset, Variable | None] = {}

    @cache
    def sides(guard: Variable | None, condition: Variable) -> list[Variable]:
        flags = [test(condition, 0) for test in (neq, eq)]
        flags = flags if guard is None else [choose(guard, flag, False) for flag in flags]
        undivided[frozenset(flags)] = guard
        return flags

    wrt, found = set(wrt), {}
    guards: dict[int, Variable | None] = {}  # by the id of a share
    guarded: dict[
        Variable, tuple[Variable, Any]
    ] = {}  # for a gradient: its guard, and a node of its shape
    for step in list(sweep(seeds, wrt, constants, known=known)):
        arrived = {guards.get(id(share)): None for share in step.received}
        flags = [flag for flag in arrived if flag is not None]
        guard = None if None in arrived else undivided.get(frozenset(flags), reduce(or_, flags))
        for share in step.received:
            if (flag := guards.get(id(share))) is not None and (
                flag is not guard or step.node in wrt
            ):
                for g in (
                    share.gradient.values()
                    if isinstance(share.gradient, dict)
                    else [share.gradient]
                ):
                    guarded[g] = (
                        flag,
                        share.sender if isinstance(share.gradient, dict) else step.node,
                    )
        for share in step.sent:
            guards[id(share)] = guard
            if step.node.op == choose and share.raw is not None:
                guards[id(share)] = sides(guard, step.node.inputs[0])[
                    share.raw.inputs[1] is not step.gradient
                ]
        if step.node in wrt:
            found[step.node] = step.gradient
    new: dict[Variable, Variable] = {}
    for node in toposort(g for g in found.values() if g is not None) if guarded else ():
        new[node] = node.with_inputs([new[x] for x in node.inputs])
        if node in guarded:
            flag, model = guarded[node]
            new[node] = choose(flag, new[node], zeros_like(model, node.dtype))
    return {x: new.get(g, g) for x, g in found.items()}


@dataclass(frozen=True)
class OnDemand(Op):
    """Computes `results` from `arguments` node by node, and each node only once something asks for it."""

    arguments: tuple[Variable, ...]
    results: tuple[Variable, ...]
    pure = False  # it may hold any op

    def infer_type(self, *inputs: Variable) -> TupleType:
        return TupleType(tuple(x.type for x in self.results))

    def perform(self, xp: Any, *arguments: Any) -> tuple:
        values, stack = dict(zip(self.arguments, arguments)), list(self.results)
        while stack:
            if (node := stack.pop()) in values:
                continue
            needs = node.inputs
            if node.op == choose:
                needs = (
                    needs[:1] if needs[0] not in values else (needs[1 if values[needs[0]] else 2],)
                )
            if missing := [x for x in needs if x not in values]:
                stack += [node, *missing]
            elif node.op == choose:
                values[node] = values[needs[0]]
            else:
                values[node] = perform(node, xp, *[values[x] for x in needs])
        return tuple(values[x] for x in self.results)

    def __str__(self) -> str:
        return "ifelse"


def enclose_branches(roots: list[Variable]) -> list[Variable]:
    """Move the choices, their branches and whatever lies between two choices into one `OnDemand`."""
    nodes = toposort(roots)
    if not (choices := [node for node in nodes if node.op == choose]):
        return roots
    needed, late = always_needed(roots), set(choices)
    for node in nodes:
        if not late.isdisjoint(node.inputs):
            late.add(node)
    early = {node for node in nodes if node.op is None or node in needed and node not in late}
    reached = toposort(choices, stop=early)
    inside = set(reached) - early
    inside |= {node for node in nodes if isinstance(node.op, Pick) and node.inputs[0] in inside}
    read = [*roots, *(x for node in nodes if node not in inside for x in node.inputs)]
    arguments, results = (
        [x for x in reached if x in early],
        list(dict.fromkeys(x for x in read if x in inside)),
    )
    places = {
        x: Variable(
            x.type, name=x.name or (str(x) if isinstance(x, Constant) else None), origin=x.origin
        )
        for x in arguments
    }
    op = OnDemand(tuple(places.values()), tuple(substitute(results, places)))
    return substitute(roots, dict(zip(results, unpack(op(*arguments)))))
