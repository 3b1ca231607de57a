"""`ifelse`: a choice that computes only the branch that it takes.

In the graph a choice is an ordinary node, so gradients and givens reach into its branches. It
becomes lazy only when a function is compiled: a plan holds it as an `If` (plan/branches.py), and
the interpreter as an `OnDemand`, which is below.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tinygraph.graph.interpret import perform
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.op import LazyOp, Op, Pick, unpack
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.types import TensorType, TupleType
from tinygraph.graph.variable import Constant, TensorLike, Variable
from tinygraph.ops.broadcast import Fill
from tinygraph.ops.elemwise import broadcast_pattern
from tinygraph.ops.shape import patternbroadcast


@dataclass(frozen=True)
class IfElse(LazyOp):
    """IfElse()(condition, a, b) is `a` if the condition holds, and otherwise `b`."""

    def infer_type(self, condition: Variable, a: Variable, b: Variable) -> Any:
        if condition.ndim:
            raise TypeError(
                f"ifelse needs a scalar condition, but {condition} is {condition.type}; "
                "try T.switch"
            )
        if a.type != b.type:
            raise TypeError(
                "the branches of ifelse must have one type, "
                f"but {a} is {a.type} and {b} is {b.type}"
            )
        return a.type

    def perform(self, xp: Any, condition: Any, a: Any, b: Any) -> Any:
        return a if condition else b

    def grad(self, g: Variable, y: Variable, condition: Variable, a: Variable, b: Variable) -> list:
        for_a = self(condition, g, zeros_like(a, g.dtype))
        for_b = self(condition, zeros_like(b, g.dtype), g)
        return [None, for_a, for_b]

    def lazy_inputs(self, node: Variable) -> dict[int, bool]:
        return {1: True, 2: False}

    def choice(self) -> Op:
        return self


choose = IfElse()


def zeros_like(x: Variable, dtype: str) -> Variable:
    """Zeros in the shape of `x`. A scalar zero does not depend on `x` at all."""
    zero = constant(0, dtype=dtype)
    return Fill()(zero, x) if x.ndim else zero


def ifelse(
    condition: TensorLike, then_branch: Any, else_branch: Any, name: str | None = None
) -> Any:
    """`then_branch` if the scalar `condition` is not 0, and otherwise `else_branch`.

    Only that branch is computed. The branches are two variables, or two lists of variables, with
    the same dtypes and numbers of axes.

    >>> v, i = T.dvector("v"), T.iscalar("i")
    >>> ifelse(i < v.shape[0], v[i], v.sum()).eval({v: [1, 2], i: 7})
    array(3.)
    """
    if_true, if_false = _variables_of(then_branch), _variables_of(else_branch)
    if len(if_true) != len(if_false):
        raise ValueError(
            f"the branches of ifelse must be equally long, not {len(if_true)} and {len(if_false)}"
        )
    condition = as_variable(condition)
    results = []
    for a, b in zip(if_true, if_false):
        result = choose(condition, *_with_one_pattern(a, b))
        result.name = name
        results.append(result)
    if len(results) > 1:
        for result in results:
            result.origin = result.origin._replace(companions=tuple(results))
    if isinstance(then_branch, list | tuple):
        return type(then_branch)(results)
    return results[0]


def _variables_of(branch: Any) -> list[Variable]:
    listed = branch if isinstance(branch, list | tuple) else [branch]
    return [as_variable(x) for x in listed]


def _with_one_pattern(a: Variable, b: Variable) -> tuple[Variable, Variable]:
    """An axis of the result is sure to have length 1 only if it has in both branches."""
    are_tensors = isinstance(a.type, TensorType) and isinstance(b.type, TensorType)
    if not are_tensors or a.ndim != b.ndim:
        return a, b
    pattern = broadcast_pattern([a.broadcastable, b.broadcastable])
    return patternbroadcast(a, pattern), patternbroadcast(b, pattern)


def always_needed(roots: Sequence[Variable], stop: Collection[Variable] = ()) -> set[Variable]:
    """The nodes that are computed whichever way the conditions go."""

    def without_branches(node: Variable) -> Sequence[Variable]:
        return node.inputs[:1] if node.op == choose else node.inputs

    needed = set(toposort(roots, without_branches, stop))
    return needed | _picks_from(needed, toposort(roots, stop=stop))


def _picks_from(sources: Collection[Variable], nodes: Sequence[Variable]) -> set[Variable]:
    """An op with several results computes them all, so each of them goes wherever the op goes."""
    return {node for node in nodes if isinstance(node.op, Pick) and node.inputs[0] in sources}


@dataclass(frozen=True)
class OnDemand(Op):
    """Computes `results` from `arguments`, and each node between only if something asks for it."""

    arguments: tuple[Variable, ...]
    results: tuple[Variable, ...]
    pure = False  # it may hold any op

    def infer_type(self, *inputs: Variable) -> TupleType:
        return TupleType(tuple(x.type for x in self.results))

    def perform(self, xp: Any, *arguments: Any) -> tuple:
        values = dict(zip(self.arguments, arguments))
        asked_for = list(self.results)
        while asked_for:
            node = asked_for.pop()
            if node in values:
                continue
            needed = _needed_now(node, values)
            missing = [x for x in needed if x not in values]
            if missing:
                asked_for += [node, *missing]  # come back to the node once those have values
            elif node.op == choose:
                values[node] = values[needed[0]]
            else:
                values[node] = perform(node, xp, *[values[x] for x in needed])
        return tuple(values[x] for x in self.results)

    def __str__(self) -> str:
        return "ifelse"


def _needed_now(node: Variable, values: Mapping[Variable, Any]) -> Sequence[Variable]:
    """A choice first needs its condition, and then one branch. Other nodes need all their inputs."""
    if node.op != choose:
        return node.inputs
    condition, if_true, if_false = node.inputs
    if condition not in values:
        return [condition]
    return [if_true if values[condition] else if_false]


def enclose_branches(roots: list[Variable]) -> list[Variable]:
    """`roots` in a form that is lazy under the interpreter, which runs every node that it sees.

    The choices, their branches and whatever lies between two choices move into one `OnDemand`.
    """
    nodes = toposort(roots)
    choices = [node for node in nodes if node.op == choose]
    if not choices:
        return roots

    before = _computed_before(choices, roots, nodes)
    reached = toposort(choices, stop=before)
    arguments = [node for node in reached if node in before]
    inside = set(reached) - before
    inside |= _picks_from(inside, nodes)

    read_outside = list(roots)
    for node in nodes:
        if node not in inside:
            read_outside += node.inputs
    results = [node for node in dict.fromkeys(read_outside) if node in inside]

    inner_leaves = {x: _leaf_for(x) for x in arguments}
    op = OnDemand(tuple(inner_leaves.values()), tuple(substitute(results, inner_leaves)))
    return substitute(roots, dict(zip(results, unpack(op(*arguments)))))


def _computed_before(
    choices: Sequence[Variable], roots: Sequence[Variable], nodes: Sequence[Variable]
) -> set[Variable]:
    """The leaves, and the nodes that are always needed and depend on no choice."""
    after_a_choice = set(choices)
    for node in nodes:
        if not after_a_choice.isdisjoint(node.inputs):
            after_a_choice.add(node)
    leaves = {node for node in nodes if node.op is None}
    return leaves | (always_needed(roots) - after_a_choice)


def _leaf_for(x: Variable) -> Variable:
    """A new leaf that an error message will call by the name, or the constant value, of `x`."""
    name = x.name or (str(x) if isinstance(x, Constant) else None)
    return Variable(x.type, name=name, origin=x.origin)
