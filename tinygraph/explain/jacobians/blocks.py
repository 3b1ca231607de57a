"""The derivative of each output for each variable, by the library's sweeps, and tidy."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from tinygraph.autodiff import forward
from tinygraph.autodiff.backward import sweep
from tinygraph.autodiff.grad import filled, seeds_of
from tinygraph.explain.composed.folding import Folding
from tinygraph.explain.composed.recognising import STABLE_FORMS
from tinygraph.explain.jacobians.indices import Letter, NoForm, terms_of
from tinygraph.explain.jacobians.notation import as_entry, as_matrix
from tinygraph.explain.notation.lines import Line
from tinygraph.explain.notation.sizes import Sizes
from tinygraph.explain.notation.wording import in_lesson
from tinygraph.explain.steps.results import Results
from tinygraph.explain.steps.working import Working
from tinygraph.explain.values import Given
from tinygraph.graph.leaves import constant
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.printing.formulas import Formula, Names, is_random, symbol


class Block(NamedTuple):
    """The derivative of one output for one variable."""

    shown: Variable  # a tidy graph: the whole derivative, or its entry at `indices`
    value: Variable  # an ordinary graph: the whole derivative, or the tangent along `direction`
    direction: Variable | None = None
    indices: Sequence[Formula] = ()
    note: str = ""
    is_by_rows: bool = False  # `direction` is the output's gradient, and `value` the variable's


class Blocks:
    """Works on folded graphs, whose leaves and named nodes keep their names."""

    def __init__(
        self,
        outputs: Sequence[Variable],
        wrt: Sequence[Variable],
        given: Given,
        without_rule: Collection[Variable],
    ) -> None:
        self.folding = Folding(without_rule=without_rule)
        self.folding.keep_stable_forms(outputs)
        self.wrt = [self.folding.fold(x) for x in wrt]
        self.outputs = _merged([self.folding.fold(x) for x in outputs], self.wrt)
        nodes = toposort([*self.outputs, *self.wrt])
        self.names, self.sizes = Names(nodes), Sizes([*self.outputs, *self.wrt], given)
        self.letters = [symbol(self.names.fresh(letter)) for letter in "ijkl"]

        # There is no one cost here, whose name would have to be kept out of the results.
        self.working = Working(constant(0), self.names, partial(in_lesson, sizes=self.sizes))
        self.definitions: list[Line] = []
        for x in nodes:
            if x.op is not None and isinstance(x.type, TensorType):
                self._name(x)
        self.sizes.avoid(self.names.taken)
        self.results = Results(self.working, self.sizes, self.wrt, STABLE_FORMS)
        self.tidier = self.results.tidier
        self._directions: dict[Variable, Variable] = {}

    def _name(self, x: Variable) -> None:
        """A random draw and a variable need names. One that is not the user's gets a line."""
        if x not in self.names and (is_random(x) or x in self.wrt):
            name = self.names.numbered("v")
            self.definitions.append(Line(symbol(name), self.working.written(x)))
            self.names[x] = name
        if x in self.names:
            self.working.known[x] = self.working.symbols[x] = symbol(self.names[x])

    def gradients(self, cost: Variable) -> list[Variable]:
        """The tidy gradient for each variable, as a graph that can be swept again."""
        return [self.tidier.restored(self.tidier.tidy(g), g) for g in self._swept_back(cost)]

    def _swept_back(self, cost: Variable) -> list[Variable]:
        turns = sweep(seeds_of(cost, {}), self.wrt, rules=STABLE_FORMS)
        found = {turn.node: turn.gradient for turn in turns}
        return [found.get(x) or filled(0, x) for x in self.wrt]

    def row(self, output: Variable, start: int = 0) -> list[Block]:
        """A block for each variable from `start` on. A scalar needs just one backward sweep."""
        if output.ndim == 0:
            return [self._whole(g) for g in self._swept_back(output)[start:]]
        return [self._of_tensor(output, x) for x in self.wrt[start:]]

    def _whole(self, derivative: Variable) -> Block:
        tidy = self.tidier.tidy(derivative)
        return Block(tidy, self._ordinary(tidy, derivative))

    def _ordinary(self, tidy: Variable, like: Variable) -> Variable:
        return self.folding.unfold(self.tidier.restored(tidy, like))

    def _of_tensor(self, output: Variable, x: Variable) -> Block:
        direction = self._direction(x)
        turns = forward.sweep([output], {x: direction}, STABLE_FORMS)
        tangent = {turn.node: turn.tangent for turn in turns}.get(output) or filled(0, output)
        along = self._whole(tangent)
        if x.ndim == 0:
            return along

        rows = [self._letter(output, axis) for axis in range(output.ndim)]
        columns = [self._letter(x, axis) for axis in range(x.ndim)]
        names = self.names_of_indices(output.ndim + x.ndim)
        indices = dict(zip(rows + columns, map(self._index, names)))
        entry = along._replace(direction=direction, indices=names)
        try:
            terms = terms_of(along.shown, rows, direction, columns, self._letter)
            if output.ndim == x.ndim == 1:
                return self._whole(as_matrix(terms, *rows, *columns))
            return entry._replace(shown=self.tidier.tidy(as_entry(terms, indices)))
        except NoForm:
            element = along.shown[tuple(indices[letter] for letter in rows)]
            note = note_on_direction(self.tidier.symbols[direction], names[output.ndim :])
            return entry._replace(shown=element, note=note)

    def _direction(self, x: Variable) -> Variable:
        if x.ndim == 0:
            return filled(1, x)
        if x not in self._directions:
            direction = self._directions[x] = filled(1, x).type()
            self.sizes.copy_shape(direction, x)
            self.tidier.add_name(direction, self.working.tangent_of(x))
        return self._directions[x]

    def _letter(self, x: Variable, axis: int) -> Letter:
        return Letter(self.tidier.length_of(x, axis))

    def names_of_indices(self, count: int) -> list[Formula]:
        while len(self.letters) < count:
            self.letters.append(symbol(self.names.numbered("i")))
        return self.letters[:count]

    def _index(self, name: Formula) -> Variable:
        return self.tidier.add_name(TensorType("int64", ())(), name)


def _merged(roots: Sequence[Variable], wrt: Sequence[Variable]) -> list[Variable]:
    """With one node for a part that was written twice, so that its gradients are collected."""
    final = {x: x for x in toposort(wrt)}
    first_with: dict[tuple[object, ...], Variable] = {}
    for node in toposort(roots, stop=final):
        if node not in final:
            new = node.with_inputs([final[x] for x in node.inputs])
            is_plain = new.op is not None and new.name is None
            final[node] = first_with.setdefault((new.op, new.inputs), new) if is_plain else new
    return [final[root] for root in roots]


def note_on_direction(direction: Formula, columns: Iterable[Formula]) -> str:
    """How a tangent gives one column of a Jacobian."""
    key = ", ".join(letter.text.string for letter in columns)
    return f"{direction.text} is 1 at [{key}] and 0 elsewhere"
