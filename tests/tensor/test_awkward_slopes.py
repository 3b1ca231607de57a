"""Slopes where the textbook's rule fails: singular matrices, overwritten values, idle inputs."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from slopes import check_gradients

import tinygraph
import tinygraph.tensor as T
from tinygraph import explain
from tinygraph.compile.engine import on_or_off

det = T.nlinalg.det


def of_rank(size, rank):
    numbers = np.random.RandomState(size + rank)
    return numbers.randint(-2, 3, (size, rank)) @ numbers.randint(-2, 3, (rank, size)) * 1.0


def derivative_of_det(x, *directions):
    """det is linear in each row, so each direction takes the place of one row."""
    total = 0
    for rows in itertools.permutations(range(len(x)), len(directions)):
        replaced = x.copy()
        for row, direction in zip(rows, directions):
            replaced[row] = direction[row]
        total += np.linalg.det(replaced)
    return total


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_det_has_three_derivatives_at_every_rank(dtype):
    x, u, v = (T.matrix(dtype=dtype) for _ in range(3))
    first = T.grad(det(x), x)
    second = T.Rop(first, x, u)
    third = T.grad((second * v).sum(), x)
    f = tinygraph.function([x, u, v], [first, second, third, T.Rop(det(x), x, u)])
    for size in range(1, 5):
        directions = np.random.RandomState(0).randint(-3, 4, (2, size, size)).astype(dtype)
        units = np.eye(size * size).reshape(-1, size, size)
        for rank in range(size + 1):
            at = of_rank(size, rank)
            *gradients, change = f(at.astype(dtype), *directions)
            assert_allclose(change, derivative_of_det(at, directions[0]), rtol=1e-5, atol=1e-9)
            for order, found in enumerate(gradients):
                expected = [derivative_of_det(at, *directions[:order], unit) for unit in units]
                assert found.dtype == dtype
                assert_allclose(found.ravel(), expected, rtol=1e-6, atol=1e-9)


def test_the_slope_of_det_at_extreme_matrices():
    x = T.dmatrix("x")
    slope = T.grad(det(x), x)
    f = tinygraph.function([x], slope)
    assert_allclose(f(np.diag([1e-200, 1e-200])), np.diag([1e-200, 1e-200]))
    assert_allclose(f(np.diag([1e200, 1e200])), np.diag([1e200, 1e200]))
    assert_allclose(f(np.diag([1e-30, 1e30, 0])), np.diag([0, 0, 1]))
    assert f(np.zeros((0, 0))).shape == (0, 0)
    for broken in (np.nan, np.inf):
        assert np.isnan(f([[broken, 0], [0, 0]])).all()
        assert f([[broken]]) == 1
    with pytest.raises(np.linalg.LinAlgError, match="square"):
        f(np.ones((2, 3)))


def test_the_slope_of_det_is_exported_for_a_singular_matrix_too():
    x, names = T.dmatrix("x"), {}
    exec(explain.to_numpy([x], T.grad(det(x), x)), names)
    assert_allclose(names["compute"](np.array([[3.0, 6], [1, 2]])), [[2, -1], [-6, 3]])


ROWS, COLUMNS, ALL = np.array([1, -2, 0, 1]), np.array([2, -2, 0, 3]), slice(None)
KEYS = [
    (ROWS,),
    (ROWS[::-1], COLUMNS[::-1]),
    (ALL, COLUMNS),
    (ROWS, slice(None, None, -2), ROWS),
    (ROWS[:, None], COLUMNS),
    (np.array([[0, 1], [1, 2]]).T,),
    (2, None, COLUMNS, slice(1, None)),
    (np.array([True, False, True]), np.array([[1], [-3]])),
    (np.eye(3, 4, dtype=bool), np.array([[1], [-1]])),
    (ROWS[:0],),
]


@pytest.mark.parametrize("way", ["FAST_COMPILE", "off", "auto"])
@pytest.mark.parametrize("key", KEYS)
def test_only_the_last_write_stays_and_has_a_slope(key, way):
    tinygraph.config.native = on_or_off("auto") if way == "auto" else "off"
    numbers = np.random.RandomState(0)
    weights = numbers.rand(3, 4, 2)
    places = np.arange(24).reshape(3, 4, 2)[key]
    values = np.asfortranarray(numbers.rand(*places.shape))
    expected, last = np.zeros(24), np.zeros(places.shape)
    for place, position in dict(zip(places.flat, np.ndindex(places.shape))).items():
        expected[place], last[position] = values[position], weights.flat[place]

    is_array = [isinstance(part, np.ndarray) for part in key]
    shared_key = tuple(tinygraph.shared(p) if array else p for p, array in zip(key, is_array))
    part, one = tinygraph.shared(values.T).T, T.dscalar()
    target = T.zeros((3, 4, 2), "float64")[shared_key]
    result, filled = T.set_subtensor(target, part), T.set_subtensor(target, one)
    outputs = [result, T.Lop(result, part, weights), T.Lop(filled, one, weights)]
    outputs.append(T.Rop(result, part, part))
    mode = way if way == "FAST_COMPILE" else None
    found = tinygraph.function([one], outputs, mode=mode)(1)
    assert_array_equal(found[0].ravel(), expected)
    assert_array_equal(found[1], last)
    assert_allclose(found[2], last.sum())
    assert_array_equal(found[3].ravel(), expected)


def test_overwritten_values_have_second_derivatives_and_hide_an_infinite_slope():
    numbers = np.random.RandomState(0)
    check_gradients(
        lambda x, row, rows: T.set_subtensor(x[rows], row),
        numbers.rand(3, 2),
        numbers.rand(2),
        ROWS,
    )
    new = T.fvector()
    slope = T.grad(T.set_subtensor(T.zeros(2, "float32")[[1, 1]], T.sqrt(new)).sum(), new)
    assert slope.dtype == "float32"
    assert_array_equal(slope.eval({new: [0, 4]}), [0, 0.25])


def test_overwritten_values_have_no_slope_within_a_loop():
    new, where = T.dmatrix(), T.lmatrix()
    states, _ = tinygraph.scan(
        lambda values, at, x: T.set_subtensor(x[at], values), [new, where], T.zeros(3, "float64")
    )
    slope = T.grad(states[-1].sum(), new)
    assert slope.eval({new: np.ones((2, 2)), where: [[0, -3], [1, 1]]}).tolist() == [[0, 1], [0, 1]]


def test_rop_gives_zeros_for_what_is_not_affected():
    w, v, x, count = T.dvector(), T.dvector(), T.fmatrix(), T.lvector()
    changes = T.Rop([2 * w, T.exp(x), x, count + 1], w, v)
    found = tinygraph.function([w, v, x, count], changes)([1], [3], np.ones((2, 3), "f"), [1, 2])
    assert [each.tolist() for each in found] == [[6], [[0] * 3] * 2, [[0] * 3] * 2, [0, 0]]
    assert found[1].dtype == "float32"


def test_rop_uses_the_inputs_of_its_function_and_no_others():
    (x, w, v), (b, idle), i = T.dmatrices(3), T.dvectors(2), T.lscalar()
    for y in (T.dot(x, w) + b, w + x + b, T.concatenate([w, x + b]), (w > x) * b):
        change = T.Rop(y, w, v)
        tinygraph.function([x, w, b, v], change)
        tinygraph.function([x, w, i, v], change, givens={b: tinygraph.shared(np.eye(2))[i]})
        with pytest.raises(tinygraph.compile.UnusedInputError):
            tinygraph.function([x, w, b, v, idle], change)
    assert T.Rop(T.dot(x, w) + b, w, v).eval({x: [[2]], w: [[0]], b: [1], v: [[3]]}) == 6
