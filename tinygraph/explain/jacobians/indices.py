"""A tangent in index notation, from which its Jacobian can be read.

The tangent p*(d - sum(p*d)) is linear in the direction d. With indices it has two terms:

    p[i]*d[i]  -  the sum over s of p[i]*p[s]*d[s]

The Jacobian's entry [i, j] is what multiplies d[j]: p[i] if i is j, less p[i]*p[j].
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tinygraph.explain.algebra.matrices import EYE
from tinygraph.explain.composed.folding import Called
from tinygraph.explain.composed.rules import reduced_axes
from tinygraph.graph.leaves import constant
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.index import Index, Scatter
from tinygraph.ops.linalg import dot
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.shape import Rebroadcast

_MOST_TERMS = 32  # a longer sum says less than the tangent itself
_MOST_VISITS = 2000
_MINUS_ONE = constant(-1.0, dtype="float64")


class NoForm(Exception):
    """The tangent has an op that index notation does not cover, or too many terms."""


@dataclass(frozen=True, eq=False)
class Letter:
    """An index, which runs from 0 up to `length`."""

    length: Variable


Letters = tuple[Letter | None, ...]  # one for each axis; None where it is broadcast


class Factor(NamedTuple):
    """tensor[letters]"""

    tensor: Variable
    letters: tuple[Letter, ...]


class Term(NamedTuple):
    """The product of the `factors`, summed over some letters. It is 0 unless each pair is equal."""

    factors: list[Factor]
    summed: list[Letter]
    equal: list[tuple[Letter, Letter]]


class _Way(NamedTuple):
    """One step from a node down to x[letters], and what it multiplies by and sums over."""

    x: Variable
    letters: Letters
    factors: Sequence[Factor] = ()
    summed: Sequence[Letter] = ()


NewLetter = Callable[[Variable, int], Letter]  # for an axis of a tensor


def terms_of(
    tangent: Variable,
    rows: Sequence[Letter],
    direction: Variable,
    columns: Sequence[Letter],
    new_letter: NewLetter,
) -> list[Term]:
    """The terms of the derivative of tangent[rows] for direction[columns]."""
    moving = {direction}
    for node in toposort([tangent]):
        if not moving.isdisjoint(node.inputs):
            moving.add(node)

    terms: list[Term] = []
    waiting = [_Way(tangent, _aligned(tangent, tuple(rows)))]
    for _ in range(_MOST_VISITS):
        if not waiting:
            return terms
        node, letters, factors, summed = waiting.pop()
        if node is direction:
            terms.append(_at_columns(letters, columns, factors, summed))
        elif node in moving:  # in a linear formula, all else is 0
            for way in reversed(_ways_down(node, letters, moving, new_letter)):
                if any(factor.tensor in moving for factor in way.factors):
                    raise NoForm
                below = _aligned(way.x, way.letters)
                waiting.append(_Way(way.x, below, [*factors, *way.factors], [*summed, *way.summed]))
        if len(terms) > _MOST_TERMS:
            break
    raise NoForm


def _at_columns(
    letters: Letters, columns: Sequence[Letter], factors: Sequence[Factor], summed: Sequence[Letter]
) -> Term:
    """The derivative of d[s] for d[j] is 1 where s is j. So a sum over s keeps only that term."""
    renamed: dict[Letter, Letter] = {}
    equal = []
    for letter, column in zip(letters, columns):
        if letter is None:
            continue
        if letter in summed and letter not in renamed:
            renamed[letter] = column
        else:
            equal.append((renamed.get(letter, letter), column))
    factors = [Factor(x, tuple(renamed.get(one, one) for one in own)) for x, own in factors]
    return Term(factors, [letter for letter in summed if letter not in renamed], equal)


def _aligned(x: Variable, letters: Letters) -> Letters:
    """The letters of the axes of x, if it is broadcast against a tensor that has these."""
    own = letters[len(letters) - x.ndim :]
    return tuple(None if single else letter for letter, single in zip(own, x.broadcastable))


def _factor(x: Variable, letters: Letters) -> Factor:
    own = _aligned(x, letters)
    kept = tuple(axis for axis, single in enumerate(x.broadcastable) if not single)
    if len(kept) != sum(letter is not None for letter in own):
        raise NoForm
    tensor = x if len(kept) == x.ndim else DimShuffle(kept)(x)
    return Factor(tensor, tuple(letter for letter in own if letter is not None))


def _ways_down(
    node: Variable, letters: Letters, moving: set[Variable], new_letter: NewLetter
) -> list[_Way]:
    """node[letters] is the sum of these."""
    op, (first, *others) = node.op, node.inputs
    minus = [Factor(_MINUS_ONE, ())]
    if op is scalar.add:
        return [_Way(first, letters), _Way(others[0], letters)]
    if op is scalar.sub:
        return [_Way(first, letters), _Way(others[0], letters, minus)]
    if op is scalar.neg:
        return [_Way(first, letters, minus)]
    if op is scalar.div:
        if others[0] in moving:
            raise NoForm
        return [_Way(first, letters, [_factor(1 / others[0], letters)])]
    if op is scalar.switch and first not in moving:
        holds = scalar.cast(first if first.dtype == "bool" else scalar.neq(first, 0), "float64")
        return [
            _Way(others[0], letters, [_factor(holds, letters)]),
            _Way(others[1], letters, [_factor(1 - holds, letters)]),
        ]
    if isinstance(op, Fill | Rebroadcast) or scalar.is_cast(op):
        return [_Way(first, letters)]
    if isinstance(op, DimShuffle):
        letter_of = dict(zip(op.order, letters))
        return [_Way(first, tuple(letter_of.get(axis) for axis in range(first.ndim)))]
    if op is scalar.mul:
        return [_through_product(node, letters, letters, moving)]
    if op == dot:
        inner = new_letter(first, first.ndim - 1)
        left, right = letters[: first.ndim - 1], letters[first.ndim - 1 :]
        way = _through_product(node, (*left, inner), (inner, *right), moving)
        return [way._replace(summed=[inner])]
    if isinstance(op, Reduce) and op.kind == "sum":
        return [_through_sum(first, op.axes, letters, new_letter)]
    if isinstance(op, Index) and first.ndim == 1 and node.ndim <= 1:
        place = new_letter(first, 0)
        chosen = op(EYE(place.length), *others)  # x[key] = dot(eye(n)[key], x)
        return [_Way(first, (place,), [_factor(chosen, (*letters, place))], [place])]
    if isinstance(op, Scatter) and op.mode == "inc" and first.ndim == 1:
        return [_Way(first, letters), _through_scatter(node, letters, new_letter)]
    if isinstance(op, Called):
        return [_through_call(node, letters, moving, new_letter)]
    raise NoForm


def _through_product(node: Variable, left: Letters, right: Letters, moving: set[Variable]) -> _Way:
    a, b = node.inputs
    if a in moving and b in moving:
        raise NoForm
    if a in moving:
        return _Way(a, left, [_factor(b, right)])
    return _Way(b, right, [_factor(a, left)])


def _through_sum(x: Variable, axes: Sequence[int], letters: Letters, new_letter: NewLetter) -> _Way:
    summed = {axis: new_letter(x, axis) for axis in axes}
    if len(letters) == x.ndim:  # keepdims
        letters = tuple(letter for axis, letter in enumerate(letters) if axis not in axes)
    kept = iter(letters)
    own = tuple(summed.get(axis) or next(kept) for axis in range(x.ndim))
    return _Way(x, own, summed=list(summed.values()))


def _through_scatter(node: Variable, letters: Letters, new_letter: NewLetter) -> _Way:
    """To add g to x[key] is to add dot(eye(n)[key].T, g)."""
    assert isinstance(node.op, Scatter)
    vector, amount, *key = node.inputs
    chosen = Index(node.op.form)(EYE(new_letter(vector, 0).length), *key)
    places = tuple(new_letter(chosen, axis) for axis in range(chosen.ndim - 1))
    return _Way(amount, places, [_factor(chosen, places + letters)], places)


def _through_call(
    node: Variable, letters: Letters, moving: set[Variable], new_letter: NewLetter
) -> _Way:
    assert isinstance(node.op, Called)
    name, settings, first = node.op.name, dict(node.op.settings), node.inputs[0]
    if name == "outer" and all(x.ndim == 1 for x in node.inputs):
        return _through_product(node, letters[:1], letters[1:], moving)
    if name == "trace" and first.ndim == 2:
        place = new_letter(first, 0)
        return _Way(first, (place, place), summed=[place])
    if name == "mean":
        way = _through_sum(first, reduced_axes(first, settings.get("axis")), letters, new_letter)
        lengths = [scalar.cast(letter.length, "float64") for letter in way.summed]
        return way._replace(factors=[Factor(1 / length, ()) for length in lengths])
    raise NoForm
