"""A branch that is not taken, or a loop that does not run, cannot fail and takes no memory."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygraph
import tinygraph.tensor as T
from tinygraph.compile.ops import as_op
from tinygraph.ifelse import ifelse
from tinygraph.loops import until
from tinygraph.tensor.opt import Assert

LONG = 4000  # a square of this side takes 128 MB


@as_op([T.dvector], [T.dscalar])
def refuse(v):
    raise KeyError("refused")


def place(v):
    return T.arange(v.shape[0])


# Each is a scalar that fails, or is costly, for a vector of LONG elements and i = LONG.
WORK = {
    "assert on a shape": lambda v, i: v[0] / Assert()(v.shape[0], v.shape[0] < 5),
    "assert on a constant": lambda v, i: v[0] * Assert()(T.constant(1.0), T.constant(0)),
    "assert on a value": lambda v, i: Assert()(v[0], i < 5),
    "own op": lambda v, i: refuse(v),
    "index": lambda v, i: v[i],
    "fixed index": lambda v, i: (2 * v)[LONG],
    "indices": lambda v, i: v[T.stack([i, i])].sum(),
    "index after a slice": lambda v, i: (2 * v)[: i - 5][i],
    "reshape": lambda v, i: v.reshape((3, 3)).sum(),
    "outer": lambda v, i: T.exp(T.outer(v, v)).max(axis=0)[0],
    "eye": lambda v, i: T.eye(v.shape[0], dtype="float64").sum(),
    "mask": lambda v, i: (1.5 * (place(v)[:, None] >= place(v))).astype("float64").sum(),
    "zeros": lambda v, i: T.cumsum(T.ones((i, i), "float64")).sum(),
    "repeat": lambda v, i: T.repeat(v[:2], [LONG**2, 1]).sum(),
}


def summed(fn, rows, **more):
    return tinygraph.scan(fn, rows, **more)[0].sum()


# Each is 0, for an empty `none`, three `rows` and `no` = 0, without doing the work.
PLACES = {
    "branch": lambda work, v, none, rows, no: ifelse(no, work(v), np.float64(0)),
    "loop": lambda work, v, none, rows, no: summed(lambda x: x * work(v), none),
    "body": lambda work, v, none, rows, no: summed(lambda x: work(v + x), none),
    "n_steps": lambda work, v, none, rows, no: summed(lambda x: x * work(v), rows, n_steps=no),
    "until": lambda work, v, none, rows, no: summed(lambda x: (x * work(v), until(x > 0)), none),
    "ragged": lambda work, v, none, rows, no: summed(
        lambda x: rows[: x.astype("int64")].sum() * work(v), none
    ),
    "branch in a loop": lambda work, v, none, rows, no: summed(
        lambda x: ifelse(x < 0, work(v), 0 * x), rows
    ),
    "loop in a branch": lambda work, v, none, rows, no: ifelse(
        no, summed(lambda x: x * work(v), rows), np.float64(0)
    ),
    "loop in a loop": lambda work, v, none, rows, no: summed(
        lambda y: summed(lambda x: x * work(v + y), none), rows
    ),
    "before a loop in a loop": lambda work, v, none, rows, no: summed(
        lambda y: summed(lambda x: x * y * work(v), none), rows
    ),
}
WAYS = [("FAST_RUN", "off"), ("FAST_COMPILE", "off")]


@pytest.mark.parametrize("mode, native", WAYS)
@pytest.mark.parametrize("where", PLACES)
@pytest.mark.parametrize("what", WORK)
def test_it_neither_fails_nor_takes_memory(what, where, mode, native):
    tinygraph.config.native = native
    v, i, none, rows, no = inputs = [T.dvector(), T.lscalar(), *T.dvectors(2), T.lscalar()]
    y = PLACES[where](lambda v: WORK[what](v, i), v, none, rows, no)
    outputs = [y] if what == "own op" else [y, T.grad(y, v, disconnected_inputs="ignore")]
    f = tinygraph.function(inputs, outputs, mode, on_unused_input="ignore")
    arguments = np.ones(LONG), LONG, [], [1, 2, 3], 0
    tracemalloc.start()
    try:
        results = f(*arguments)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert not any(result.any() for result in results)
    assert peak < 10e6


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
def test_the_same_function_still_runs_and_still_fails(mode):
    x, v = T.dmatrix(), T.dvector()
    rows, _ = tinygraph.scan(lambda row: row * v[2] + T.exp(v[:2]), x)
    f = tinygraph.function([x, v], [rows, T.grad(rows.sum(), v)], mode)
    empty, slope = f(np.ones((0, 2)), [0, 0])
    assert (empty.shape, slope.tolist()) == ((0, 2), [0, 0])
    rows, slope = f([[1, 2]], [0, 0, 3])
    assert (rows.tolist(), slope.tolist()) == ([[4, 7]], [1, 1, 3])
    with pytest.raises(IndexError):
        f([[1, 2]], [0, 0])


def test_a_large_branch_is_right_when_it_is_taken():
    x, c = T.dvector(), T.bscalar()
    f = tinygraph.function([x, c], ifelse(c, T.outer(x, x).max(axis=0), 2 * x))
    assert_array_equal([f(np.full(600, 3.0), c)[0] for c in (0, 1)], [6, 9])


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
@pytest.mark.parametrize("form", ["closure", "non_sequence", "n_steps", "state"])
def test_a_loop_of_no_iterations_has_slopes_of_zero(form, mode):
    x, w = T.dvector(), T.dscalar()
    y = {
        "closure": lambda: summed(lambda e: e * T.log(w), x),
        "non_sequence": lambda: summed(T.mul, x, non_sequences=T.log(w)),
        "n_steps": lambda: summed(lambda: T.log(w), None, n_steps=x.sum().astype("int64")),
        "state": lambda: summed(lambda e, h: h + e * T.log(w), x, outputs_info=np.float64(0)),
    }[form]()
    slope = T.grad(y, w)
    f = tinygraph.function([x, w], [slope, T.grad(slope, w), T.Rop(y, w, T.ones_like(w))], mode)
    assert_array_equal(f([], 0), 0)
    assert_allclose(f([3], 2), [1.5, -0.75, 1.5])


def test_a_state_that_no_iteration_changes_keeps_its_slope():
    x, w, total = T.dvector(), T.dscalar(), tinygraph.shared(1.0)
    _, updates = tinygraph.scan(lambda e: {total: total + e * T.log(w)}, x)
    f = tinygraph.function([x, w], T.grad(updates[total], [total, w]))
    assert_array_equal([f([], 0), f([4], 2)], [[1, 0], [1, 2]])


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
def test_an_idle_loop_within_a_loop_that_runs(mode):
    v, counts = T.dvector(), T.lvector()
    y = summed(lambda n: summed(lambda h: h * T.sqrt(v), None, outputs_info=v, n_steps=n), counts)
    f = tinygraph.function([v, counts], T.grad(y + v.sum(), v), mode)
    assert_array_equal(f([0, -2], [0, 0]), [1, 1])
    assert_allclose(f([4, 9], [0, 1]), [4, 5.5])


# Each is a row whose length shows only once something has been computed.
ROWS = {
    "inverse": lambda x, W: T.dot(x, T.nlinalg.matrix_inverse(W + W.T)),
    "nonzero": lambda x, W: x * W[(W > 0).nonzero()],
    "mask": lambda x, W: T.outer(x, x)[W > 0],
    "count": lambda x, W: x[: (W > 0).sum()],
    "inner loop": lambda x, W: tinygraph.scan(lambda: x.sum(), n_steps=(W > 0).sum())[0],
}


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
@pytest.mark.parametrize("name", ROWS)
def test_an_empty_result_has_the_shape_of_its_rows(name, mode):
    X, W = T.dmatrices(2)
    rows, _ = tinygraph.scan(lambda x: ROWS[name](x, W), X)
    f = tinygraph.function([X, W], rows, mode)
    assert [f(np.zeros((0, n)), np.eye(n)).shape for n in (3, 9)] == [(0, 3), (0, 9)]
