"""How large the gradient is in each iteration, which shows it vanishing or exploding."""

from collections.abc import Mapping, Sequence

import numpy as np

from tinygraph.explain.loops.iteration import Iteration
from tinygraph.explain.loops.sweeping import SweptIteration
from tinygraph.explain.notation.lines import Reading
from tinygraph.explain.values import Evaluator, Given, as_run, evaluate, norm
from tinygraph.graph.op import Pick
from tinygraph.graph.variable import Variable
from tinygraph.printing.drawing import summary


def measure(
    iteration: Iteration, swept: SweptIteration, shown: Sequence[Variable], values_of: Evaluator
) -> list[dict[int, Reading]]:
    """For each node in `shown`, its gradient in each iteration that one reaches, from the last."""
    (count,) = values_of([Pick(0)(iteration.node)])
    arriving = swept.turn.gradient
    numbers = values_of([*iteration.outside.values(), *arriving.values()])
    outside = dict(zip(iteration.outside, numbers))
    direct = dict(zip(arriving, numbers[len(outside) :]))
    count = int(count)
    leaves, last_states = _run_forwards(iteration, outside, count)

    gradients = _runnable(iteration, [swept.gradients[x] for x in [*swept.later, *shown]])
    later = {leaf: np.zeros_like(last_states[x], leaf.dtype) for x, leaf in swept.later.items()}
    readings: list[dict[int, Reading]] = [{} for _ in shown]
    truncate = iteration.body.truncate
    first = 0 if truncate == -1 else max(count - truncate, 0)
    for t in reversed(range(first, count)):
        given = leaves[t] | later
        for position, leaf in swept.direct.items():
            g = direct[position]
            if iteration.is_stack(position):
                g = g[t]
            elif t != count - 1:
                g = np.zeros_like(g)
            given[leaf] = np.asarray(g)
        found = evaluate(gradients, given)
        later = dict(zip(later, found))
        for of_node, g in zip(readings, found[len(later) :]):
            of_node[t] = Reading(summary(g), norm(g))
    return readings


def norms_in(readings: Mapping[int, Reading]) -> np.ndarray:
    """The norm in each iteration. It is 0 in those that truncation leaves out."""
    count = max(readings, default=-1) + 1
    return np.array([readings[t].norm if t in readings else 0.0 for t in range(count)])


def _run_forwards(iteration: Iteration, outside: Given, count: int) -> tuple[list[Given], Given]:
    """The values of the body's leaves in each iteration, and the states after the last."""
    body = iteration.body
    following = _runnable(iteration, body.following)
    states = {x: outside[x] for x in body.states}
    leaves = []
    for t in range(count):
        rows = {x: outside[x][t, ...] for x in body.rows}
        leaves.append(outside | states | rows)
        states = dict(zip(states, evaluate(following, leaves[-1])))
    return leaves, states


def _runnable(iteration: Iteration, graphs: Sequence[Variable]) -> list[Variable]:
    return as_run([iteration.folding.unfold(x) for x in graphs], stable=bool(iteration.rules))


def in_words(numbers: np.ndarray) -> str:
    """The norms as a list. A long one loses its middle."""
    words = [f"{number:.3g}" for number in numbers]
    return ", ".join(words if len(words) <= 40 else [*words[:20], "...", *words[-20:]])
