"""The derivatives of the determinant, of any order, at any matrix.

The gradient of det(x) is the matrix of cofactors. Textbooks write it as det(x) * inverse(x).T, but
a determinant is a polynomial, and has a slope where there is no inverse too.
"""

import numpy as np

from tinygraph.graph.variable import Variable
from tinygraph.ops.external import host_call


def cofactors(x: Variable, *directions: Variable) -> Variable:
    """The gradient of det(x), differentiated once more along each of `directions`."""
    return host_call("cofactors", _values, [x, *directions], [x.type], _gradient)[0]


def _gradient(g: list[Variable], y: list[Variable], x: Variable, *directions: Variable) -> list:
    """The order of derivatives does not matter, so g is just one more direction."""
    gradients = [cofactors(x, *directions, g[0])]
    for place in range(len(directions)):
        others = directions[:place] + directions[place + 1 :]
        gradients.append(cofactors(x, *others, g[0]))
    return gradients


def _values(x: np.ndarray, *directions: np.ndarray) -> np.ndarray:
    x = x.astype("float64")
    determinant = np.linalg.det(x)  # which also refuses a matrix that is not square
    if len(directions) >= len(x):  # a cofactor is a polynomial of degree n - 1
        return np.zeros_like(x)
    if len(x) == 1:
        return np.ones_like(x)
    if not np.isfinite(x).all():
        return np.full_like(x, np.nan)
    if len(directions) > 1:
        return _row_by_row(x, *directions)
    if not directions and abs(determinant) >= np.finfo(float).tiny:
        textbook = determinant * np.linalg.inv(x).T
        if np.isfinite(textbook).all():
            return textbook

    left, pivots, right = _diagonalised(x)
    if directions:
        of_diagonal = _change_at_diagonal(pivots, left @ directions[0] @ right)
    else:
        of_diagonal = np.diag(_products_of_others(pivots))
    return left.T @ of_diagonal @ right.T


def _diagonalised(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`left @ x @ right` is `diag(pivots)`, and `left` and `right` have a determinant of 1.

    This is Gauss's elimination, always by the largest element left, so any zeros come last.
    """
    x, left, right = x.copy(), np.eye(len(x)), np.eye(len(x))
    for k in range(len(x)):
        rest = abs(x[k:, k:])
        if not rest.any():
            break
        row, column = divmod(int(rest.argmax()), len(rest))
        _clear_below(k, k + row, k + column, x, left)
        _clear_below(k, k + column, k, x.T, right.T)
    return left, x.diagonal(), right


def _clear_below(k: int, row: int, column: int, x: np.ndarray, record: np.ndarray) -> None:
    """Move `row` of x up to k, and make 0 of `column` below it. `record` gets the same steps."""
    if row != k:
        for matrix in (x, record):
            matrix[[k, row]] = matrix[row], -matrix[k]  # the minus keeps the determinant
    multiples = x[k + 1 :, column] / x[k, column]
    for matrix in (x, record):
        matrix[k + 1 :] -= np.outer(multiples, matrix[k])
    x[k + 1 :, column] = 0


def _products_of_others(numbers: np.ndarray) -> np.ndarray:
    """For each number, the product of the rest. It does not divide, since some may be 0."""
    before = np.cumprod([1, *numbers[:-1]])
    after = np.cumprod([1, *numbers[:0:-1]])[::-1]
    return before * after


def _change_at_diagonal(pivots: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """How the cofactors of diag(pivots) change along `direction`."""
    without_two = np.zeros_like(direction)  # at (i, j), the product of all pivots but those two
    for i in range(len(pivots)):
        others = np.arange(len(pivots)) != i
        without_two[i, others] = _products_of_others(pivots[others])
    return np.diag(without_two @ direction.diagonal()) - without_two * direction.T


def _row_by_row(x: np.ndarray, direction: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Along any one row of x a cofactor is a straight line, so a difference is its exact slope."""
    total = np.zeros_like(x)
    for row in range(len(x)):
        replaced, emptied = x.copy(), x.copy()
        replaced[row], emptied[row] = direction[row], 0
        total += _values(replaced, *others) - _values(emptied, *others)
    return total
