"""From the terms of indices.py to matrix notation, or to one entry.

A sum over a letter is a product of matrices: the sum over s of A[i, s]*v[s]*B[s, j] is
dot(dot(A, diag(v)), B)[i, j].
"""

from collections.abc import Mapping, Sequence
from functools import reduce

from tinygraph.explain.algebra.matrices import EYE
from tinygraph.explain.composed.folding import Called
from tinygraph.explain.jacobians.indices import Factor, Letter, NoForm, Term
from tinygraph.graph.leaves import constant
from tinygraph.graph.variable import Variable
from tinygraph.ops import scalar
from tinygraph.ops.linalg import dot
from tinygraph.ops.shape import Alloc

_DIAG, _OUTER = Called("diag", ("v",)), Called("outer", ("x", "y"))
_ZERO: Variable = constant(0.0, dtype="float64")
_ONE: Variable = constant(1.0, dtype="float64")


def as_matrix(terms: Sequence[Term], row: Letter, column: Letter) -> Variable:
    """The matrix whose entry [row, column] is the sum of the terms."""
    matrices, diagonals, multiples_of_identity = [], [], []
    for term in terms:
        factors = _without_sums(_with_scale_inside(term))
        scale = _product(_with_letters(factors, ()))
        left, right = _with_letters(factors, (row,)), _with_letters(factors, (column,))
        middle = _with_letters(factors, (row, column))
        if term.equal:
            diagonal = [*left, *right, *map(_DIAG, middle)]
            if diagonal:
                diagonals.append(scale * _product(diagonal))
            else:
                multiples_of_identity.append(scale * EYE(column.length))
        elif middle:
            matrices.append(scale * _chain(*_diagonal(left), _product(middle), *_diagonal(right)))
        else:
            matrices.append(scale * _OUTER(_vector(left, row), _vector(right, column)))
    if diagonals:
        matrices.append(_DIAG(reduce(scalar.add, diagonals)))
    zeros = Alloc()(_ZERO, row.length, column.length)
    return reduce(scalar.add, matrices + multiples_of_identity or [zeros])


def as_entry(terms: Sequence[Term], indices: Mapping[Letter, Variable]) -> Variable:
    """The sum of the terms, as a scalar. `indices` has the variable that stands for each letter."""
    total = _ZERO
    for term in terms:
        parts = []
        for tensor, letters in _without_sums(term):
            parts.append(
                tensor[tuple(indices[letter] for letter in letters)] if letters else tensor
            )
        parts += [scalar.eq(indices[one], indices[other]) for one, other in term.equal]
        total = total + _product(parts)
    return total


def _with_scale_inside(term: Term) -> Term:
    """Tidying takes it out again, but can then write diag(1 - p) for -diag(p - 1)."""
    vectors = [factor for factor in term.factors if len(factor.letters) == 1]
    if not vectors:
        return term
    scaled = vectors[0].tensor * _product(_with_letters(term.factors, ()))
    others = [factor for factor in term.factors if factor.letters and factor is not vectors[0]]
    return term._replace(factors=[Factor(scaled, vectors[0].letters), *others])


def _without_sums(term: Term) -> list[Factor]:
    """The factors, once each sum is carried out. Those that leave no matrix come first."""
    factors = [_without_repeats(factor) for factor in term.factors]
    waiting = list(term.summed)
    while waiting:
        letter = min(waiting, key=lambda letter: len(_neighbours(factors, letter)))
        waiting.remove(letter)
        others = [factor for factor in factors if letter not in factor.letters]
        factors = [*others, _summed(factors, letter)]
    return factors


def _without_repeats(factor: Factor) -> Factor:
    """A[s, s] is diag(A)[s]."""
    if len(factor.letters) > 2:
        raise NoForm
    if len(set(factor.letters)) < len(factor.letters):
        return Factor(_DIAG(factor.tensor), factor.letters[:1])
    return factor


def _neighbours(factors: Sequence[Factor], letter: Letter) -> list[Letter]:
    """The letters that share a matrix with this one."""
    beside = [other for _, letters in factors if letter in letters for other in letters]
    return [other for other in dict.fromkeys(beside) if other is not letter]


def _summed(factors: Sequence[Factor], letter: Letter) -> Factor:
    """The sum over one letter, of the factors that have it."""
    vectors = _with_letters(factors, (letter,))
    match _neighbours(factors, letter):
        case []:
            total = _product(vectors).sum() if vectors else scalar.cast(letter.length, "float64")
            return Factor(total, ())
        case [row]:
            matrix = _product(_with_letters(factors, (row, letter)))
            return Factor(dot(matrix, _product(vectors)) if vectors else matrix.sum(axis=1), (row,))
        case [row, column]:
            left = _product(_with_letters(factors, (row, letter)))
            right = _product(_with_letters(factors, (letter, column)))
            return Factor(_chain(left, *_diagonal(vectors), right), (row, column))
    raise NoForm


def _with_letters(factors: Sequence[Factor], letters: tuple[Letter, ...]) -> list[Variable]:
    """The tensors that have just these letters, transposed if they have them in the other order."""
    found = []
    for tensor, own in factors:
        if own == letters:
            found.append(tensor)
        elif own == letters[::-1]:
            found.append(tensor.T)
    return found


def _product(tensors: Sequence[Variable]) -> Variable:
    return reduce(scalar.mul, tensors, _ONE)


def _chain(*matrices: Variable) -> Variable:
    return reduce(dot, matrices)


def _diagonal(vectors: Sequence[Variable]) -> list[Variable]:
    return [_DIAG(_product(vectors))] if vectors else []


def _vector(vectors: Sequence[Variable], letter: Letter) -> Variable:
    return _product(vectors) if vectors else Alloc()(_ONE, letter.length)
