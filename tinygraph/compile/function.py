"""`function`: a graph as a Python callable.

step = function([index], cost, updates=[(W, W - 0.1 * grad(cost, W))], givens={x: data[index]})
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from tinygraph.compile.arguments import In, Out, Signature
from tinygraph.compile.assemble import assemble
from tinygraph.compile.cloning import in_terms_of_originals
from tinygraph.compile.engine import Engine
from tinygraph.compile.modes import Mode, ProfileStats, get_mode
from tinygraph.compile.program import Interpreted, Program
from tinygraph.configuration import config
from tinygraph.graph.interpret import interpret
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.storage import Hold, Storage
from tinygraph.graph.traverse import leaves, substitute, toposort
from tinygraph.graph.variable import Apply, SharedVariable, Variable
from tinygraph.loops.branch import enclose_branches
from tinygraph.loops.merging import merge_loops
from tinygraph.rewrite import simplify, stabilise
from tinygraph.rewrite.engine import Rewrite, rewrite
from tinygraph.rewrite.replacing import in_place_of


def function(
    inputs: Sequence[Variable | In],
    outputs: Any = None,
    mode: Any = None,
    updates: Any = None,
    givens: Any = None,
    no_default_updates: Any = False,
    accept_inplace: bool = False,
    name: str | None = None,
    rebuild_strict: bool = True,
    allow_input_downcast: bool | None = None,
    profile: Any = None,
    on_unused_input: str | None = None,
) -> "Function":
    """Compile `outputs` (a variable, a list or a dictionary) as a function of `inputs`.

    `givens` pairs nodes with what is to take their place, and `updates` pairs shared variables with
    their new values. Outputs and updates are all computed from the old values, which then change at
    once. A call that raises changes nothing.

    >>> x, total = T.dscalar("x"), tinygraph.shared(0.0, "total")
    >>> add = tinygraph.function([x], total, updates=[(total, total + x)])
    >>> add(2), add(3), total.get_value()
    (array(0.), array(2.), array(5.))
    """
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"the inputs must be a list, even of one; got {inputs!r:.60}")
    declared = [_declared(x) for x in inputs]
    layout: Any  # how to return the results: under these keys, as a list (None), or "single"
    if isinstance(outputs, Mapping):
        layout, listed = list(outputs), list(outputs.values())
    elif outputs is None or isinstance(outputs, list | tuple):
        layout, listed = None, list(outputs or [])
    else:
        layout, listed = "single", [outputs]
    results = [as_variable(x.variable if isinstance(x, Out) else x) for x in listed]
    results += [x.update for x in declared if x.update is not None]
    variables, results, updates = assemble(
        [x.variable for x in declared],
        results,
        updates,
        givens,
        no_default_updates,
        on_unused_input or config.on_unused_input,
        rebuild_strict,
    )
    signature = Signature(declared, allow_input_downcast, name or "the function")
    profile = config.profile if profile is None else profile
    if profile and not isinstance(profile, ProfileStats):
        profile = ProfileStats(message=profile if isinstance(profile, str) else name)
    return Function(
        signature,
        variables,
        *in_terms_of_originals(results, updates),
        layout,
        get_mode(mode),
        name,
        profile or None,
    )


def _declared(entry: Any) -> In:
    """An input may be a variable, an `In`, or a pair of a variable and its default."""
    if isinstance(entry, In):
        return entry
    if isinstance(entry, tuple) and len(entry) == 2:
        variable, default = entry
        return In(variable, value=default)
    return In(entry)


def optimised(
    roots: Sequence[Variable], mode: str = "FAST_RUN", log: list[Rewrite] | None = None
) -> list[Variable]:
    """The rewrites, in order, and the same within each loop.

    Stability comes first and in every mode, since simplifying could hide its patterns.
    """
    roots = rewrite(roots, stabilise.FOR_VALUES, log)
    if mode == "FAST_RUN":
        roots = rewrite(roots, simplify.RULES, log)
    return merge_loops(roots, lambda body: optimised(body, mode))


@dataclass
class FunctionGraph:
    """The graph after the rewrites, as `f.maker.fgraph`. Its outputs end with the updates' new values."""

    inputs: list[Variable]
    outputs: list[Variable]

    def toposort(self) -> list[Apply]:
        return [node.owner for node in toposort(self.outputs) if node.owner]

    @property
    def apply_nodes(self) -> list[Apply]:
        return self.toposort()


class Function:
    """A compiled graph, which `tinygraph.function` returns. Call it with a value for each input."""

    def __init__(
        self,
        signature: Signature,
        inputs: list[Variable],
        outputs: list[Variable],
        updates: dict[SharedVariable, Variable],
        layout: Any,
        mode: Mode,
        name: str | None,
        profile: ProfileStats | None = None,
    ) -> None:
        self._definition = signature, inputs, outputs, updates, layout, mode, name
        self._signature, self._layout, self.name, self.profile = signature, layout, name, profile
        written, targets = [*outputs, *updates.values()], list(updates)
        roots = optimised(written, mode.name)
        self.maker = SimpleNamespace(fgraph=FunctionGraph(inputs, roots), mode=mode.name)
        self._observer = mode if mode.watcher() else profile

        engine = Engine()
        self._program: Program | Interpreted
        if mode.name == "FAST_RUN" and not self._observer:
            self._program = Program(inputs, roots, targets, engine, for_user=True)
        else:
            self._program = Interpreted(inputs, roots, targets, engine.xp, self._observer)
        # Calls of one function share its scratch, so they take turns even if they share no value.
        shared = [x for x in leaves([*written, *targets]) if isinstance(x, SharedVariable)]
        self._hold = Hold([Storage(None), *(x._storage for x in shared)])

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        with self._hold:
            results = self._run(self._signature.bind(arguments, named))
            if self._signature.updated:
                results = self._signature.keep_updates(results)
        return self._laid_out(results)

    def __getitem__(self, key: str | int | Variable) -> Any:
        """The default of an input, given its name, its position or its variable."""
        return self._signature.defaults[self._signature.position_of(key)]

    def __setitem__(self, key: str | int | Variable, value: Any) -> None:
        position = self._signature.position_of(key)
        self._signature.defaults[position] = self._signature.convert(position, value).copy()

    def call_many(self, calls: Iterable[Sequence[Any]]) -> list[Any]:
        """The same as `[f(*arguments) for arguments in calls]`, but it waits for a GPU only once.

        All arguments are checked first. If a call then fails, those before it have had their effect.

        >>> total, x = tinygraph.shared(0.0), T.dscalar("x")
        >>> add = tinygraph.function([x], total, updates=[(total, total + x)])
        >>> add.call_many([[1], [2], [3]])
        [array(0.), array(1.), array(3.)]
        """
        if self._signature.updated:  # each call's default comes from the call before
            return [self(*arguments) for arguments in calls]
        each_call = [self._signature.bind(arguments, {}) for arguments in calls]
        program = self._program
        with self._hold:
            results = program.xp.run_many(self._run, each_call, program.targets)
        return [self._laid_out(values) for values in results]

    def _run(self, values: list[Any]) -> list[Any]:
        try:
            return self._program.run(values)
        except (ValueError, IndexError, TypeError) as error:
            raise self._in_the_users_terms(error, values) from None

    def _laid_out(self, results: list[Any]) -> Any:
        if self._layout == "single":
            return results[0]
        return results if self._layout is None else dict(zip(self._layout, results))

    def _in_the_users_terms(self, error: Exception, values: list[Any]) -> Exception:
        """A failed call has changed nothing, so the interpreter can meet the same fault again.

        Its error names the expression that the user wrote.
        """
        if isinstance(self._program, Interpreted):
            return error
        _, inputs, outputs, updates, *_ = self._definition
        try:
            for roots in ([*outputs, *updates.values()], self.maker.fgraph.outputs):
                interpret(enclose_branches(roots), dict(zip(inputs, values)), self._program.xp)
        except (ValueError, IndexError, TypeError) as clearer:
            return clearer
        return error

    def copy(
        self,
        share_memory: bool = False,
        swap: Mapping[SharedVariable, SharedVariable] | None = None,
        delete_updates: bool = False,
        name: str | None = None,
    ) -> "Function":
        """The same function, on the same shared variables except those that `swap` replaces."""
        signature, inputs, outputs, updates, layout, mode, _ = self._definition
        swap, roots = swap or {}, [*outputs, *updates.values()]
        for old, new in swap.items():
            if not isinstance(new, SharedVariable) or old not in {*toposort(roots), *updates}:
                raise ValueError(
                    f"cannot swap {old} for {new}: both must be shared, and the function must use {old}"
                )
        roots = substitute(roots, {old: in_place_of(old, new, "swap") for old, new in swap.items()})
        updates = {swap.get(x, x): new for x, new in zip(updates, roots[len(outputs) :])}
        results, signature = roots[: len(outputs)], signature.copy()
        if delete_updates:
            updates = {}
            results = results[: len(results) - len(signature.updated)]
            signature.updated = ()
        return Function(signature, inputs, results, updates, layout, mode, name or self.name)

    def __getstate__(self) -> tuple:
        """The definition, and then the attributes that a program may have set, as a dictionary."""
        labels = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        del labels["maker"]
        return *self._definition, labels

    def __setstate__(self, state: tuple) -> None:
        definition, labels = state[:7], dict(*state[7:])  # older pickles have no dictionary
        Function.__init__(self, *definition, labels.get("profile"))  # type: ignore[call-arg]
        vars(self).update(labels)


def evaluate(variable: Variable, inputs_to_values: Mapping[Variable, Any] | None = None) -> Any:
    """`variable.eval({x: 1})`. The function is compiled once for each set of inputs."""
    given = inputs_to_values or {}
    evaluators = vars(variable).setdefault("_evaluators", {})
    key = tuple(given), config.mode, config.device
    if key not in evaluators:
        evaluators[key] = function(list(given), variable)
    return evaluators[key](*given.values())
