"""What `function` made of a graph."""

from typing import Any

from tinygraph.compile.function import Function, optimised
from tinygraph.compile.program import Interpreted
from tinygraph.explain.findings import Finding
from tinygraph.graph.traverse import toposort
from tinygraph.ops.markers import Bypass
from tinygraph.printing.formulas import Names, is_given, symbol, write
from tinygraph.printing.notation import literal
from tinygraph.rewrite.engine import Rewrite


def trace(function: Function, /, *arguments: Any, **named: Any) -> Finding:
    """Each rewrite with its identity, and then the generated step: for these arguments, or for the calls so far.

    The function is not called.
    """
    if not isinstance(function, Function):
        raise TypeError(f"trace takes what tinygraph.function returns, not {function!r:.60}")
    _, _, outputs, updates, *_ = function._definition
    log: list[Rewrite] = []
    written = [*outputs, *updates.values()]
    # The rewrites depend on the graph alone, so they come out as before.
    optimised(written, function.maker.mode, log)
    names = Names(x for x in toposort([*written, *(found.after for found in log)]) if is_given(x))
    known = {x: symbol(name) for x, name in names.items()}
    lines = [f"Rewrites: {len(log)}"]
    for number, (rule, before, after) in enumerate(log, 1):
        formulas, parts = write(
            [before, after], known, lambda x: symbol(names.numbered("v")), literal, 24, 24
        )
        known.update((part.node, part.name) for part in parts)
        old, new = (formula.text.string for formula in formulas)
        old = f"Bypass({old})" if isinstance(before.op, Bypass) else old  # which formulas leave out
        lines += [
            f"{number}. {rule.__name__}: {rule.__doc__}",
            f"     {old}  →  {new}",
            *(f"     where {part}" for part in parts),
        ]
    lines += ["", _generated_code(function, arguments, named)]
    return Finding("\n".join(lines), [found.before for found in log])


def _generated_code(function: Function, arguments: tuple, named: dict[str, Any]) -> str:
    program: Any = function._program
    if isinstance(program, Interpreted):
        return f"In the mode {function.maker.mode} no step is generated: the nodes run one by one."
    if arguments or named or not program.inputs:
        return "Generated step:\n" + program.source_for(function._signature.bind(arguments, named))
    if not program.steps:
        return "The step is generated for the arguments' shapes: call the function first, or pass trace the arguments."
    return "Generated step:\n" + "\n".join(program.sources())
