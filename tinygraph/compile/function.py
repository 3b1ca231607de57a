"""`function`: a graph as a Python callable.

step = function([index], cost, updates=[(W, W - 0.1 * grad(cost, W))], givens={x: data[index]})

A function is made in three moves: assemble one graph, rewrite it, and choose what runs it. What
only some functions need, such as the planner, is imported where it is first used.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tinygraph.compile.arguments import In, Out, Signature
from tinygraph.compile.assemble import Pairs, assemble
from tinygraph.compile.interpreted import Interpreted, Values
from tinygraph.compile.modes import Mode, ProfileStats, get_mode
from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import LazyOp
from tinygraph.graph.traverse import leaves, toposort
from tinygraph.graph.turns import in_turn
from tinygraph.graph.variable import SharedVariable, Variable
from tinygraph.namespaces import moved_names
from tinygraph.pickles import Picklable
from tinygraph.rewrite import stabilise
from tinygraph.rewrite.engine import Rewrite, rewrite

if TYPE_CHECKING:
    from tinygraph.compile.maker import Maker
    from tinygraph.compile.program import MainProgram

# How a call returns its results: alone, as a list (None), or in a dictionary under these keys.
Layout = Literal["single"] | None | list[Hashable]


class Definition(NamedTuple):
    """All that a function is, on any machine. A pickle holds these fields, in this order."""

    signature: Signature
    inputs: list[Variable]
    outputs: list[Variable]
    updates: dict[SharedVariable, Variable]
    layout: Layout
    mode: Mode
    name: str | None


def function(
    inputs: Sequence[Variable | In],
    outputs: Any = None,
    mode: Mode | str | None = None,
    updates: Pairs | None = None,
    givens: Pairs | None = None,
    no_default_updates: bool | Iterable[SharedVariable] = False,
    accept_inplace: bool = False,
    name: str | None = None,
    rebuild_strict: bool = True,
    allow_input_downcast: bool | None = None,
    profile: ProfileStats | bool | str | None = None,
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
    layout, results = _listed(outputs)
    results += [x.update for x in declared if x.update is not None]
    variables, results, new_values = assemble(
        [x.variable for x in declared],
        results,
        updates,
        givens,
        no_default_updates,
        on_unused_input or config.on_unused_input,
        rebuild_strict,
    )
    read_or_written = leaves([*results, *new_values, *new_values.values()])
    if any(hasattr(x, "original") for x in read_or_written):  # `clone` has copied a shared variable
        from tinygraph.compile.cloning import in_terms_of_originals

        results, new_values = in_terms_of_originals(results, new_values)

    signature = Signature(declared, allow_input_downcast, name or "the function")
    mode = get_mode(mode)
    definition = Definition(signature, variables, results, new_values, layout, mode, name)
    return Function(definition, config.device, mode.native or config.native, _stats(profile, name))


def _declared(entry: Variable | In | tuple[Variable, Any]) -> In:
    """An input may be a variable, an `In`, or a pair of a variable and its default."""
    if isinstance(entry, In):
        return entry
    if isinstance(entry, tuple) and len(entry) == 2:
        variable, default = entry
        return In(variable, value=default)
    return In(entry)


def _listed(outputs: Any) -> tuple[Layout, list[Variable]]:
    layout: Layout
    if isinstance(outputs, Mapping):
        layout, listed = list(outputs), list(outputs.values())
    elif outputs is None or isinstance(outputs, list | tuple):
        layout, listed = None, list(outputs or [])
    else:
        layout, listed = "single", [outputs]
    return layout, [as_variable(x.variable if isinstance(x, Out) else x) for x in listed]


def _stats(profile: ProfileStats | bool | str | None, name: str | None) -> ProfileStats | None:
    if profile is None:
        profile = config.profile
    if isinstance(profile, ProfileStats):
        return profile
    return ProfileStats(message=profile if isinstance(profile, str) else name) if profile else None


def optimised(
    roots: Sequence[Variable], mode: str = "FAST_RUN", log: list[Rewrite] | None = None
) -> list[Variable]:
    """The rewrites, in order, and the same within each loop.

    Stability comes first and in every mode, since simplifying could hide its patterns.
    """
    roots = rewrite(roots, stabilise.FOR_VALUES, log)
    if mode == "FAST_RUN":
        from tinygraph.rewrite import simplify

        roots = rewrite(roots, simplify.RULES, log)
    if _has_control_flow(roots):
        from tinygraph.loops.merging import merge_loops

        roots = merge_loops(roots, lambda body: optimised(body, mode))
    return roots


def _has_control_flow(roots: Sequence[Variable]) -> bool:
    """Whether there is a loop or a branch."""
    return any(isinstance(x.op, LazyOp) for x in toposort(roots))


class Function(Picklable):
    """A compiled graph, which `tinygraph.function` returns. Call it with a value for each input.

    Its back end follows from `device` and `native`, whatever the settings say later.
    """

    def __init__(
        self, definition: Definition, device: str, native: str, profile: ProfileStats | None = None
    ) -> None:
        self._definition, self._signature = definition, definition.signature
        self._device, self._native = device, native
        self.name, self.profile = definition.name, profile

        written = [*definition.outputs, *definition.updates.values()]
        self._roots = optimised(written, definition.mode.name)
        self._program = self._program_for(written)

        # Calls take turns if they use the same value. Those of one function always do.
        used = leaves([*written, *definition.updates])
        storages = [x._storage for x in used if isinstance(x, SharedVariable)]
        self._uses = frozenset([self._program, *storages])

    def _program_for(self, written: list[Variable]) -> "Interpreted | MainProgram":
        """What runs a call: a planned step, or else the interpreter."""
        inputs, roots, targets = self._definition.inputs, self._roots, [*self._definition.updates]
        mode = self._definition.mode
        observer = mode if mode.watcher() else self.profile
        if mode.name == "FAST_RUN" and not observer:
            from tinygraph.compile.engine import backend_for
            from tinygraph.compile.program import MainProgram

            backend = backend_for(self._device, self._native)
            return MainProgram(backend, inputs, roots, targets, written)

        if _has_control_flow(roots):
            from tinygraph.loops.idle import lazily

            roots = lazily(roots)
        new_watcher = observer.watcher if observer else None
        if self._device == "cpu":
            return Interpreted(inputs, roots, targets, new_watcher)

        from tinygraph.compile.engine import backend_for
        from tinygraph.compile.program import InterpretedOnDevice

        gpu = backend_for(self._device, self._native).xp
        return InterpretedOnDevice(inputs, roots, targets, new_watcher, gpu)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if self._signature.updated:
            results = in_turn(self._uses, self._run_and_update_defaults, arguments, named)
        else:
            results = in_turn(self._uses, self._program.run, self._signature.bind(arguments, named))
        return self._laid_out(results)

    def _run_and_update_defaults(self, arguments: Sequence[Any], named: dict[str, Any]) -> Values:
        results = self._program.run(self._signature.bind(arguments, named))
        return self._signature.keep_updates(results)

    def _laid_out(self, results: Values) -> Any:
        layout = self._definition.layout
        if layout == "single":
            return results[0]
        return results if layout is None else dict(zip(layout, results))

    # That is all that a call needs. The rest serves the other things that one does with a function.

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
        results = in_turn(self._uses, self._program.run_many, each_call)
        return [self._laid_out(values) for values in results]

    @cached_property
    def maker(self) -> "Maker":
        """`f.maker.fgraph` is the graph after the rewrites."""
        from tinygraph.compile.maker import FunctionGraph, Maker

        return Maker(
            FunctionGraph(self._definition.inputs, self._roots), self._definition.mode.name
        )

    def copy(
        self,
        share_memory: bool = False,
        swap: Mapping[SharedVariable, SharedVariable] | None = None,
        delete_updates: bool = False,
        name: str | None = None,
    ) -> "Function":
        """The same function, on the same shared variables except those that `swap` replaces."""
        from tinygraph.compile.cloning import swapped

        outputs, updates = swapped(self._definition.outputs, self._definition.updates, swap or {})
        signature = self._signature.copy()
        if delete_updates:
            updates = {}
            outputs = outputs[: len(outputs) - len(signature.updated)]
            signature.updated = ()
        definition = self._definition._replace(
            signature=signature, outputs=outputs, updates=updates, name=name or self.name
        )
        return Function(definition, self._device, self._native)

    def __getstate__(self) -> tuple[object, ...]:
        """The definition, and then the attributes that a program may have set, as a dictionary."""
        labels = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        labels.pop("maker", None)
        return *self._definition, labels

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Compile it anew, for the machine that loads it."""
        count = len(Definition._fields)
        definition = Definition(*state[:count])
        labels = state[count] if len(state) > count else {}  # older pickles have none
        native = definition.mode.native or config.native
        if definition.mode.native == "on":  # but this machine may have no compiler
            from tinygraph.compile.engine import on_or_off

            native = on_or_off("auto")
        Function.__init__(self, definition, config.device, native, labels.get("profile"))
        vars(self).update(labels)


def evaluate(variable: Variable, inputs_to_values: Mapping[Variable, Any] | None = None) -> Any:
    """`variable.eval({x: 1})`. The function is compiled once for each set of inputs."""
    given = inputs_to_values or {}
    evaluators = vars(variable).setdefault("_evaluators", {})
    key = tuple(given), config.mode, config.device, config.native
    if key not in evaluators:
        evaluators[key] = function(list(given), variable)
    return evaluators[key](*given.values())


__getattr__ = moved_names(__name__)
